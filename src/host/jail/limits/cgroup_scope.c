/* A delegated scope from the user's systemd. cordon speaks only to that manager's own socket: no
 * D-Bus daemon is needed, and no variable can lead it to the system bus. */
#include "host/jail/limits/cgroup.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/text.h"

#include <unistd.h>

#define BY_HAND "'systemd-run --user --scope -p Delegate=yes cordon run --cgroup self ...'"

static char *find_manager(struct error *err)
{
    /* su and sudo can leave another user's variable behind. */
    AUTO_FREE char *usual = xasprintf("/run/user/%u", getuid());
    const char *folders[] = {text_env("XDG_RUNTIME_DIR"), usual};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        AUTO_FREE char *path = folders[i] ? xasprintf("%s/systemd/private", folders[i]) : NULL;
        struct stat st;
        if (path && stat(path, &st) == 0 && S_ISSOCK(st.st_mode) && st.st_uid == getuid())
            return TAKE(path);
    }
    error_set(err, "no cgroup is delegated to cordon, and there is no systemd user manager");
    if (access("/run/systemd/system", F_OK) < 0)
        error_hint(err, "start cordon in a writable cgroup of its own, or name one with --cgroup");
    else if (getuid() == 0)
        error_hint(err, "start it with 'systemd-run --scope -p Delegate=yes cordon ...'");
    else
        error_hint(err,
                   "su, sudo and services start none: log in, or run "
                   "'sudo loginctl enable-linger %u' once",
                   getuid());
    return NULL;
}

#ifdef HAVE_SYSTEMD

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <systemd/sd-bus.h>

enum { TIMEOUT_MS = 10000 };

#define MANAGER "org.freedesktop.systemd1.Manager"

/* Loading libsystemd costs more than building a jail, so only a machine that has a manager pays. */
#define BUS_FUNCTIONS(X)                                                                           \
    X(new)                                                                                         \
    X(set_address)                                                                                 \
    X(start)                                                                                       \
    X(call_method_async)                                                                           \
    X(process)                                                                                     \
    X(wait)                                                                                        \
    X(close_unref) X(message_get_error) X(message_is_signal) X(message_read) X(message_unref)

struct request {
#define DECLARE(name) __typeof__(sd_bus_##name) *name;
    BUS_FUNCTIONS(DECLARE)
#undef DECLARE
    sd_bus *bus;
    char *unit;
    char *outcome; /* "done", or why not; NULL until it is known */
};

static void request_free(struct request *request)
{
    if (request->bus)
        request->close_unref(request->bus);
    free(request->unit);
    free(request->outcome);
}

static int load_library(struct request *request, struct error *err)
{
    void *library = dlopen("libsystemd.so.0", RTLD_LAZY | RTLD_LOCAL);
    bool found = library != NULL;
#define LOAD(name) found = found && (request->name = dlsym(library, "sd_bus_" #name));
    BUS_FUNCTIONS(LOAD)
#undef LOAD
    if (found)
        return 0;
    error_set(err, "cannot load libsystemd: %s", dlerror());
    return error_hint(err, "install it, or use " BY_HAND);
}

static int connect_to(struct request *request, const char *path)
{
    AUTO_BUF address = {0};
    buf_add_str(&address, "unix:path=");
    for (const unsigned char *byte = (const void *)path; *byte; byte++)
        buf_printf(&address, isalnum(*byte) ? "%c" : "%%%02x", *byte);
    int result = request->new (&request->bus);
    if (result >= 0)
        result = request->set_address(request->bus, address.data);
    return result < 0 ? result : request->start(request->bus);
}

static int on_reply(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
    (void)unused;
    struct request *request = context;
    const sd_bus_error *error = request->message_get_error(reply);
    if (error && !request->outcome)
        request->outcome = xstrdup(error->message ? error->message : error->name);
    return 1;
}

/* The reply only says that a job is queued. Its end comes as a signal, which the manager sends to
 * every direct connection. */
static int wait_for_job(struct request *request)
{
    int64_t deadline = clock_deadline(TIMEOUT_MS);
    while (!request->outcome) {
        if (clock_left(deadline) == 0)
            return -ETIMEDOUT;
        sd_bus_message *message = NULL;
        int result = request->process(request->bus, &message);
        const char *unit, *outcome;
        if (message && request->message_is_signal(message, MANAGER, "JobRemoved") > 0 &&
            request->message_read(message, "uoss", NULL, NULL, &unit, &outcome) > 0 &&
            streq(unit, request->unit))
            request->outcome = xstrdup(outcome);
        request->message_unref(message);
        if (result == 0)
            result = request->wait(request->bus, clock_left(deadline) * UINT64_C(1000));
        if (result < 0 && result != -EINTR)
            return result;
    }
    return 0;
}

static int ask_manager(const char *path, struct error *err)
{
    CLEANUP(request_free) struct request request = {0};
    if (load_library(&request, err) < 0)
        return -1;
    AUTO_FREE char *random = fs_random_name(12);
    request.unit = xasprintf("cordon-%s.scope", random);
    int result = connect_to(&request, path);
    /* The PID 0 stands for the caller, in whatever namespace. */
    if (result >= 0)
        result = request.call_method_async(
            request.bus, NULL, "org.freedesktop.systemd1", "/org/freedesktop/systemd1", MANAGER,
            "StartTransientUnit", on_reply, &request, "ssa(sv)a(sa(sv))", request.unit, "fail", 4,
            "Description", "s", "cordon jail", "PIDs", "au", 1, 0, "Delegate", "b", 1,
            "CollectMode", "s", "inactive-or-failed", 0);
    if (result >= 0)
        result = wait_for_job(&request);
    if (result >= 0 && streq(request.outcome, "done"))
        return 0;
    error_set(err, "the user's systemd gave no scope: %s",
              result < 0 ? strerror(-result) : request.outcome);
    return error_hint(err, "see 'systemctl --user status' and 'journalctl --user'");
}

#else

static int ask_manager(const char *path, struct error *err)
{
    error_set(err, "this cordon was built without libsystemd, so it cannot use %s", path);
    return error_hint(err, "use " BY_HAND);
}

#endif

int cgroup_enter_scope(struct error *err)
{
    AUTO_FREE char *path = find_manager(err);
    return path ? ask_manager(path, err) : -1;
}
