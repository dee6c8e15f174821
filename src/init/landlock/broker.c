#include "init/landlock/broker.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/thread.h"
#include "init/landlock/rules.h"

#include <poll.h>
#include <sys/ioctl.h>

/* The lock is held, so that messages do not mingle. */
static void tell(const struct broker *broker, enum channel_type type, const struct buf *body)
{
    if (poll(&(struct pollfd){broker->notices, POLLOUT, 0}, 1, 0) > 0)
        channel_send(broker->notices, type, body, NULL, 0, 0);
}

void broker_note_sought(struct broker *broker)
{
    pthread_mutex_lock(&broker->lock);
    if (!broker->sought_network)
        tell(broker, CHANNEL_SOUGHT, NULL);
    broker->sought_network = true;
    pthread_mutex_unlock(&broker->lock);
}

static long judge(struct call *call)
{
    struct broker *broker = call->broker;
    const struct seccomp_data *data = &call->notice.data;
    int refusal = filter_refusal(&broker->setup->filter, data);
    if (!refusal)
        return rules_answer(call);
    AUTO_BUF body = {0};
    channel_put_bytes(&body, data, sizeof(*data));
    pthread_mutex_lock(&broker->lock);
    tell(broker, CHANNEL_REFUSED, &body);
    pthread_mutex_unlock(&broker->lock);
    return -refusal;
}

static void serve(void *context)
{
    AUTO_FREE struct call *call = context;
    struct pollfd wait = {call->listener, POLLIN, 0};
    while (TEMP_FAILURE_RETRY(poll(&wait, 1, -1)) > 0 && !(wait.revents & POLLHUP)) {
        call->notice = (struct seccomp_notif){0};
        if (ioctl(call->listener, SECCOMP_IOCTL_NOTIF_RECV, &call->notice) == 0)
            call_answer(call, judge(call));
        call_close(call);
    }
    close(call->listener);
}

/* Without a listener, the kernel fails every call that would have gone to it. */
void broker_attend(struct broker *broker, int listener)
{
    struct call *call = xmalloc(sizeof(*call));
    *call = (struct call){broker, listener, .process = -1, .memory = -1};
    if (thread_start(serve, call) < 0) {
        close(listener);
        free(call);
    }
}
