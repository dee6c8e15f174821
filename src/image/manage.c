#include "image/manage.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/sweep.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

static int add_boxes_in(const char *root, cJSON *images, struct error *err)
{
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    AUTO_STRV names = {0};
    if (box_store_open(root, false, &store, err) < 0 || box_list(&store, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = xasprintf("boxes/%s/" BOX_IMAGE_FILE, names.items[i]);
        AUTO_BUF used = {0};
        fs_read_file(store.fd, path, IMAGE_RECORD_MAX, &used, NULL);
        /* An earlier image counts too, since the box keeps its changes to that. */
        for (cJSON *image = images->child; image; image = image->next) {
            if (!memmem(buf_str(&used), used.len, json_get_string(image, "id"), IMAGE_ID_DIGITS))
                continue;
            cJSON *box = json_add_object(cJSON_GetObjectItemCaseSensitive(image, "boxes"), NULL);
            json_add_path(box, "workspace", root);
            json_add_string(box, "box", names.items[i]);
        }
    }
    return 0;
}

static cJSON *find_image(const cJSON *images, const char *id)
{
    cJSON *image = images->child;
    while (image && !json_is(image, "id", id))
        image = image->next;
    return image;
}

static void add_names(const char *store, cJSON *images)
{
    AUTO_FREE char *folder = path_join(store, IMAGE_NAMES);
    AUTO_STRV files = {0};
    fs_list(AT_FDCWD, folder, &files, NULL);
    for (size_t i = 0; i < files.len; i++) {
        AUTO_FREE char *path = path_join(folder, files.items[i]);
        AUTO_JSON *name = NULL;
        json_read_file(AT_FDCWD, path, IMAGE_RECORD_MAX, &name, NULL);
        cJSON *image = find_image(images, json_get_string(name, "id") ?: "");
        if (image && json_get_string(name, "reference"))
            json_add_string(cJSON_GetObjectItemCaseSensitive(image, "names"), NULL,
                            json_get_string(name, "reference"));
    }
}

static void add_image(cJSON *images, const char *folder, const char *id)
{
    AUTO_FREE char *path = path_join(folder, id);
    AUTO_JSON *record = NULL;
    json_read_file(AT_FDCWD, path, IMAGE_RECORD_MAX, &record, NULL);
    cJSON *image = json_add_object(images, NULL);
    json_add_string(image, "id", id);
    json_add_array(image, "names");
    json_add_int(image, "bytes", json_get_int(record, "bytes", 0));
    json_add_int(image, "layers", cJSON_GetArraySize(json_get(record, "layers")));
    json_add_int(image, "time", json_get_int(record, "time", 0));
    json_add_array(image, "boxes");
}

int manage_list(cJSON **out, struct error *err)
{
    AUTO_FREE char *store = NULL;
    AUTO_STRV roots = {0};
    if (image_store_folder(&store, err) < 0 || box_store_list(&roots, err) < 0)
        return -1;
    AUTO_FREE char *folder = path_join(store, IMAGE_RECORDS);
    AUTO_STRV ids = {0};
    AUTO_ERROR cause = {0};
    if (fs_list(AT_FDCWD, folder, &ids, &cause) < 0 && cause.code != ENOENT)
        return error_move(err, &cause);
    AUTO_JSON *images = cJSON_CreateArray();
    for (size_t i = 0; i < ids.len; i++)
        if (strlen(ids.items[i]) == IMAGE_ID_DIGITS)
            add_image(images, folder, ids.items[i]);
    add_names(store, images);
    for (size_t i = 0; images->child && i < roots.len; i++)
        if (add_boxes_in(roots.items[i], images, &cause) < 0 && cause.code != ENOENT)
            return error_move(err, &cause);
    *out = TAKE(images);
    return 0;
}

static int remove_name(const struct writer *writer, const char *reference, struct error *err)
{
    AUTO_FREE char *file = image_name_file(writer->store, reference);
    return fs_remove_tree(AT_FDCWD, file, err);
}

static int refuse_used(const char *reference, const cJSON *box, struct error *err)
{
    AUTO_FREE char *root = text_unescape_path(json_get_string(box, "workspace"));
    AUTO_BUF word = {0};
    text_add_shell_word(&word, root);
    error_code(err, EBUSY, "%s stays: box '%s' of %s uses it", reference,
               json_get_string(box, "box"), root);
    if (access(root, F_OK) < 0 && errno == ENOENT)
        return error_hint(err, "that folder is gone; 'cordon gc --gone' deletes its boxes");
    return error_hint(err, "'cordon discard -C %s -b %s' deletes that box", word.data,
                      json_get_string(box, "box"));
}

int manage_remove(const struct writer *writer, const char *reference, struct error *err)
{
    AUTO_FREE char *id = image_find_id(writer->store, reference, NULL);
    AUTO_FREE char *path = xasprintf("%s/" IMAGE_RECORDS "/%s", writer->store, id ?: "-");
    /* Locked first, so that no box takes it up after the search. */
    AUTO_FD record = open(path, O_RDWR | O_CLOEXEC);
    bool is_running = flock(record, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    AUTO_JSON *images = NULL;
    if (manage_list(&images, err) < 0)
        return -1;
    const cJSON *image = id ? find_image(images, id) : NULL;
    if (!image) {
        error_code(err, ENOENT, "the store has no image %s", reference);
        return error_hint(err, "'cordon image list' shows what it has");
    }
    const cJSON *name = json_first(image, "names");
    if (name && name->next && !text_after(reference, IMAGE_ID))
        return remove_name(writer, reference, err);
    if (json_first(image, "boxes"))
        return refuse_used(reference, json_first(image, "boxes"), err);
    if (is_running)
        return error_code(err, EBUSY, "%s stays: a jail is running in it", reference);
    for (; name; name = name->next) {
        AUTO_FREE char *other = text_unescape_path(name->valuestring);
        if (remove_name(writer, other, err) < 0)
            return -1;
    }
    return fs_remove_tree(AT_FDCWD, path, err);
}
