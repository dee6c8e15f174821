#include "review/changes/outside.h"

#include "common/base/path.h"
#include "host/box/view.h"
#include "review/changes/held.h"

#include <string.h>

int review_list_outside(struct box *box, struct strv *paths, struct error *err)
{
    AUTO_FREE char *named = path_home();
    AUTO_FREE char *home = named ? realpath(named, NULL) : NULL;
    AUTO_VIEW view = {0};
    AUTO_STRV outputs = {0};
    if (box_view_open(box, BOX_PRESENT, BOX_HOME, &view, err) < 0)
        return -1;
    const char *skipped = NULL;
    for (size_t i = 0; i < view.count; i++) {
        const struct box_entry *entry = &view.entries[i];
        if (skipped && path_below(entry->path, skipped))
            continue;
        AUTO_FREE char *path = path_join(home ? home : "~", entry->path);
        if (path_below(box_workspace(box)->root, path))
            continue;
        if (!outputs.len && review_load_build_outputs(&outputs, err) < 0)
            return -1;
        if ((*entry->path == '.' && !strchr(entry->path, '/')) ||
            review_glob_covers(&outputs, entry->path))
            skipped = entry->path;
        else if (entry->now.type == BOX_FILE)
            strv_add_owned(paths, TAKE(path));
    }
    return 0;
}
