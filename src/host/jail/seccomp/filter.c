#include "host/jail/seccomp/parts.h"

#include "common/base/fs.h"
#include "common/base/json.h"
#include "common/base/kernel.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

enum {
    MAX_PROFILE_SIZE = 1 << 20,
    /* The rest of the kernel's allowance is for the fixed refusals and the listener's part. */
    MAX_PROFILE_STEPS = BPF_MAXINSNS - 96,
    /* Raise it with any change to what a profile compiles to. */
    COMPILER_VERSION = 4,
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

static bool is_fixed_refusal(const struct seccomp_data *call)
{
    AUTO_BUF fixed = {0};
    filter_add_fixed(&fixed);
    filter_emit(&fixed, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
    return filter_run(&fixed, call) != SECCOMP_RET_ALLOW;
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
