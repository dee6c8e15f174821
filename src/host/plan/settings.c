/* The settings of the user's tools: copied into the private home, and shown without credentials. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/secrets/scan.h"
#include "host/secrets/scrub.h"

#include <errno.h>

static void copy_dotfile(struct plan_builder *builder, const char *name)
{
    AUTO_FREE char *path = plan_may_exist(builder, name) ? plan_expand(builder, name) : NULL;
    AUTO_BUF text = {0};
    struct stat st;
    if (!path || fs_read_regular(path, &text, &st) < 0)
        return;
    AUTO_FREE char *source = plan_resolve(builder, path, NULL);
    if (!source || plan_is_secret(builder, source, PLAN_CREDENTIAL))
        return;
    AUTO_FREE char *place = plan_resolve_parent(builder, path, &builder->links);
    if (!place || plan_host_mount(builder, place) ||
        plan_is_secret(builder, place, PLAN_CREDENTIAL))
        return;
    AUTO_FREE char *moved = plan_has_root_home(builder) && text_after(name, "~/")
                                ? xasprintf(PLAN_ROOT_HOME "%s", name + 1)
                                : NULL;
    if (plan_is_shown(builder, place) ||
        scrub_settings(&builder->rules, path, NULL, &text, NULL) == 0)
        jail_plan_put_file(builder->plan, moved ?: place, &text, (st.st_mode & 0777) | S_IWUSR);
}

void plan_copy_dotfiles(struct plan_builder *builder)
{
    const struct strv *dotfiles = &builder->policy->host.dotfiles;
    for (size_t i = 0; i < dotfiles->len; i++)
        copy_dotfile(builder, dotfiles->items[i]);
}

static int scrub_in_place(struct plan_builder *builder, const char *path, bool is_settings,
                          struct error *err)
{
    AUTO_FREE char *real = plan_resolve(builder, path, NULL);
    if (!real || !plan_host_mount(builder, real) || plan_is_shown(builder, real) ||
        strv_contains(&builder->named, real) || plan_is_secret(builder, real, PLAN_CREDENTIAL))
        return 0;
    AUTO_BUF text = {0};
    AUTO_BUF clean = {0};
    struct stat st;
    if (fs_read_regular(real, &text, &st) < 0) {
        if (errno == EFBIG)
            plan_add_secret(builder, real, PLAN_CREDENTIAL, "it is too large to scrub");
        return 0;
    }
    json_decode_file(&text);
    buf_add(&clean, buf_str(&text), text.len);
    if (!is_settings)
        scan_scrub(&builder->rules, real, &clean);
    else if (scrub_settings(&builder->rules, path, NULL, &clean, NULL) < 0)
        buf_truncate(&clean, 0);
    return buf_equal(&text, &clean) ? 0 : plan_put_scrubbed(builder, real, &clean, st.st_mode, err);
}

int plan_scrub_files(struct plan_builder *builder, struct error *err)
{
    AUTO_STRV paths = {0};
    plan_glob_paths(builder, &builder->policy->host.scrub, &paths);
    size_t listed = paths.len;
    strv_extend(&paths, &builder->scrubbed);
    for (size_t i = 0; i < paths.len; i++)
        if (scrub_in_place(builder, paths.items[i], i < listed, err) < 0)
            return -1;
    return 0;
}
