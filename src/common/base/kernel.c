#include "common/base/kernel.h"

#include "common/base/fd.h"
#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MAX_TEXT_SIZE = 16 << 20 };

unsigned kernel_parse_version(const char *release)
{
    char *end;
    unsigned long major = strtoul(release, &end, 10);
    if (!isdigit((unsigned char)*release) || *end != '.' || !isdigit((unsigned char)end[1]))
        return 0;
    unsigned long minor = strtoul(end + 1, NULL, 10);
    return major < 1000 && minor < 1000 ? KERNEL_VERSION_OF(major, minor) : 0;
}

unsigned kernel_version(void)
{
    struct utsname machine;
    uname(&machine);
    return kernel_parse_version(machine.release);
}

const char *kernel_errno_name(int code)
{
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(EPERM),      NAMED(ENOENT),       NAMED(ESRCH),           NAMED(EINTR),
        NAMED(EIO),        NAMED(ENXIO),        NAMED(E2BIG),           NAMED(ENOEXEC),
        NAMED(EBADF),      NAMED(EAGAIN),       NAMED(ENOMEM),          NAMED(EACCES),
        NAMED(EFAULT),     NAMED(EBUSY),        NAMED(EEXIST),          NAMED(EXDEV),
        NAMED(ENODEV),     NAMED(EINVAL),       NAMED(EMFILE),          NAMED(ENOTTY),
        NAMED(ENOSPC),     NAMED(EROFS),        NAMED(ERANGE),          NAMED(ENOSYS),
        NAMED(EOPNOTSUPP), NAMED(EAFNOSUPPORT), NAMED(EPROTONOSUPPORT), NAMED(ENOPROTOOPT),
        NAMED(ENETDOWN),   NAMED(ENETUNREACH),  NAMED(ECONNREFUSED),
    };
#undef NAMED
    return code > 0 && (size_t)code < ARRAY_LEN(names) ? names[code] : NULL;
}

char *kernel_read(int dir, const char *path)
{
    AUTO_FD file = openat(dir, path, O_RDONLY | O_CLOEXEC);
    AUTO_BUF text = {0};
    if (file < 0 || fd_read_all(file, &text, MAX_TEXT_SIZE) < 0)
        return NULL;
    if (text.len && text.data[text.len - 1] == '\n')
        buf_truncate(&text, text.len - 1);
    return buf_take(&text);
}

static int64_t leading_number(const char *text)
{
    return isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : -1;
}

int64_t kernel_read_number(int dir, const char *path)
{
    AUTO_FREE char *text = kernel_read(dir, path);
    return text ? leading_number(text) : -1;
}

int64_t kernel_field(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        const char *rest = text_after(line, key);
        if (rest && (*rest == ':' || *rest == ' '))
            return leading_number(rest + strspn(rest, ": \t"));
    }
    return -1;
}

int kernel_write(int dir, const char *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    AUTO_FD file = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return file < 0 || write(file, text, strlen(text)) < 0 ? -1 : 0;
}
