#include "init/landlock/ruleset.h"

#include "common/base/fd.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>

/* Newer than the headers of the oldest system that this builds on. */
enum { ACCESS_REFER = 1 << 13, ACCESS_TRUNCATE = 1 << 14, ALL_TCP = 3, ALL_SCOPES = 3 };
enum { ABI_TRUNCATE = 3, ABI_TCP = 4, ABI_SCOPES = 6 };

struct handled {
    uint64_t files;
    uint64_t network;
    uint64_t scopes;
};

#define READ                                                                                       \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define USE_DEVICE (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE)
#define OF_FILES (LANDLOCK_ACCESS_FS_EXECUTE | USE_DEVICE | ACCESS_TRUNCATE)
#define MAKE_DEVICE (LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK)

static const char *const devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                      "/dev/urandom", "/dev/tty",  "/dev/ptmx"};

static int add_rule(int ruleset, int fd, uint64_t rights)
{
    struct landlock_path_beneath_attr rule = {rights, fd};
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/* What has gone needs no rule. A link gets none: what it leads to has its own, or is not shown. */
static int allow(int ruleset, const char *path, int flags, uint64_t rights, struct error *err)
{
    AUTO_FD fd = open(path, O_PATH | O_CLOEXEC | flags);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || S_ISLNK(st.st_mode))
        return 0;
    rights &= S_ISDIR(st.st_mode) ? UINT64_MAX : OF_FILES;
    return rights && add_rule(ruleset, fd, rights) < 0
               ? error_sys(err, "cannot show %s in the jail", path)
               : 0;
}

int ruleset_make(int abi, const struct setup_grants *grants, const struct strv *writable,
                 struct error *err)
{
    /* The filter closes all that the later versions do. Where the kernel has them, they stand
     * behind it. */
    const struct handled handled = {
        .files = (2 * ACCESS_REFER - 1) | (abi >= ABI_TRUNCATE ? ACCESS_TRUNCATE : 0),
        .network = abi >= ABI_TCP ? ALL_TCP : 0,
        .scopes = abi >= ABI_SCOPES ? ALL_SCOPES : 0,
    };
    AUTO_FD ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    if (ruleset < 0)
        return error_sys(err, "cannot make a Landlock ruleset");
    const struct {
        const struct strv *paths;
        uint64_t rights;
    } kinds[] = {
        {&grants->listable, LANDLOCK_ACCESS_FS_READ_DIR},
        {&grants->readable, READ},
        {writable, handled.files & ~MAKE_DEVICE},
    };
    FOR_EACH(kind, kinds, ARRAY_LEN(kinds))
        FOR_EACH(path, kind->paths->items, kind->paths->len)
            if (allow(ruleset, *path, O_NOFOLLOW, kind->rights, err) < 0)
                return -1;
    FOR_EACH(device, devices, ARRAY_LEN(devices))
        if (allow(ruleset, *device, 0, USE_DEVICE, err) < 0)
            return -1;
    /* Landlock itself keeps a command from the memory, files and variables of other processes. */
    return allow(ruleset, "/proc", 0, READ, err) < 0 ? -1 : fd_take(&ruleset);
}

int ruleset_add_readable(int ruleset, const char *path)
{
    return allow(ruleset, path, O_NOFOLLOW, READ, NULL);
}

int ruleset_add_terminal(int ruleset, int terminal)
{
    return add_rule(ruleset, terminal, USE_DEVICE);
}

int ruleset_enforce(int ruleset)
{
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}
