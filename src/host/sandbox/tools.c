#include "host/sandbox/tools.h"

#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "host/plan/lend.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static void show_if_present(struct jail_plan *plan, const char *target, char *source)
{
    AUTO_FREE char *real = realpath(source, NULL);
    if (real)
        jail_plan_add(plan, JAIL_MOUNT_READ_ONLY, target, real);
    free(source);
}

/* The cache quotes the files that it has seen, so jails share one only if they hide the same. */
char *sandbox_tools_cache(const struct box *box, const struct jail_plan *plan, const char *kind)
{
    const struct jail_volume *workspace = &plan->volumes[0];
    uint64_t hidden = 0;
    for (size_t i = 0; i < workspace->generated_count; i++)
        if (workspace->generated[i].kind == JAIL_GENERATED_HIDE &&
            !jail_plan_is_in_advance(&workspace->generated[i]))
            hidden +=
                hash_bytes(workspace->generated[i].path, strlen(workspace->generated[i].path));
    return xasprintf("%s/cache/%s-%" PRIx64, box_workspace_folder(box), kind, hidden);
}

static int add_tool(const struct image *image, struct jail_plan *out, struct error *err)
{
    AUTO_FREE char *tool = install_program("cordon-tool");
    if (access(tool, X_OK) < 0) {
        error_sys(err, "cannot run %s", tool);
        return error_hint(err, "this program comes with cordon; install cordon again");
    }
    show_if_present(out, SANDBOX_RUNNERS, install_data("data/runners"));
    if (image)
        return plan_lend_tools(out, tool, json_get_string(image->record, "missing_shell"), err);
    show_if_present(out, SANDBOX_TOOL, TAKE(tool));
    return 0;
}

static int add_index(const struct box *box, const struct jail_plan *plan, bool writes_cache,
                     struct jail_plan *out, struct error *err)
{
    AUTO_FREE char *cache = sandbox_tools_cache(box, plan, "records");
    AUTO_FREE char *vectors = sandbox_tools_cache(box, plan, "vectors");
    if (fs_make_folders(AT_FDCWD, cache, 0700, err) < 0 ||
        fs_make_folders(AT_FDCWD, vectors, 0700, err) < 0)
        return -1;
    show_if_present(out, SANDBOX_TOOL_QUERIES, install_data("data/queries"));
    show_if_present(out, SANDBOX_TOOL_GRAMMARS, install_grammars());
    jail_plan_add(out, writes_cache ? JAIL_MOUNT_WRITABLE : JAIL_MOUNT_READ_ONLY,
                  SANDBOX_TOOL_CACHE, cache);
    jail_plan_add(out, JAIL_MOUNT_READ_ONLY, SANDBOX_TOOL_VECTORS, vectors);
    return 0;
}

int sandbox_tools_add(const struct box *box, const struct image *image,
                      const struct sandbox_options *options, const struct jail_plan *plan,
                      struct jail_plan *out, struct error *err)
{
    if (((options->tools || options->checks) && add_tool(image, out, err) < 0) ||
        (options->tools && add_index(box, plan, options->writes_cache, out, err) < 0))
        return -1;
    if (options->logs)
        jail_plan_add(out, JAIL_MOUNT_READ_ONLY, SANDBOX_LOGS, options->logs);
    if (options->output)
        jail_plan_add(out, JAIL_MOUNT_WRITABLE, SANDBOX_OUTPUT, options->output);
    return 0;
}

/* A running jail takes only binds, so the script that starts lent programs needs a file. */
static int add_as_bind(const struct box *box, const struct jail_mount *mount, struct jail_plan *out,
                       struct error *err)
{
    AUTO_FREE char *script = path_join(box_folder(box), "lent");
    if (mount->kind == JAIL_MOUNT_FILE && access(script, F_OK) < 0 &&
        fs_replace_file(AT_FDCWD, script, mount->content.data, mount->content.len, mount->mode,
                        true, err) < 0)
        return -1;
    if (mount->kind != JAIL_MOUNT_MASK)
        jail_plan_add(out, JAIL_MOUNT_READ_ONLY, mount->target, mount->source ?: script);
    return 0;
}

int sandbox_tools_show(const struct image *image, const struct sandbox_options *options,
                       const struct jail_plan *plan, struct share *share, struct error *err)
{
    AUTO_JAIL_PLAN more = {0};
    AUTO_JAIL_PLAN binds = {0};
    if (sandbox_tools_add(share->box, image, options, plan, &more, err) < 0)
        return -1;
    bool has_programs = image && json_get_bool(share->greeting, "tools", false);
    FOR_EACH(mount, more.mounts, more.mount_count) {
        bool is_program = mount->kind == JAIL_MOUNT_FILE || path_below(mount->target, SANDBOX_LENT);
        if (!(is_program && has_programs) && add_as_bind(share->box, mount, &binds, err) < 0)
            return -1;
    }
    if (image)
        plan_lend_path(&share->plan);
    return jail_show(share->jail, &binds, err);
}
