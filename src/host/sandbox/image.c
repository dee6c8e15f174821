#include "host/sandbox/image.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"

#include <fcntl.h>

/* The box's file holds "reference", the last that it ran in, and "ids", from each to its image. */
struct memory {
    char *file;
    cJSON *root;
    char *last;         /* a reference, or IMAGE_NONE */
    const char *wanted; /* likewise */
    const char *id;     /* that the box has for `wanted`, or NULL */
};

static void free_memory(struct memory *memory)
{
    free(memory->file);
    json_free(&memory->root);
    free(memory->last);
}

#define AUTO_MEMORY CLEANUP(free_memory) struct memory

static int recall(const struct box *box, const struct policy *policy, struct memory *out,
                  struct error *err)
{
    AUTO_ERROR cause = {0};
    out->file = box ? path_join(box_folder(box), BOX_IMAGE_FILE) : NULL;
    if (box && json_read_file(AT_FDCWD, out->file, IMAGE_RECORD_MAX, &out->root, &cause) < 0 &&
        cause.code != ENOENT)
        return error_move(err, &cause);
    out->last = text_unescape_path(json_get_string(out->root, "reference") ?: IMAGE_NONE);
    out->wanted = policy->image ?: out->last;
    AUTO_FREE char *key = text_escape_path(out->wanted);
    out->id = json_get_string(json_get(out->root, "ids"), key);
    return 0;
}

static int remember(const struct box *box, struct memory *memory, const struct image *image,
                    struct error *err)
{
    AUTO_FREE char *key = text_escape_path(memory->wanted);
    memory->root = memory->root ?: cJSON_CreateObject();
    cJSON *ids = cJSON_GetObjectItemCaseSensitive(memory->root, "ids")
                     ?: json_add_object(memory->root, "ids");
    json_set(memory->root, "reference", cJSON_CreateString(key));
    if (image)
        json_set(ids, key, cJSON_CreateString(image->id));
    AUTO_BUF text = {0};
    json_print(&text, memory->root);
    return fs_replace_file(AT_FDCWD, memory->file, text.data, text.len, 0600,
                           !box_is_throwaway(box), err);
}

/* Whoever has built or pulled it anew would otherwise wonder why nothing has changed. */
static void tell_if_outdated(const struct memory *memory)
{
    static bool has_looked;
    if (has_looked)
        return;
    has_looked = true;
    AUTO_IMAGE *newest = NULL;
    AUTO_FREE char *stamp = image_local_stamp(memory->wanted);
    if (image_open(memory->wanted, &newest, NULL) == 0 ? streq(newest->id, memory->id) : !*stamp)
        return;
    remark("the box stays in image %.*s, though %s may have changed\n"
           "hint: a new box, as with -b NAME, gets the present one",
           IMAGE_SHORT_ID_DIGITS, memory->id, memory->wanted);
}

int sandbox_choose_image(const struct box *box, const struct policy *policy, struct image **out,
                         struct error *err)
{
    AUTO_MEMORY memory = {0};
    if (recall(box, policy, &memory, err) < 0)
        return -1;
    if (!streq(memory.wanted, IMAGE_NONE) &&
        image_obtain(memory.wanted, memory.id, policy->limits.image_size.value, out, err) < 0) {
        if (memory.id && err && err->code == ENOENT)
            error_hint(err,
                       "the box ran in an earlier version of %s; pull that version, or use another "
                       "box with -b NAME",
                       memory.wanted);
        return -1;
    }
    if (memory.id && policy->image)
        tell_if_outdated(&memory);
    if (streq(memory.wanted, memory.last))
        return 0;
    if (!streq(memory.last, IMAGE_NONE) && !box_is_throwaway(box))
        remark("box '%s' leaves %s, and keeps its changes to that system for when it returns",
               box_name(box), memory.last);
    return remember(box, &memory, *out, err);
}

int sandbox_peek_image(const struct box *box, const struct policy *policy, struct image **out,
                       struct error *err)
{
    AUTO_MEMORY memory = {0};
    if (recall(box, policy, &memory, err) < 0)
        return -1;
    AUTO_FREE char *wanted =
        memory.id ? xasprintf(IMAGE_ID "%s", memory.id) : xstrdup(memory.wanted);
    if (!streq(wanted, IMAGE_NONE) && image_open(wanted, out, NULL) < 0) {
        *out = xmalloc(sizeof(**out));
        **out = (struct image){.volume = TAKE(wanted), .hold = -1};
    }
    return 0;
}

bool sandbox_keeps_image(const struct box *box, const struct policy *policy)
{
    AUTO_MEMORY memory = {0};
    return recall(box, policy, &memory, NULL) == 0 && streq(memory.wanted, memory.last);
}

char *sandbox_last_image(const struct box *box)
{
    AUTO_MEMORY memory = {0};
    recall(box, &(struct policy){0}, &memory, NULL);
    return TAKE(memory.last) ?: xstrdup(IMAGE_NONE);
}

void sandbox_list_image_volumes(const struct box *box, struct strv *volumes)
{
    AUTO_MEMORY memory = {0};
    recall(box, &(struct policy){0}, &memory, NULL);
    const cJSON *id = NULL;
    cJSON_ArrayForEach(id, json_get(memory.root, "ids"))
        strv_printf(volumes, IMAGE_ID "%s", cJSON_GetStringValue(id) ?: "");
}

struct jail_image sandbox_describe_image(const struct image *image)
{
    if (!image)
        return (struct jail_image){0};
    return (struct jail_image){image->volume, &image->layers, json_get(image->record, "env"),
                               json_get_string(image->record, "passwd") ?: "",
                               json_get_string(image->record, "group") ?: ""};
}
