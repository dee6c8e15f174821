#include "host/tier/editable.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/plan/builder.h"

#include <unistd.h>

/* A .pth file or an egg link has a folder on a line. A finder has each package's path in quotes. */
static void add_from(const struct jail_plan *plan, const char *text, struct strv *folders)
{
    const char *workspace = plan->volumes->source;
    for (const char *at = text; (at = strstr(at, workspace)); at++) {
        char before = at == text ? '\n' : at[-1];
        if (!strchr("\n'\"", before))
            continue;
        size_t len = strlen(workspace);
        AUTO_FREE char *path =
            xstrndup(at, len + strcspn(at + len, (char[]){'\r', '\n', before, '\0'}));
        AUTO_FREE char *folder = before == '\n' ? xstrdup(path) : path_parent(path);
        AUTO_FREE char *place = jail_plan_locate(plan, folder);
        if (path_below(folder, workspace))
            strv_add_unique(folders, place);
    }
}

void editable_find(struct plan_builder *builder, const struct jail_plan *plan, const cJSON *globs,
                   struct strv *folders)
{
    AUTO_STRV wanted = {0};
    AUTO_STRV files = {0};
    const cJSON *glob = NULL;
    cJSON_ArrayForEach(glob, globs)
        strv_add(&wanted, glob->valuestring);
    plan_glob_paths(builder, &wanted, &files);
    FOR_EACH(file, files.items, files.len) {
        AUTO_BUF text = {0};
        if (!path_below(*file, plan->volumes->source) && fs_read_regular(*file, &text, NULL) == 0)
            add_from(plan, buf_str(&text), folders);
    }
}
