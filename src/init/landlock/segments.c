/* System V shared memory, whose keys and ids are the whole machine's. Init makes each segment,
 * holds it, and has it removed at once, so it has no key outside and goes with the jail's last
 * process. */
#include "init/landlock/call.h"

#include <sys/shm.h>
#include <sys/syscall.h>

/* No limit counts a segment that nobody has attached. */
enum { BYTES_MAX = 64 << 20 };

static struct broker_segment *find(struct broker *broker, bool by_key, int value)
{
    FOR_EACH(segment, broker->segments, ARRAY_LEN(broker->segments))
        if (segment->size && (by_key ? segment->key : segment->id) == value)
            return segment;
    return NULL;
}

static long make(struct broker *broker, key_t key, size_t size)
{
    struct broker_segment *unused = NULL;
    size_t room = BYTES_MAX;
    FOR_EACH(segment, broker->segments, ARRAY_LEN(broker->segments)) {
        unused = segment->size ? unused : segment;
        room -= segment->size;
    }
    if (!unused || size > room)
        return -ENOSPC;
    int id = shmget(IPC_PRIVATE, size, 0600);
    if (id < 0)
        return -errno;
    void *address = shmat(id, NULL, SHM_RDONLY);
    shmctl(id, IPC_RMID, NULL);
    if ((intptr_t)address == -1)
        return -ENOMEM;
    *unused = (struct broker_segment){key, id, size, address};
    return id;
}

static long get(struct call *call)
{
    key_t key = call_int(call, 0);
    size_t size = call_arg(call, 1);
    int flags = call_int(call, 2);
    const struct broker_segment *known = key == IPC_PRIVATE ? NULL : find(call->broker, true, key);
    if (!known)
        return key == IPC_PRIVATE || flags & IPC_CREAT ? make(call->broker, key, size) : -ENOENT;
    return flags & IPC_CREAT && flags & IPC_EXCL ? -EEXIST
           : size > known->size                  ? -EINVAL
                                                 : known->id;
}

static long control(struct call *call, struct broker_segment *segment)
{
    if (call_int(call, 1) == IPC_RMID) {
        segment->size = 0;
        return call_result(shmdt(segment->address));
    }
    struct shmid_ds facts;
    if (call_int(call, 1) != IPC_STAT || shmctl(segment->id, IPC_STAT, &facts) < 0)
        return -EPERM;
    /* PostgreSQL tells by this count whether an earlier server is still there. */
    facts.shm_nattch--;
    return call_result(call_write(call, call_arg(call, 2), &facts, sizeof(facts)));
}

long call_segment(struct call *call)
{
    int number = call->notice.data.nr;
    pthread_mutex_lock(&call->broker->lock);
    struct broker_segment *segment = find(call->broker, false, call_int(call, 0));
    long result = number == SYS_shmget  ? get(call)
                  : !segment            ? -EINVAL
                  : number == SYS_shmat ? CALL_GOES_ON
                                        : control(call, segment);
    pthread_mutex_unlock(&call->broker->lock);
    return result;
}
