#include "agent/verify/listing.h"

#include "common/base/install.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <errno.h>

enum { MAX_STATUS = 256 << 20, MAX_UNSEEN = 200 };

static int run_status(const struct box *box, int snapshot, cJSON **out, struct error *err)
{
    AUTO_STRV argv = {0};
    strv_add_owned(&argv, install_program("cordon"));
    strv_add_all(&argv, (const char *[]){"status", "--json", "-q", "-C", box_workspace(box)->root,
                                         "-b", box_name(box), NULL});
    strv_printf(&argv, "--max-ignored=%d", MAX_UNSEEN);
    if (snapshot == BOX_PRESENT) {
        strv_add(&argv, "--lines");
    } else {
        strv_add(&argv, "--from=base");
        strv_printf(&argv, "--to=%d", snapshot);
    }
    AUTO_BUF output = {0};
    AUTO_BUF errors = {0};
    struct process_call call = {.argv = (const char *const *)argv.items,
                                .output = &output,
                                .errors = &errors,
                                .max_output = MAX_STATUS};
    int status = process_run(&call, err);
    if (status > 0) {
        const char *why = text_after(buf_str(&errors), "cordon: ") ?: buf_str(&errors);
        error_set(err, "%.*s (status %d)", (int)strcspn(why, "\n"), why, status);
    }
    if (status != 0 || json_parse(buf_str(&output), output.len, 0, out, err) < 0)
        return error_wrap(err, "cannot list the changes");
    return 0;
}

static int compare_items(const void *a, const void *b)
{
    return path_compare(*(const char *const *)a, *(const char *const *)b);
}

static void add_unseen(struct listing *listing, const cJSON *changes)
{
    const cJSON *change;
    cJSON_ArrayForEach(change, changes)
        if (listing->unseen.len < MAX_UNSEEN)
            strv_add_owned(&listing->unseen,
                           text_unescape_path(json_get_string(change, "path") ?: ""));
}

int listing_read(const struct box *box, int snapshot, struct listing *out, struct error *err)
{
    *out = (struct listing){0};
    AUTO_JSON *status = NULL;
    if (snapshot == BOX_BASE || (snapshot == BOX_PRESENT && box_head(box) == BOX_BASE))
        return 0;
    if (run_status(box, snapshot, &status, err) < 0)
        return -1;
    const cJSON *change;
    cJSON_ArrayForEach(change, json_get(status, "changes")) {
        char *path = text_unescape_path(json_get_string(change, "path") ?: "");
        strv_add_owned(&out->paths, path);
        out->lines_added += json_get_int(change, "lines_added", 0);
        out->lines_removed += json_get_int(change, "lines_removed", 0);
        if (!out->contested &&
            (json_get_string(change, "conflict") || json_get_bool(change, "merged", false)))
            out->contested = xstrdup(path);
    }
    if (out->paths.len)
        qsort(out->paths.items, out->paths.len, sizeof(char *), compare_items);
    cJSON_ArrayForEach(change, json_get(status, "held"))
        strv_add_owned(&out->held, text_unescape_path(json_get_string(change, "path") ?: ""));
    out->digest = xstrdup_or_null(json_get_string(status, "digest"));
    add_unseen(out, json_get(status, "held"));
    add_unseen(out, json_get(status, "ignored"));
    return 0;
}

int listing_read_patch(const struct box *box, const char *const *options, size_t max,
                       struct buf *out, struct error *err)
{
    AUTO_STRV argv = {0};
    strv_add_owned(&argv, install_program("cordon"));
    strv_add_all(&argv, (const char *[]){"diff", "-q", "--no-binary", "-C", box_workspace(box)->cwd,
                                         "-b", box_name(box), NULL});
    strv_add_all(&argv, options);
    AUTO_BUF errors = {0};
    AUTO_ERROR cause = {0};
    struct process_call call = {.argv = (const char *const *)argv.items,
                                .output = out,
                                .errors = &errors,
                                .max_output = max};
    int status = process_run(&call, &cause);
    if (status < 0)
        return cause.code == EFBIG ? 1 : error_move(err, &cause);
    const char *why = text_after(buf_str(&errors), "cordon: ") ?: buf_str(&errors);
    return status && errors.len ? error_set(err, "%.*s", (int)strcspn(why, "\n"), why) : 0;
}

bool listing_has(const struct listing *listing, const char *path)
{
    return listing->paths.len &&
           bsearch(&path, listing->paths.items, listing->paths.len, sizeof(char *), compare_items);
}

void listing_free(struct listing *listing)
{
    strv_free(&listing->paths);
    strv_free(&listing->unseen);
    strv_free(&listing->held);
    free(TAKE(listing->digest));
    free(TAKE(listing->contested));
}

char *listing_name_some(const struct strv *paths, size_t max)
{
    AUTO_BUF text = {0};
    for (size_t i = 0; i < paths->len && i < max; i++) {
        AUTO_FREE char *name = text_printable_name(paths->items[i]);
        buf_printf(&text, "%s%.200s", i ? ", " : "", name);
    }
    if (paths->len > max)
        buf_printf(&text, " and %zu more", paths->len - max);
    return paths->len ? buf_take(&text) : xstrdup("none");
}
