#include "host/box/layers/access.h"

#include "common/base/fs.h"
#include "common/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool overrides_modes(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, data) < 0 || data[0].effective & 1U << CAP_DAC_OVERRIDE;
}

bool box_access_gained(void)
{
    if (errno != EACCES)
        return false;
    uid_t user = geteuid();
    gid_t group = getegid();
    bool gained =
        !overrides_modes() && unshare(CLONE_NEWUSER) == 0 && process_map_ids(user, group) == 0;
    errno = EACCES;
    return gained;
}

int box_access_open(int dir, const char *path, int flags)
{
    int fd = fs_open_beneath(dir, path, flags, 0);
    return fd < 0 && box_access_gained() ? fs_open_beneath(dir, path, flags, 0) : fd;
}

int box_access_stat(int dir, const char *name, struct stat *st)
{
    int result = fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW);
    return result < 0 && box_access_gained() ? fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) : result;
}

bool box_access_found_nothing(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}
