#include "jail/filter_parts.h"

#include "base/fs.h"
#include "base/json.h"
#include "jail/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

enum {
    MAX_PROFILE_SIZE = 1 << 20,
    /* The rest of the kernel's allowance is for the fixed refusals and the listener's part. */
    MAX_PROFILE_STEPS = BPF_MAXINSNS - 96,
    /* Raise it with any change to what a profile compiles to. */
    COMPILER_VERSION = 1,
};

static const uint32_t renames[] = {
#ifdef SYS_rename
    SYS_rename,
#endif
#ifdef SYS_renameat
    SYS_renameat,
#endif
    SYS_renameat2,
};

static int compile_text(struct buf *text, const char *kernel, struct buf *program,
                        struct error *err)
{
    AUTO_FILTER_PROFILE profile = {0};
    json_decode_file(text);
    if (filter_profile_parse(buf_str(text), text->len, kernel, &profile, err) < 0 ||
        filter_compile(&profile, program, err) < 0)
        return -1;
    if (filter_length(program) > MAX_PROFILE_STEPS) {
        error_usage(err, "it needs %zu instructions, and there is room for %d",
                    filter_length(program), MAX_PROFILE_STEPS);
        return error_hint(err, "use fewer rules with 'args'");
    }
    return 0;
}

int filter_load(const char *profile, const char *cache_dir, struct filter *out, struct error *err)
{
    AUTO_BUF text = {0};
    if (fs_read_file(AT_FDCWD, profile, MAX_PROFILE_SIZE, &text, err) < 0)
        return error_wrap(err, "seccomp profile");
    struct utsname machine;
    uname(&machine);
    const struct scmp_version *library = seccomp_version();
    AUTO_BUF key = {0};
    buf_printf(&key, "cordon %s/%d libseccomp %u.%u.%u arch %x linux %s size %zu\n",
               PACKAGE_VERSION, COMPILER_VERSION, library->major, library->minor, library->micro,
               seccomp_arch_native(), machine.release, text.len);
    buf_add(&key, buf_str(&text), text.len);

    AUTO_BUF compiled = {0};
    if (!cache_dir || !filter_cache_get(cache_dir, profile, &key, &compiled)) {
        if (compile_text(&text, machine.release, &compiled, err) < 0)
            return error_wrap(err, "seccomp profile %s", profile);
        if (cache_dir)
            filter_cache_put(cache_dir, profile, &key, &compiled);
    }
    *out = (struct filter){0};
    filter_add_fixed(&out->program);
    buf_add(&out->program, compiled.data, compiled.len);
    return 0;
}

void filter_free(struct filter *filter)
{
    buf_free(&filter->program);
}

static bool is_allow(uint32_t action)
{
    return action == SECCOMP_RET_ALLOW;
}

/* An errno of 0 feigns success, which is no refusal. */
static int errno_of(uint32_t action)
{
    return (action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO ? action & SECCOMP_RET_DATA : 0;
}

static void notify_renames(struct buf *program)
{
    filter_fall_through(program, is_allow);
    filter_emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
    for (size_t i = 0; i < ARRAY_LEN(renames); i++)
        filter_emit(program, BPF_JMP | BPF_JEQ | BPF_K, renames[i], ARRAY_LEN(renames) - i, 0);
    filter_emit(program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
    filter_emit(program, BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF, 0, 0);
}

static void notify_refusals(struct buf *program)
{
    struct sock_filter *steps = (void *)program->data;
    for (size_t i = 0; i < filter_length(program); i++)
        if (steps[i].code == (BPF_RET | BPF_K) && errno_of(steps[i].k))
            steps[i].k = SECCOMP_RET_USER_NOTIF;
}

static int attach(const struct buf *program, unsigned long flags)
{
    struct sock_fprog code = {.len = filter_length(program), .filter = (void *)program->data};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &code);
}

int filter_install(const struct filter *filter, int notify, int *listener)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    if (!notify)
        return attach(&filter->program, 0);

    AUTO_BUF program = {0};
    buf_add(&program, filter->program.data, filter->program.len);
    if (notify & FILTER_NOTIFY_REFUSALS)
        notify_refusals(&program);
    if (notify & FILTER_NOTIFY_RENAMES)
        notify_renames(&program);
    /* From Linux 5.19, a call that the listener has taken up is safe from signals. */
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    int fd = attach(&program, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if (fd < 0 && errno == EINVAL)
        fd = attach(&program, flags);
    if (fd < 0)
        return -1;
    *listener = fd;
    return 0;
}

int filter_refusal(const struct filter *filter, const struct seccomp_data *call)
{
    return errno_of(filter_run(&filter->program, call));
}

static bool is_fixed_refusal(const struct seccomp_data *call)
{
    AUTO_BUF fixed = {0};
    filter_add_fixed(&fixed);
    filter_emit(&fixed, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
    return !is_allow(filter_run(&fixed, call));
}

char *filter_describe(const struct filter *filter, const struct seccomp_data *call)
{
    AUTO_FREE char *name = filter_call_name(call->nr);
    int code = filter_refusal(filter, call);
    const char *code_name = kernel_errno_name(code);
    struct buf line = {0};
    if (name)
        buf_printf(&line, "refused %s", name);
    else
        buf_printf(&line, "refused system call %u", (unsigned)call->nr);
    buf_printf(&line, " with %s: ", code_name ? code_name : strerror(code));
    if (call->nr == SYS_clone3)
        buf_add_str(&line, "harmless, as programs then use clone");
    else if (is_fixed_refusal(call))
        buf_add_str(&line, "no profile can allow this");
    else if (name)
        buf_add_str(&line, "the seccomp profile does not allow it");
    else
        buf_add_str(&line, "cordon does not know this call");
    return buf_take(&line);
}
