#include "review/apply/record.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { FORMAT = 1, MAX_SIZE = 1024 * 1024 * 1024 };

static const char *const phases[] = {"staging", "swapping", "committed", "done", "undone"};

static int newest_first(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a;
}

int review_record_list(int journal, int **ids, size_t *count, struct error *err)
{
    AUTO_STRV names = {0};
    if (fs_list(journal, "", &names, err) < 0)
        return error_wrap(err, "the journal of applies");
    for (size_t i = 0; i < names.len; i++) {
        int64_t id;
        if (units_parse_int(names.items[i], 1, INT_MAX - 1, &id, NULL) == 0)
            *PUSH(*ids, *count) = (int)id;
    }
    if (*count)
        qsort(*ids, *count, sizeof(**ids), newest_first);
    return 0;
}

static int open_folder(int journal, struct review_record *record, struct error *err)
{
    AUTO_FREE char *name = xasprintf("%d", record->id);
    record->folder = fs_open_beneath(journal, name, O_RDONLY | O_DIRECTORY, 0);
    return record->folder < 0 ? error_sys(err, "cannot open the record of apply %s", name) : 0;
}

int review_record_create(int journal, struct review_record *record, struct error *err)
{
    AUTO_FREE int *ids = NULL;
    size_t count = 0;
    if (review_record_list(journal, &ids, &count, err) < 0)
        return -1;
    record->id = count ? ids[0] + 1 : 1;
    record->tag = fs_random_name(8);
    AUTO_FREE char *name = xasprintf("%d", record->id);
    if (mkdirat(journal, name, 0700) < 0 || fsync(journal) < 0)
        return error_sys(err, "cannot start a record of this apply");
    return open_folder(journal, record, err);
}

int review_record_open(int journal, int id, struct review_record *out, struct error *err)
{
    out->id = id;
    if (open_folder(journal, out, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(phases); i++) {
        struct stat st;
        out->phase = (enum review_phase)i;
        if (fstatat(out->folder, phases[i], &st, 0) == 0)
            return 1;
        if (errno != ENOENT)
            return error_sys(err, "cannot read the record of apply %d", id);
    }
    return 0;
}

/* Numbers of 64 bits go as text, which JSON cannot round. */
static void add_side(cJSON *step, const char *key, const struct review_side *side)
{
    if (side->node.type == BOX_ABSENT)
        return;
    cJSON *item = json_add(step, key, cJSON_CreateObject());
    AUTO_FREE char *stamp = xasprintf("%" PRIu64 " %" PRIu64 " %" PRId64, side->node.size,
                                      side->stamp.inode, side->stamp.mtime_ns);
    json_add_int(item, "type", side->node.type);
    json_add_int(item, "mode", side->node.mode);
    json_add_string(item, "stamp", stamp);
    if (side->text)
        json_add_path(item, "text", side->text);
    if (side->kept)
        json_add_bool(item, "kept", true);
}

static char *get_path(const cJSON *object, const char *key)
{
    const char *text = json_get_string(object, key);
    return text ? text_unescape_path(text) : NULL;
}

static bool read_side(const cJSON *item, struct review_side *side)
{
    if (!item)
        return true;
    int64_t type = json_get_int(item, "type", -1);
    const char *stamp = json_get_string(item, "stamp");
    if (type < BOX_FILE || type > BOX_SPECIAL || !stamp)
        return false;
    char *rest = NULL;
    side->node = (struct box_node){(enum box_type)type, json_get_int(item, "mode", 0) & 07777,
                                   strtoull(stamp, &rest, 10)};
    side->stamp.inode = strtoull(rest, &rest, 10);
    side->stamp.mtime_ns = strtoll(rest, &rest, 10);
    side->text = get_path(item, "text");
    side->kept = json_get_bool(item, "kept", false);
    return !*rest && (type != BOX_LINK || !side->text || strlen(side->text) == side->node.size);
}

int review_record_write(const struct review_record *record, struct error *err)
{
    AUTO_JSON *root = cJSON_CreateObject();
    json_add_int(root, "format", FORMAT);
    json_add_string(root, "tag", record->tag);
    json_add_bool(root, "is_undo", record->is_undo);
    json_add_int(root, "undoes", record->undoes);
    if (record->only_copy)
        json_add_path(root, "only_copy", record->only_copy);
    json_add_path(root, "box", record->box);
    json_add_string(root, "box_token", record->box_token);
    json_add_int(root, "head", record->head);
    json_add_int(root, "source", record->source);
    if (record->commits)
        json_add(root, "commits", cJSON_Duplicate(record->commits, true));
    cJSON *box_paths = json_add(root, "graft", cJSON_CreateArray());
    for (size_t i = 0; i < record->box_paths.len; i++)
        json_add_path(box_paths, NULL, record->box_paths.items[i]);
    cJSON *steps = json_add(root, "steps", cJSON_CreateArray());
    for (size_t i = 0; i < record->count; i++) {
        cJSON *step = json_add(steps, NULL, cJSON_CreateObject());
        json_add_path(step, "path", record->steps[i].path);
        add_side(step, "old", &record->steps[i].old);
        add_side(step, "new", &record->steps[i].new);
    }
    AUTO_BUF text = {0};
    json_print(&text, root);
    if (text.len > MAX_SIZE)
        return error_set(err, "too many changes for one apply; name some of the paths at a time");
    if (fs_replace_file(record->folder, phases[record->phase], text.data, text.len, 0600, true,
                        err) < 0)
        return error_wrap(err, "the record of this apply");
    return 0;
}

static bool read_lists(const cJSON *root, struct review_record *record)
{
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(root, "graft")) {
        if (!cJSON_IsString(item))
            return false;
        strv_add_owned(&record->box_paths, text_unescape_path(item->valuestring));
    }
    cJSON_ArrayForEach(item, json_get(root, "steps")) {
        struct review_step *step = PUSH(record->steps, record->count);
        step->path = get_path(item, "path");
        if (!step->path || (*step->path && !path_is_plain(step->path)) ||
            !read_side(json_get(item, "old"), &step->old) ||
            !read_side(json_get(item, "new"), &step->new))
            return false;
    }
    return cJSON_IsArray(json_get(root, "steps"));
}

int review_record_read(struct review_record *record, struct error *err)
{
    AUTO_JSON *root = NULL;
    if (json_read_file(record->folder, phases[record->phase], MAX_SIZE, &root, err) < 0)
        return error_wrap(err, "the record of apply %d", record->id);
    if (json_get_int(root, "format", 0) != FORMAT) {
        error_set(err, "the record of apply %d has a format that this cordon does not know",
                  record->id);
        return error_hint(err, "use the version of cordon that wrote it");
    }
    record->tag = get_path(root, "tag");
    record->is_undo = json_get_bool(root, "is_undo", false);
    record->undoes = (int)json_get_int(root, "undoes", 0);
    record->only_copy = get_path(root, "only_copy");
    record->box = get_path(root, "box");
    record->box_token = get_path(root, "box_token");
    record->head = (int)json_get_int(root, "head", 0);
    record->source = (int)json_get_int(root, "source", 0);
    record->commits = cJSON_DetachItemFromObjectCaseSensitive(root, "commits");
    if (!record->tag || strchr(record->tag, '/') || !record->box || !record->box_token ||
        !read_lists(root, record))
        return error_set(err, "the record of apply %d is damaged", record->id);
    return 0;
}

int review_record_enter(struct review_record *record, enum review_phase phase, struct error *err)
{
    if (renameat(record->folder, phases[record->phase], record->folder, phases[phase]) == 0) {
        record->phase = phase;
        if (fsync(record->folder) == 0)
            return 0;
    }
    return error_sys(err, "cannot update the record of apply %d", record->id);
}

int review_record_remove(int journal, struct review_record *record, struct error *err)
{
    /* The phase goes first, so that no half of a record is ever taken for a whole one. */
    if (record->folder >= 0 && unlinkat(record->folder, phases[record->phase], 0) < 0 &&
        errno != ENOENT)
        return error_sys(err, "cannot remove the record of apply %d", record->id);
    AUTO_FREE char *name = xasprintf("%d", record->id);
    return fs_remove_tree(journal, name, err);
}

void review_record_free(struct review_record *record)
{
    for (size_t i = 0; i < record->count; i++) {
        free(record->steps[i].path);
        free(record->steps[i].old.text);
        free(record->steps[i].new.text);
    }
    free(record->steps);
    free(record->tag);
    free(record->only_copy);
    free(record->box);
    free(record->box_token);
    strv_free(&record->box_paths);
    json_free(&record->commits);
    fd_close(&record->folder);
    *record = (struct review_record)REVIEW_RECORD_INIT;
}

char *review_record_copy_name(size_t step, bool old)
{
    return xasprintf("%zu.%s", step, old ? "old" : "new");
}
