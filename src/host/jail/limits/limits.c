#include "host/jail/limits/limits.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/kernel.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/wire/helper.h"
#include "common/wire/watch.h"
#include "host/jail/limits/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

enum kind { MEMORY, CPUS, PIDS, DISK };
enum method { BY_NOTHING, BY_CGROUP, BY_RLIMIT, BY_WATCH, BY_AFFINITY };

enum {
    CPU_PERIOD_US = 100000,
    MIN_CPU_QUOTA_US = 1000,
    MAX_PIDS = 4 << 20, /* the most that pids.max takes */
    WATCHER_TIMEOUT_MS = 120000,
};

static const struct {
    const char *name;
    const char *how;
} methods[] = {
    [BY_NOTHING] = {"none", "not held"},
    [BY_CGROUP] = {"cgroup", "enforced by cgroup v2"},
    [BY_RLIMIT] = {"rlimit", "enforced by RLIMIT_NPROC"},
    [BY_WATCH] = {"watch", "held by watching, with some overshoot"},
    [BY_AFFINITY] = {"affinity", "held by CPU affinity, which a command can undo"},
};

static const struct {
    const char *name;
    const char *controller;
    const char *event; /* what limits_explain() says */
} kinds[LIMITS_COUNT] = {
    [MEMORY] = {"memory", "memory", "out of memory"},
    [CPUS] = {"cpus", "cpu", NULL},
    [PIDS] = {"pids", "pids", "too many processes"},
    [DISK] = {"disk", NULL, "wrote too much to disk"},
};

struct limits {
    struct cgroup cgroup;
    struct error no_cgroup;
    bool has_namespaces;
    uint64_t values[LIMITS_COUNT];
    enum method methods[LIMITS_COUNT];
    struct limits_status status[LIMITS_COUNT];
    uint64_t explained[LIMITS_COUNT]; /* events that were already told */

    struct watch_layers layers;
    struct watch_notes *notes;
    int notes_fd;
    pid_t watcher;
    int channel; /* to the watcher */
};

static uint64_t machine_total(enum kind kind)
{
    struct sysinfo info = {0};
    switch (kind) {
    case MEMORY: {
        sysinfo(&info);
        uint64_t ram = (uint64_t)info.totalram * info.mem_unit, ceiling = cgroup_memory_ceiling();
        return ram < ceiling ? ram : ceiling;
    }
    case CPUS:
        return get_nprocs() * UINT64_C(1000);
    case PIDS: {
        int64_t threads = kernel_read_number(AT_FDCWD, "/proc/sys/kernel/threads-max");
        int64_t pids = kernel_read_number(AT_FDCWD, "/proc/sys/kernel/pid_max");
        return threads <= 0 || pids <= 0 ? MAX_PIDS : threads < pids ? threads : pids;
    }
    default:
        return 0;
    }
}

static char *format_value(enum kind kind, uint64_t value)
{
    if (kind == CPUS)
        return xasprintf("%g", value / 1000.0);
    return kind == PIDS ? xasprintf("%" PRIu64, value) : units_format_size(value);
}

static int write_memory_limit(int cgroup, uint64_t value, struct error *err)
{
    if (kernel_write(cgroup, "memory.max", "%" PRIu64, value) < 0)
        return error_sys(err, "cannot set memory.max");
    /* Otherwise a hog carries on into swap, and the whole machine crawls. */
    struct sysinfo info = {0};
    if (kernel_write(cgroup, "memory.swap.max", "0") < 0 && sysinfo(&info) == 0 && info.totalswap) {
        error_set(err, "the kernel does not count a cgroup's swap");
        return error_hint(err, "boot with swapaccount=1");
    }
    return 0;
}

static int write_limit(int cgroup, enum kind kind, uint64_t value, struct error *err)
{
    if (kind == MEMORY)
        return write_memory_limit(cgroup, value, err);
    if (kind == PIDS) {
        if (kernel_write(cgroup, "pids.max", "%" PRIu64, value < MAX_PIDS ? value : MAX_PIDS) < 0)
            return error_sys(err, "cannot set pids.max");
        return 0;
    }
    uint64_t period = CPU_PERIOD_US;
    if (value * period / 1000 < MIN_CPU_QUOTA_US)
        period *= 10;
    if (kernel_write(cgroup, "cpu.max", "%" PRIu64 " %" PRIu64, value * period / 1000, period) < 0)
        return error_sys(err, "cannot set cpu.max");
    return 0;
}

static int hold_by_cgroup(struct limits *limits, enum kind kind, struct error *err)
{
    const struct cgroup *cgroup = &limits->cgroup;
    if (!cgroup->path) {
        error_set(err, "%s", limits->no_cgroup.message);
        return limits->no_cgroup.hint ? error_hint(err, "%s", limits->no_cgroup.hint) : -1;
    }
    const char *controller = kinds[kind].controller;
    if (strv_contains(&cgroup->controllers, controller))
        return write_limit(cgroup->fd, kind, limits->values[kind], err);
    error_set(err, "the %s controller is not delegated to %s", controller, cgroup->origin);
    if (strstr(cgroup->path, "/user@"))
        return error_hint(err, "run 'sudo systemctl edit user@.service', put Delegate=cpu memory "
                               "pids under [Service], and log in again");
    return error_hint(err, "as root, write +%s to cgroup.subtree_control in each cgroup above it",
                      controller);
}

/* Before Linux 5.14, RLIMIT_NPROC also counts the user's processes outside the jail. It never binds
 * root. */
static bool rlimit_holds_pids(void)
{
    return getuid() != 0 && kernel_version() >= KERNEL_VERSION_OF(5, 14);
}

static enum method choose_method(struct limits *limits, enum kind kind, struct error *problem)
{
    if (kind == DISK)
        return BY_WATCH;
    if (hold_by_cgroup(limits, kind, problem) == 0)
        return BY_CGROUP;
    if (kind == PIDS && limits->has_namespaces && rlimit_holds_pids()) {
        error_clear(problem);
        return BY_RLIMIT;
    }
    /* No rlimit serves for memory: the JVM, V8, Go and ASan reserve far more than they use. */
    return kind == CPUS ? BY_AFFINITY : BY_WATCH;
}

static int refuse(const struct limits_status *status, struct error *err)
{
    error_set(err, "cannot enforce the %s limit of %s: %s", status->name, status->value,
              status->problem.message);
    return error_hint(err, "%s%sor add --best-effort to have it %s",
                      status->problem.hint ? status->problem.hint : "",
                      status->problem.hint ? "\n" : "drop the limit, ", status->how);
}

static int set_limit(struct limits *limits, enum kind kind, bool asked, bool best_effort,
                     struct error *err)
{
    struct limits_status *status = &limits->status[kind];
    uint64_t value = limits->values[kind];
    status->name = kinds[kind].name;
    if (value) {
        status->value = format_value(kind, value);
        limits->methods[kind] = choose_method(limits, kind, &status->problem);
        status->enforced = !status->problem.message;
    }
    status->method = methods[limits->methods[kind]].name;
    status->how = methods[limits->methods[kind]].how;
    if (!asked || !status->problem.message)
        return 0;
    if (!best_effort)
        return refuse(status, err);
    remark("the %s limit is only %s: %s", status->name, status->how, status->problem.message);
    return 0;
}

static int set_up(struct limits *limits, const struct policy_limits *wanted, struct error *err)
{
    const struct policy_limit *each[LIMITS_COUNT] = {[MEMORY] = &wanted->memory,
                                                     [CPUS] = &wanted->cpus,
                                                     [PIDS] = &wanted->pids,
                                                     [DISK] = &wanted->disk};
    /* A share is one of what cordon had before it moved. */
    for (int kind = 0; kind < LIMITS_COUNT; kind++)
        limits->values[kind] = each[kind]->percent ? machine_total(kind) * each[kind]->percent / 100
                                                   : each[kind]->value;
    if (cgroup_create(wanted->cgroup, &limits->cgroup, &limits->no_cgroup) < 0 && wanted->cgroup) {
        if (!wanted->best_effort)
            return error_move(err, &limits->no_cgroup);
        remark("%s", limits->no_cgroup.message);
    }
    for (int kind = 0; kind < LIMITS_COUNT; kind++)
        if (set_limit(limits, kind, each[kind]->asked, wanted->best_effort, err) < 0)
            return -1;

    limits->notes_fd = memfd_create("notes", MFD_CLOEXEC);
    if (limits->notes_fd < 0 || ftruncate(limits->notes_fd, sizeof(*limits->notes)) < 0 ||
        !(limits->notes = watch_map_notes(limits->notes_fd)))
        return error_sys(err, "cannot map memory for the watcher");
    limits->notes->disk_allowed = limits->values[DISK];
    return 0;
}

int limits_open(const struct policy_limits *wanted, bool has_namespaces, struct limits **out,
                struct error *err)
{
    struct limits *limits = xcalloc(1, sizeof(*limits));
    limits->notes_fd = limits->channel = -1;
    limits->has_namespaces = has_namespaces;
    if (set_up(limits, wanted, err) < 0) {
        limits_close(limits);
        return -1;
    }
    *out = limits;
    return 0;
}

void limits_close(struct limits *limits)
{
    if (!limits)
        return;
    if (limits->watcher) {
        kill(limits->watcher, SIGKILL);
        process_wait(limits->watcher);
    }
    fd_close(&limits->channel);
    fd_close(&limits->notes_fd);
    cgroup_remove(&limits->cgroup);
    error_clear(&limits->no_cgroup);
    for (int kind = 0; kind < LIMITS_COUNT; kind++) {
        free(limits->status[kind].value);
        error_clear(&limits->status[kind].problem);
    }
    if (limits->notes)
        munmap(limits->notes, sizeof(*limits->notes));
    strv_free(&limits->layers.folders);
    free(limits);
}

const char *limits_cgroup(const struct limits *limits)
{
    return limits->cgroup.path;
}

const char *limits_cgroup_origin(const struct limits *limits, const struct error **problem)
{
    *problem = &limits->no_cgroup;
    return limits->cgroup.origin;
}

const struct limits_status *limits_status(const struct limits *limits)
{
    return limits->status;
}

static uint64_t held_by(const struct limits *limits, enum kind kind, enum method method)
{
    return limits->methods[kind] == method ? limits->values[kind] : 0;
}

struct limits_entry limits_entry(const struct limits *limits)
{
    uint64_t pids = held_by(limits, PIDS, BY_RLIMIT);
    /* The jail's init counts towards RLIMIT_NPROC, and so does a watcher of the disk. */
    uint64_t own = limits->values[DISK] ? 2 : 1;
    /* Without a user namespace it counts all of the user's tasks, so it can only bound what a fork
     * bomb makes between two looks. */
    struct sysinfo machine = {0};
    if (!limits->has_namespaces && (pids = held_by(limits, PIDS, BY_WATCH)) &&
        sysinfo(&machine) == 0)
        own = machine.procs + pids;
    return (struct limits_entry){
        .cgroup = limits->cgroup.path ? limits->cgroup.fd : -1,
        .processes = pids ? pids + own : 0,
        .cpus = (held_by(limits, CPUS, BY_AFFINITY) + 999) / 1000,
    };
}

void limits_add_mounts(const struct limits *limits, struct jail_plan *plan)
{
    uint64_t watched = held_by(limits, MEMORY, BY_WATCH);
    if (limits->cgroup.path && !watched) {
        jail_plan_add(plan, JAIL_MOUNT_READ_ONLY, CGROUP_ROOT, limits->cgroup.path);
    } else if (watched) {
        AUTO_BUF max = {0};
        buf_printf(&max, "%" PRIu64 "\n", watched);
        /* Under the names of both versions, since /proc/self/cgroup may show either. */
        static const char *const files[] = {"memory.max", "memory.high",
                                            "memory/memory.limit_in_bytes",
                                            "memory/memory.soft_limit_in_bytes"};
        for (size_t i = 0; i < ARRAY_LEN(files); i++) {
            AUTO_FREE char *path = path_join(CGROUP_ROOT, files[i]);
            jail_plan_put_file(plan, path, &max, 0444);
        }
    }
}

int limits_start_watcher(struct limits *limits, pid_t init, struct error *err)
{
    bool needed = false;
    for (int kind = 0; kind < LIMITS_COUNT; kind++)
        needed |= held_by(limits, kind, BY_WATCH) || held_by(limits, kind, BY_RLIMIT);
    if (!needed)
        return 0;
    limits->channel = helper_start(&(struct helper){"cordon-watch", init}, &limits->watcher, err);
    return limits->channel < 0 ? -1 : 0;
}

bool limits_has_watcher(const struct limits *limits)
{
    return limits->watcher != 0;
}

int limits_watch(struct limits *limits, const struct jail_plan *plan, uint64_t mark, int proc,
                 int user_ns, int segments, struct error *err)
{
    const struct watch_limits watched = {
        .memory = held_by(limits, MEMORY, BY_WATCH),
        .pids = limits->methods[PIDS] == BY_CGROUP ? 0 : limits->values[PIDS],
        .pids_by_kernel = limits->methods[PIDS] == BY_RLIMIT,
        .disk = limits->values[DISK],
        .mark = mark,
    };
    AUTO_STRV tmpfs = {0};
    for (size_t i = 0; !mark && i < plan->mount_count; i++)
        if (plan->mounts[i].kind == JAIL_MOUNT_TMPFS)
            strv_add(&tmpfs, plan->mounts[i].target);
    AUTO_BUF body = {0};
    channel_put_bytes(&body, &watched, sizeof(watched));
    channel_put_list(&body, &tmpfs);
    const int fds[WATCH_FD_COUNT] = {limits->notes_fd, proc, user_ns, segments};
    if (channel_send(limits->channel, CHANNEL_SETUP, &body, fds, WATCH_FD_COUNT, 0) < 0)
        return error_sys(err, "cannot start the process that watches the limits");
    return 0;
}

void limits_let_go(struct limits *limits)
{
    limits->watcher = 0;
    cgroup_close(&limits->cgroup);
}

/* A watcher that cannot be told is ended, which limits_admit() then reports. */
static void send_layers(struct limits *limits)
{
    AUTO_BUF body = {0};
    limits->layers.generation = ++limits->notes->generation;
    watch_put_layers(&body, &limits->layers);
    int64_t deadline = clock_deadline(WATCHER_TIMEOUT_MS);
    if (limits->watcher &&
        channel_send(limits->channel, CHANNEL_MOUNT, &body, NULL, 0, deadline) < 0)
        kill(limits->watcher, SIGKILL);
}

void limits_set_layers(struct limits *limits, const struct strv *uppers)
{
    struct watch_layers *layers = &limits->layers;
    if (!limits->values[DISK])
        return;
    int64_t used = watch_disk_used(layers);
    strv_free(&layers->folders);
    if (uppers)
        strv_extend(&layers->folders, uppers);
    layers->offset += used - watch_disk_used(layers);
    send_layers(limits);
}

void limits_add_disk_use(struct limits *limits, int64_t bytes)
{
    limits->layers.offset += bytes;
    if (limits->values[DISK])
        send_layers(limits);
}

int limits_admit(struct limits *limits, struct error *err)
{
    if (limits->watcher && waitpid(limits->watcher, NULL, WNOHANG) != 0)
        limits->watcher = 0;
    if (limits->channel >= 0 && !limits->watcher)
        return error_set(err, "the process that watches the jail's limits has ended");
    /* One overshoot is forgiven. Were each, the limit would move up with every command. */
    if (limits->notes->disk_kills < 2 ||
        watch_disk_used(&limits->layers) <= (int64_t)limits->values[DISK])
        return 0;
    error_code(err, EDQUOT, "%s: limit %s", kinds[DISK].event, limits->status[DISK].value);
    return error_hint(err, "the work so far is kept in the box; raise --disk to go on");
}

/* -1 where the cgroup does not tell. */
static int64_t cgroup_field(const struct limits *limits, const char *file, const char *key)
{
    AUTO_FREE char *text = limits->cgroup.path ? kernel_read(limits->cgroup.fd, file) : NULL;
    return kernel_field(text, key);
}

static int64_t count_events(const struct limits *limits, enum kind kind)
{
    bool by_cgroup = limits->methods[kind] == BY_CGROUP;
    switch (kind) {
    case MEMORY:
        return by_cgroup ? cgroup_field(limits, "memory.events", "oom_kill")
                         : (int64_t)limits->notes->memory_kills;
    case PIDS:
        return by_cgroup ? cgroup_field(limits, "pids.events", "max")
                         : (int64_t)limits->notes->pids_reached;
    case DISK:
        /* A command can end between two of the watcher's looks. */
        watch_disk_exceeded(limits->notes, watch_disk_used(&limits->layers));
        return limits->notes->disk_kills;
    default:
        return 0;
    }
}

char *limits_explain(struct limits *limits)
{
    AUTO_STRV reasons = {0};
    for (int kind = 0; kind < LIMITS_COUNT; kind++) {
        int64_t events = limits->values[kind] ? count_events(limits, kind) : 0;
        if (events <= (int64_t)limits->explained[kind])
            continue;
        limits->explained[kind] = events;
        /* The kernel also counts kills here when the limit was never reached. */
        if (kind == MEMORY && limits->methods[kind] == BY_CGROUP &&
            cgroup_field(limits, "memory.events", "oom") == 0)
            strv_add(&reasons, "out of memory: the machine has none left");
        else
            strv_printf(&reasons, "%s: limit %s", kinds[kind].event, limits->status[kind].value);
    }
    return reasons.len ? strv_join(&reasons, "; ") : NULL;
}

static void report_cpu(const struct limits *limits, const struct rusage *usage, struct buf *out)
{
    double user = cgroup_field(limits, "cpu.stat", "user_usec") / 1e6;
    double system = cgroup_field(limits, "cpu.stat", "system_usec") / 1e6;
    if (user < 0 || system < 0) {
        user = usage->ru_utime.tv_sec + usage->ru_utime.tv_usec / 1e6;
        system = usage->ru_stime.tv_sec + usage->ru_stime.tv_usec / 1e6;
    }
    buf_printf(out, "cpu           %.3fs (%.3fs user, %.3fs system)\n", user + system, user,
               system);
}

static void report_memory(const struct limits *limits, const struct rusage *usage, struct buf *out)
{
    int64_t peak = limits->cgroup.path ? kernel_read_number(limits->cgroup.fd, "memory.peak") : -1;
    const char *source = "all processes, with file cache";
    if (peak < 0) {
        peak = limits->notes->peak_memory;
        source = "all processes, sampled";
        if (usage->ru_maxrss * INT64_C(1024) >= peak) {
            peak = usage->ru_maxrss * INT64_C(1024);
            source = "the largest process";
        }
    }
    AUTO_FREE char *size = units_format_size(peak);
    buf_printf(out, "peak memory   %s (%s)\n", size, source);
}

void limits_report(const struct limits *limits, int64_t elapsed_ms, const struct rusage *usage,
                   struct buf *out)
{
    buf_printf(out, "time          %.3fs\n", elapsed_ms / 1e3);
    report_cpu(limits, usage, out);
    report_memory(limits, usage, out);
    if (limits->values[DISK]) {
        int64_t used = watch_disk_used(&limits->layers);
        AUTO_FREE char *size = units_format_size(used > 0 ? used : 0);
        buf_printf(out, "written       %s\n", size);
    }
    for (int kind = 0; kind < LIMITS_COUNT; kind++) {
        const struct limits_status *status = &limits->status[kind];
        AUTO_FREE char *label = xasprintf("%s limit", status->name);
        if (status->value)
            buf_printf(out, "%-14s%s, %s\n", label, status->value, status->how);
        else
            buf_printf(out, "%-14snone\n", label);
    }
}
