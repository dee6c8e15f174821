#include "review/changes/outside.h"

#include "common/base/path.h"
#include "host/box/view.h"
#include "host/sandbox/image.h"
#include "review/changes/held.h"

#include <string.h>

/* Whether that holds of all below it too. In a dot folder, only documents are someone's work. */
static bool is_a_programs(const struct review_outputs *outputs, const char *name,
                          enum box_type type)
{
    const char *slash = strchr(name, '/');
    if (type != BOX_FOLDER &&
        (*name == '.' ? !review_outputs_is_document(outputs, slash ? slash + 1 : name)
                      : review_outputs_in_folder(outputs, name)))
        return true;
    /* No document lies further down. */
    if (type == BOX_FOLDER && *name == '.' && slash && strchr(slash + 1, '/'))
        return true;
    return (!slash && review_glob_covers(&outputs->tool_homes, name)) ||
           review_glob_covers(&outputs->globs, name);
}

/* `folder` is where the volume has `home`. */
static int list_home(struct box *box, const struct box_view *view, const char *folder,
                     const char *home, struct strv *paths, struct error *err)
{
    AUTO_REVIEW_OUTPUTS outputs = {0};
    const char *skipped = NULL;
    FOR_EACH(entry, view->entries, view->count) {
        const char *name = path_below(entry->path, folder);
        if (!name || !*name || (skipped && path_below(name, skipped)))
            continue;
        AUTO_FREE char *path = path_join(home, name);
        if (path_below(box_workspace(box)->root, path))
            continue;
        if (review_outputs_load(&outputs, err) < 0)
            return -1;
        if (is_a_programs(&outputs, name, entry->now.type))
            skipped = name;
        else if (entry->now.type == BOX_FILE && !(*folder && strv_contains(paths, path)))
            strv_add_owned(paths, TAKE(path));
    }
    return 0;
}

int review_list_outside(struct box *box, struct strv *paths, struct error *err)
{
    AUTO_FREE char *named = path_home();
    AUTO_FREE char *home = named ? realpath(named, NULL) : NULL;
    AUTO_VIEW view = {0};
    AUTO_STRV systems = {0};
    if (box_view_open(box, BOX_PRESENT, BOX_HOME, &view, err) < 0 ||
        list_home(box, &view, "", home ?: "~", paths, err) < 0)
        return -1;
    /* Root in an image has no private home, so both homes are folders of the system. */
    sandbox_list_image_volumes(box, &systems);
    FOR_EACH(volume, systems.items, systems.len) {
        AUTO_VIEW system = {0};
        if (box_view_open(box, BOX_PRESENT, *volume, &system, err) < 0 ||
            list_home(box, &system, "root", "/root", paths, err) < 0 ||
            (home && home[1] && list_home(box, &system, home + 1, home, paths, err) < 0))
            return -1;
    }
    return 0;
}
