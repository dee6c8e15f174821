#include "host/image/store.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/kernel.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

int image_store_folder(char **out, struct error *err)
{
    const char *named = text_env("CORDON_IMAGE_DIR");
    AUTO_FREE char *base = named ? getcwd(NULL, 0) : NULL;
    if (!named && box_state_folder(false, &base, err) < 0)
        return -1;
    *out = path_absolute(base ?: "/", named ?: "images");
    struct stat st;
    if (!named || stat(*out, &st) < 0 || st.st_uid == geteuid())
        return 0;
    free(TAKE(*out));
    error_set(err, "cannot keep images in %s: it belongs to another user", named);
    return error_hint(err, "set CORDON_IMAGE_DIR to a folder of your own");
}

char *image_local_path(const char *reference, const char **selector)
{
    const char *text =
        text_after(reference, IMAGE_LAYOUT "/") ?: text_after(reference, IMAGE_ARCHIVE "/");
    *selector = NULL;
    if (!text)
        return NULL;
    text--;
    /* A path may hold colons too. */
    for (const char *colon = text; access(text, F_OK) < 0 && (colon = strchr(colon, ':'));
         colon++) {
        AUTO_FREE char *path = xstrndup(text, (size_t)(colon - text));
        if (access(path, F_OK) == 0) {
            *selector = colon + 1;
            return TAKE(path);
        }
    }
    return xstrdup(text);
}

char *image_local_stamp(const char *reference)
{
    const char *selector = NULL;
    AUTO_FREE char *path = image_local_path(reference, &selector);
    AUTO_FREE char *index = path ? path_join(path, "index.json") : NULL;
    struct stat st;
    if (!path || (stat(index, &st) < 0 && stat(path, &st) < 0))
        return xstrdup("");
    return xasprintf("%ju %jd %" PRId64, (uintmax_t)st.st_ino, (intmax_t)st.st_size,
                     clock_ns_of(st.st_ctim));
}

char *image_name_file(const char *store, const char *reference)
{
    return xasprintf("%s/" IMAGE_NAMES "/%016" PRIx64, store,
                     hash_bytes(reference, strlen(reference)));
}

static bool is_id(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == IMAGE_ID_DIGITS && !text[IMAGE_ID_DIGITS];
}

static char *complete_id(const char *store, const char *start)
{
    if (is_id(start))
        return xstrdup(start);
    AUTO_FREE char *folder = path_join(store, IMAGE_RECORDS);
    AUTO_STRV ids = {0};
    fs_list(AT_FDCWD, folder, &ids, NULL);
    for (size_t i = ids.len; i-- > 0;)
        if (!text_after(ids.items[i], start) || !is_id(ids.items[i]))
            strv_remove(&ids, i);
    return ids.len == 1 ? xstrdup(ids.items[0]) : NULL;
}

char *image_find_id(const char *store, const char *reference, const char *stamp)
{
    if (text_after(reference, IMAGE_ID))
        return complete_id(store, text_after(reference, IMAGE_ID));
    AUTO_FREE char *file = image_name_file(store, reference);
    AUTO_FREE char *escaped = text_escape_path(reference);
    AUTO_JSON *name = NULL;
    json_read_file(AT_FDCWD, file, IMAGE_RECORD_MAX, &name, NULL);
    const char *id = json_get_string(name, "id");
    bool holds = is_id(id) && json_is(name, "reference", escaped) &&
                 (!stamp || json_is(name, "stamp", stamp));
    return holds ? xstrdup(id) : NULL;
}

char *image_boot_id(void)
{
    return kernel_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id") ?: xstrdup("unknown");
}

void image_list_torn(const char *store, struct strv *marks)
{
    AUTO_FREE char *folder = path_join(store, IMAGE_UNFLUSHED);
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, folder, &names, NULL);
    AUTO_FREE char *boot = names.len ? image_boot_id() : NULL;
    for (size_t i = 0; i < names.len; i++)
        if (!text_after(names.items[i], boot))
            strv_add(marks, names.items[i]);
}

void image_free(struct image **pointer)
{
    AUTO_FREE struct image *image = TAKE(*pointer);
    if (!image)
        return;
    free(image->id);
    free(image->volume);
    strv_free(&image->layers);
    json_free(&image->record);
    fd_close(&image->hold);
}

static int read_record(const char *store, struct image *image, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" IMAGE_RECORDS "/%s", store, image->id);
    image->hold = open(path, O_RDONLY | O_CLOEXEC);
    /* Some cluster file systems have no locks. Reading by name sees a removal before the lock. */
    (void)!flock(image->hold, LOCK_SH);
    if (json_read_file(AT_FDCWD, path, IMAGE_RECORD_MAX, &image->record, err) < 0)
        return -1;
    image->volume = xasprintf(IMAGE_ID "%s", image->id);
    bool is_sound = json_get_int(image->record, "format", 0) == IMAGE_FORMAT;
    const cJSON *layer = NULL;
    cJSON_ArrayForEach(layer, json_get(image->record, "layers"))
        if ((is_sound = is_sound && is_id(cJSON_GetStringValue(layer))))
            strv_printf(&image->layers, "%s/" IMAGE_LAYERS "/%s/tree", store, layer->valuestring);
    return is_sound ? 0 : error_set(err, "%s is not an image that this cordon can read", path);
}

int image_open(const char *reference, struct image **out, struct error *err)
{
    AUTO_FREE char *store = NULL;
    if (image_store_folder(&store, err) < 0)
        return -1;
    AUTO_STRV torn = {0};
    AUTO_ERROR cause = {.code = ENOENT};
    AUTO_FREE char *stamp = image_local_stamp(reference);
    AUTO_IMAGE *image = xmalloc(sizeof(*image));
    /* A folder or an archive may be deleted once it has been pulled. */
    *image = (struct image){image_find_id(store, reference, *stamp ? stamp : NULL), .hold = -1};
    image_list_torn(store, &torn);
    if (!image->id || torn.len || read_record(store, image, &cause) < 0)
        return cause.code == ENOENT
                   ? error_code(err, ENOENT, "the store has no image %s", reference)
                   : error_move(err, &cause);
    *out = TAKE(image);
    return 0;
}

/* Its progress goes straight to stderr, and its error comes back on stdout: a line, and the hint.
 */
static int pull(const char *reference, uint64_t max_size, struct error *err)
{
    AUTO_FREE char *program = install_program("cordon-image");
    AUTO_STRV argv = {0};
    strv_add_all(&argv, (const char *[]){program, "image", "pull", "--for-jail", NULL});
    strv_printf(&argv, "--image-size=%" PRIu64, max_size);
    if (remark_is_quiet())
        strv_add(&argv, "--quiet");
    strv_add(&argv, reference);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot run %s", program);
    AUTO_FD report = ends[0];
    pid_t child = fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0)
            execv(program, argv.items);
        _exit(EXIT_CORDON_FAILED);
    }
    close(ends[1]);
    AUTO_BUF said = {0};
    fd_read_all(report, &said, IMAGE_RECORD_MAX);
    int status = child < 0 ? -1 : process_wait(child);
    if (status == 0)
        return 0;
    if (!said.len)
        return error_set(err, "cannot pull %s: %s ended with status %d", reference, program,
                         status);
    char *hint = said.data;
    error_set(err, "%s", strsep(&hint, "\n"));
    return hint ? error_hint(err, "%s", hint) : -1;
}

int image_obtain(const char *reference, const char *id, uint64_t max_size, struct image **out,
                 struct error *err)
{
    AUTO_FREE char *wanted = id ? xasprintf(IMAGE_ID "%s", id) : xstrdup(reference);
    AUTO_ERROR cause = {0};
    if (image_open(wanted, out, &cause) == 0)
        return 0;
    if (cause.code != ENOENT)
        return error_move(err, &cause);
    return pull(reference, max_size, err) < 0 ? -1 : image_open(wanted, out, err);
}
