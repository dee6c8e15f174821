#include "tool/files/list.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "tool/files/walk.h"

#include <dirent.h>
#include <fcntl.h>

/* A listing is for finding one's way, and is not worth the whole budget. */
enum { LISTING_BYTES_MAX = 8000 };

/* The folder `depth` levels below the start that holds the file, or NULL if it lies higher up. */
static char *folder_at(const char *file, const char *start, int depth)
{
    const char *at = path_below(file, start);
    for (; depth && (at = strchr(at, '/')); depth--)
        at++;
    return at ? xstrndup(file, (size_t)(at - 1 - file)) : NULL;
}

/* Adds one line for the entry, or for the folder that stands for it; returns how many it covers. */
static size_t add_line(const struct files_context *context, const struct files_walk *walk,
                       size_t index, const char *start, int depth, struct buf *out)
{
    const struct files_entry *entry = &walk->entries[index];
    AUTO_FREE char *folder = folder_at(entry->path, start, depth);
    size_t count = 1;
    while (folder && index + count < walk->count && path_below(entry[count].path, folder))
        count++;
    AUTO_FREE char *name = files_shown_path(context, count > 1 ? folder : entry->path);
    AUTO_FREE char *target = entry->type == DT_LNK ? fs_read_link(AT_FDCWD, entry->path) : NULL;
    buf_add_str(out, name);
    if (count > 1) {
        buf_printf(out, "/ (%zu files)", count);
    } else if (target) {
        AUTO_FREE char *shown = text_printable_name(target);
        buf_printf(out, " -> %s", shown);
    }
    buf_add_char(out, '\n');
    return count;
}

/* Returns how many files the lines that fit cover. */
static size_t list_to_depth(const struct files_context *context, const struct files_walk *walk,
                            const char *start, int depth, struct buf *out)
{
    buf_truncate(out, 0);
    size_t done = 0;
    while (done < walk->count) {
        size_t mark = out->len, count = add_line(context, walk, done, start, depth, out);
        if (!files_keep_if_fits(context, out, mark))
            break;
        done += count;
    }
    return done;
}

int files_list(const struct files_context *context, const char *path, const char *glob,
               struct buf *answer, struct error *err)
{
    AUTO_WALK walk = {0};
    AUTO_FREE char *start = NULL;
    if (files_select(context, path, glob, &walk, &start, err) < 0)
        return -1;
    struct files_context bounds = *context;
    if (bounds.max_bytes > LISTING_BYTES_MAX)
        bounds.max_bytes = LISTING_BYTES_MAX;

    if (list_to_depth(&bounds, &walk, start, FILES_WALK_DEPTH_MAX + 1, answer) < walk.count) {
        int depth = 1;
        while (list_to_depth(&bounds, &walk, start, depth + 1, answer) == walk.count)
            depth++;
        size_t done = list_to_depth(&bounds, &walk, start, depth, answer);
        buf_printf(answer, "[%zu files in all", walk.count);
        if (done < walk.count)
            buf_printf(answer, ", %zu of them left out", walk.count - done);
        buf_add_str(answer, "; narrow it with path or glob]\n");
    }
    if (!walk.count)
        buf_add_str(answer,
                    glob && *glob ? "No file matches the glob.\n" : "There are no files.\n");
    if (!walk.count && walk.ignored)
        buf_add_str(answer, "[what git ignores is left out, unless path names it]\n");
    if (walk.unreadable)
        buf_printf(answer, "[%zu folder%s could not be read]\n", walk.unreadable,
                   text_plural(walk.unreadable));
    return 0;
}

static int list_files(const struct files_context *context, const cJSON *args, struct buf *answer,
                      struct error *err)
{
    return files_list(context, json_get_string(args, "path"), json_get_string(args, "glob"), answer,
                      err);
}

const struct files_tool files_list_tool = {
    "list_files",
    {{"path", FILES_STRING}, {"glob", FILES_STRING}},
    list_files,
};
