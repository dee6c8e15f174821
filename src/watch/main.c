/* cordon-watch holds the limits that the kernel does not, by looking at a jail from the host and
 * killing. Only cordon starts it: see wire/watch.h. */
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/wire/helper.h"
#include "watch/disk.h"
#include "watch/memory.h"

#include <poll.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SHORTEST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 200,
    /* Memory is assumed to fill no faster than this. */
    FASTEST_BYTES_PER_MS = 8 << 20,
    /* It rests this many times as long as it worked. */
    REST_FACTOR = 4,
};

struct watcher {
    struct watch_limits limits;
    struct watch_notes *notes;
    struct census_scope scope;
    int channel; /* -1 once cordon has left */
    struct memory_watch memory;
    struct disk_watch disk;
};

/* In there it can read a folder whose mode a command has set to 000. */
static int enter_user_namespace(int user_ns)
{
    if (setns(user_ns, CLONE_NEWUSER) < 0)
        return -1;
    cap_t needed = cap_from_text("cap_dac_read_search,cap_sys_ptrace=ep");
    int result = needed ? cap_set_proc(needed) : -1;
    cap_free(needed);
    return result;
}

static int set_up(struct watcher *watcher)
{
    AUTO_MESSAGE setup = {0};
    if (channel_receive(HELPER_CHANNEL_FD, CHANNEL_MAX_TO_INIT, 0, &setup) < 0)
        return -1;
    channel_get_struct(&setup, &watcher->limits, sizeof(watcher->limits));
    channel_get_list(&setup, &watcher->memory.tmpfs);
    AUTO_FD notes = channel_take_fd(&setup, WATCH_NOTES);
    AUTO_FD user_ns = channel_take_fd(&setup, WATCH_USER_NS);
    watcher->scope =
        (struct census_scope){channel_take_fd(&setup, WATCH_PROC), watcher->limits.mark};
    watcher->memory.segments = channel_take_fd(&setup, WATCH_SEGMENTS);
    watcher->memory.limit = watcher->limits.memory;
    watcher->disk.limit = watcher->limits.disk;
    if (!channel_is_whole(&setup) || !(watcher->notes = watch_map_notes(notes)))
        return -1;
    /* Only root gets the higher priority. */
    setpriority(PRIO_PROCESS, 0, -20);
    if (watcher->limits.disk && !watcher->limits.mark && enter_user_namespace(user_ns) < 0)
        return -1;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static void check_pids(const struct watcher *watcher, const struct census *census)
{
    const struct watch_limits *limits = &watcher->limits;
    if (census->tasks < limits->pids + !limits->pids_by_kernel)
        return;
    watcher->notes->pids_reached++;
    if (!limits->pids_by_kernel)
        census_kill_all(watcher->scope);
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* Returns how long to wait before the next look. */
static int64_t check_processes(struct watcher *watcher)
{
    const struct watch_limits *limits = &watcher->limits;
    int64_t started = clock_ms(), pause = LONGEST_PAUSE_MS;
    AUTO_CENSUS census = census_take(watcher->scope);
    if (limits->pids)
        check_pids(watcher, &census);
    if (limits->memory) {
        uint64_t used = memory_check(&watcher->memory, &census, watcher->notes);
        pause = (int64_t)(limits->memory - used) / FASTEST_BYTES_PER_MS;
    }
    /* A jail with a mark has a loose RLIMIT_NPROC too, which does not bind root. */
    if (limits->pids && !limits->pids_by_kernel && !(limits->mark && getuid()))
        pause = 0;
    int64_t rest = clamp((clock_ms() - started) * REST_FACTOR, SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS);
    return clamp(pause, rest, LONGEST_PAUSE_MS);
}

/* Returns false once the jail has ended. */
static bool wait_for_layers(struct watcher *watcher, int timeout_ms)
{
    struct pollfd waits[] = {{HELPER_INIT_FD, POLLIN, 0}, {watcher->channel, POLLIN, 0}};
    AUTO_MESSAGE message = {0};
    if (poll(waits, ARRAY_LEN(waits), timeout_ms) <= 0 || waits[0].revents)
        return !waits[0].revents;
    if (channel_receive(watcher->channel, CHANNEL_MAX_TO_INIT, 0, &message) < 0) {
        fd_close(&watcher->channel);
        return true;
    }
    watch_get_layers(&message, &watcher->disk.layers);
    watcher->disk.next_walk = 0;
    return channel_is_whole(&message);
}

int main(void)
{
    struct watcher watcher = {.channel = HELPER_CHANNEL_FD};
    if (!helper_begin(0))
        return EXIT_USAGE;
    if (set_up(&watcher) < 0)
        _exit(EXIT_CORDON_FAILED);
    int64_t next_census = clock_deadline(SHORTEST_PAUSE_MS);
    while (wait_for_layers(&watcher,
                           watcher.limits.disk ? SHORTEST_PAUSE_MS : clock_left(next_census))) {
        if (clock_left(next_census) == 0)
            next_census = clock_deadline(check_processes(&watcher));
        disk_check(&watcher.disk, watcher.scope, watcher.notes);
    }
    _exit(EXIT_SUCCESS);
}
