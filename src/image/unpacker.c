#include "image/unpacker.h"

#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/interrupt.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/helper.h"
#include "common/wire/unpack.h"
#include "host/box/store.h"
#include "host/jail/ns/jail.h"
#include "host/plan/lend.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

enum { OUTPUT_MAX = 16 << 20, ERROR_MAX = 1000 };

static void collect(void *context, int stream, const char *bytes, size_t len)
{
    struct buf *text = (struct buf *)context + stream - 1;
    if (text->len < OUTPUT_MAX)
        buf_add(text, bytes, len);
}

static int make_plan(const struct unpacker_job *job, struct jail_plan *plan, struct strv *argv,
                     struct error *err)
{
    AUTO_FREE char *program = install_program("cordon-unpack");
    plan->cwd = xstrdup("/");
    helper_environment(NULL, &plan->env);
    jail_plan_add(plan, JAIL_MOUNT_PROC, "/proc", NULL);
    jail_plan_add(plan, JAIL_MOUNT_DEV, "/dev", NULL);
    plan_add_volume(plan, "image", UNPACK_ROOT, NULL);
    strv_extend(&plan->volumes->base, job->lower);
    if (job->blob)
        jail_plan_add(plan, JAIL_MOUNT_READ_ONLY, UNPACK_BLOB, job->blob);
    return plan_lend(plan, program, argv, err);
}

static int explain(const struct jail_result *result, const struct buf *said, struct error *err)
{
    if (result->end == JAIL_END_CANCELLED)
        return error_code(err, EINTR, "interrupted");
    if (result->status == UNPACK_EXIT_TOO_LARGE)
        return error_code(err, EFBIG, "it is too large");
    AUTO_FREE char *text = text_printable_name(said->len ? said->data : result->reason ?: "");
    return *text ? error_set(err, "%.*s", ERROR_MAX, text)
                 : error_set(err, "cordon-unpack ended with status %d", result->status);
}

static int run_in(struct jail *jail, const struct strv *argv, struct buf *output, struct error *err)
{
    struct buf streams[2] = {0};
    struct jail_result result = {0};
    const struct jail_command command = {.argv = (const char *const *)argv->items,
                                         .output = collect,
                                         .context = streams,
                                         .cancel_fd = interrupt_fd()};
    int ran = jail_run(jail, &command, &result, err);
    if (ran == 0 && result.status != 0)
        ran = explain(&result, &streams[1], err);
    *output = streams[0];
    buf_free(&streams[1]);
    free(result.reason);
    return ran;
}

static int run(const struct unpacker_job *job, const char *const *arguments, struct buf *output,
               struct error *err)
{
    AUTO_JAIL_PLAN plan = {0};
    AUTO_STRV argv = {0};
    AUTO_FREE char *state = NULL;
    AUTO_FREE char *tree = path_join(job->folder, UNPACKER_TREE);
    AUTO_FREE char *work = path_join(job->folder, "work");
    if (box_state_folder(true, &state, err) < 0 || make_plan(job, &plan, &argv, err) < 0 ||
        fs_make_folders(AT_FDCWD, work, 0700, err) < 0)
        return -1;
    if (mkdir(tree, 0) < 0 || chmod(tree, 0755) < 0)
        return error_sys(err, "cannot make %s", tree);
    strv_add_all(&argv, arguments);
    AUTO_FREE char *cache = path_join(state, "cache");
    AUTO_FREE char *profile = install_data("policy/seccomp.json");
    const struct policy policy = {.limits.best_effort = true, .seccomp = profile};
    const struct jail_config config = {
        .policy = &policy,
        .plan = &plan,
        .store = job->folder,
        .stacks = &(struct jail_stack){(char[]){UNPACKER_TREE}, (char[]){"work"}},
        .cache_dir = cache,
        .lock_fd = -1,
    };
    struct jail *jail = NULL;
    int result = jail_start(&config, &jail, err) ?: run_in(jail, &argv, output, err);
    jail_stop(jail);
    return result ?: fs_remove_tree(AT_FDCWD, work, err);
}

int unpacker_apply(const struct unpacker_job *job, uint64_t *bytes, struct error *err)
{
    AUTO_BUF output = {0};
    AUTO_FREE char *max = xasprintf("%" PRIu64, job->max_bytes);
    if (run(job, (const char *[]){"layer", max, job->blob_digest, job->tar_digest, NULL}, &output,
            err) < 0)
        return -1;
    *bytes = strtoull(buf_str(&output), NULL, 10);
    return *bytes > job->max_bytes ? error_code(err, EFBIG, "it is too large") : 0;
}

int unpacker_describe(const char *folder, const struct strv *layers, cJSON **out, struct error *err)
{
    AUTO_BUF output = {0};
    return run(&(struct unpacker_job){folder, layers}, (const char *[]){"describe", NULL}, &output,
               err)
               ?: json_parse(buf_str(&output), output.len, 0, out, err);
}
