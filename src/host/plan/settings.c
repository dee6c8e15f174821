/* The settings of the user's tools: copied into the private home, and shown without credentials. */
#include "host/plan/builder.h"

#include "common/base/fs.h"

#include "host/secrets/scrub.h"

#include <errno.h>

static void copy_dotfile(struct plan_draft *draft, const char *name)
{
    AUTO_FREE char *path = plan_may_exist(draft, name) ? plan_expand(draft, name) : NULL;
    AUTO_BUF text = {0};
    struct stat st;
    if (!path || fs_read_regular(path, &text, &st) < 0)
        return;
    AUTO_FREE char *source = plan_resolve(draft, path, NULL);
    if (!source || plan_is_secret(draft, source, PLAN_CREDENTIAL))
        return;
    AUTO_FREE char *place = plan_resolve_parent(draft, path, &draft->links);
    if (!place || plan_host_mount(draft, place) || plan_is_secret(draft, place, PLAN_CREDENTIAL))
        return;
    AUTO_BUF clean = {0};
    scrub_file(draft->policy, path, &text, &clean);
    jail_plan_put_file(draft->plan, place, plan_is_shown(draft, place) ? &text : &clean,
                       (st.st_mode & 0777) | S_IWUSR);
}

void plan_copy_dotfiles(struct plan_draft *draft)
{
    const struct strv *dotfiles = &draft->policy->host.dotfiles;
    for (size_t i = 0; i < dotfiles->len; i++)
        copy_dotfile(draft, dotfiles->items[i]);
}

static void scrub_in_place(struct plan_draft *draft, const char *path)
{
    AUTO_FREE char *real = plan_resolve(draft, path, NULL);
    if (!real || !plan_host_mount(draft, real) || plan_is_shown(draft, real) ||
        plan_is_named(draft, real) || plan_is_secret(draft, real, PLAN_CREDENTIAL))
        return;
    AUTO_BUF text = {0};
    AUTO_BUF clean = {0};
    struct stat st;
    if (fs_read_regular(real, &text, &st) < 0) {
        if (errno == EFBIG)
            plan_add_secret(draft, real, PLAN_CREDENTIAL);
        return;
    }
    scrub_file(draft->policy, path, &text, &clean);
    if (buf_equal(&text, &clean))
        return;
    /* An edit of the copy, once applied, would cost the user their credentials. */
    if (plan_in_project(draft, real))
        plan_add_secret(draft, real, PLAN_CREDENTIAL);
    else
        jail_plan_put_file(draft->plan, real, &clean, (st.st_mode & 0777) | S_IRUSR);
}

void plan_scrub_files(struct plan_draft *draft)
{
    AUTO_STRV paths = {0};
    plan_glob_paths(draft, &draft->policy->host.scrub, &paths);
    for (size_t i = 0; i < paths.len; i++)
        scrub_in_place(draft, paths.items[i]);
}
