/* The settings of the user's tools: copied into the private home, and shown without credentials. */
#include "host/plan/builder.h"

#include "common/base/fs.h"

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
    AUTO_BUF clean = {0};
    scrub_file(builder->policy, path, &text, &clean);
    jail_plan_put_file(builder->plan, place, plan_is_shown(builder, place) ? &text : &clean,
                       (st.st_mode & 0777) | S_IWUSR);
}

void plan_copy_dotfiles(struct plan_builder *builder)
{
    const struct strv *dotfiles = &builder->policy->host.dotfiles;
    for (size_t i = 0; i < dotfiles->len; i++)
        copy_dotfile(builder, dotfiles->items[i]);
}

static void scrub_in_place(struct plan_builder *builder, const char *path)
{
    AUTO_FREE char *real = plan_resolve(builder, path, NULL);
    if (!real || !plan_host_mount(builder, real) || plan_is_shown(builder, real) ||
        plan_is_named(builder, real) || plan_is_secret(builder, real, PLAN_CREDENTIAL))
        return;
    AUTO_BUF text = {0};
    AUTO_BUF clean = {0};
    struct stat st;
    if (fs_read_regular(real, &text, &st) < 0) {
        if (errno == EFBIG)
            plan_add_secret(builder, real, PLAN_CREDENTIAL);
        return;
    }
    scrub_file(builder->policy, path, &text, &clean);
    if (buf_equal(&text, &clean))
        return;
    /* An edit of the copy, once applied, would cost the user their credentials. */
    if (plan_in_project(builder, real))
        plan_add_secret(builder, real, PLAN_CREDENTIAL);
    else
        jail_plan_put_file(builder->plan, real, &clean, (st.st_mode & 0777) | S_IRUSR);
}

void plan_scrub_files(struct plan_builder *builder)
{
    AUTO_STRV paths = {0};
    plan_glob_paths(builder, &builder->policy->host.scrub, &paths);
    for (size_t i = 0; i < paths.len; i++)
        scrub_in_place(builder, paths.items[i]);
}
