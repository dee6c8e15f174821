#include "image/source.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/digest/digest.h"
#include "host/image/store.h"
#include "image/fetch/registry.h"
#include "image/progress.h"
#include "image/unpacker.h"

#include <fcntl.h>

enum { INDEX_DEPTH_MAX = 4 };

#define SAVED_MANIFEST "manifest.json"
#define LAYOUT_INDEX "index.json"

static char *find_file(const struct source *source, const char *name, struct error *err)
{
    AUTO_FREE char *path = path_join(source->folder, name);
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat st;
    if (!real || stat(real, &st) < 0)
        error_sys(err, "cannot read its file %.200s", name);
    else if (source->is_extracted && !path_below(real, source->folder))
        error_set(err, "its entry '%.200s' leads outside the archive", name);
    else if (!S_ISREG(st.st_mode))
        error_set(err, "its entry '%.200s' is no regular file", name);
    else
        return TAKE(real);
    return NULL;
}

static char *blob_name(const char *digest)
{
    char *name = xasprintf("blobs/%s", digest);
    *strchr(name, ':') = '/';
    return name;
}

/* `expected` may be NULL. */
static int read_file(const struct source *source, const char *name, const char *expected,
                     struct buf *out, struct error *err)
{
    AUTO_FREE char *file = find_file(source, name, err);
    if (!file || fs_read_file(AT_FDCWD, file, MANIFEST_MAX_BYTES, out, err) < 0)
        return -1;
    AUTO_DIGEST digest = digest_begin(expected ?: "");
    digest_add(&digest, buf_str(out), out->len);
    return expected && digest_check(&digest, expected, err) < 0 ? error_wrap(err, "%s", name) : 0;
}

static int parse(const struct buf *text, cJSON **out, struct error *err)
{
    json_free(out);
    return json_parse(buf_str(text), text->len, 0, out, err) < 0
               ? error_wrap(err, "its manifest is not JSON")
               : 0;
}

/* `version` may lie in the document that `out` holds until then. */
static int read_manifest(const struct source *source, const char *version, cJSON **out,
                         struct error *err)
{
    AUTO_BUF text = {0};
    AUTO_FREE char *name = source->registry ? NULL : blob_name(version);
    return (name ? read_file(source, name, version, &text, err)
                 : registry_get_manifest(source->registry, version, &text, err))
               ?: parse(&text, out, err);
}

static int take_config(void *context, const char *bytes, size_t len, struct error *err)
{
    (void)err;
    buf_add(context, bytes, len);
    return 0;
}

static int read_config(struct source *source, const struct descriptor *config, struct error *err)
{
    AUTO_FREE char *name = blob_name(config->digest);
    if (config->size > MANIFEST_MAX_BYTES)
        return error_set(err, "its configuration is past the limit of %d MiB",
                         MANIFEST_MAX_BYTES >> 20);
    if (!source->registry)
        return read_file(source, name, config->digest, &source->config, err);
    const struct registry_sink sink = {take_config, &source->config};
    return registry_get_blob(source->registry, config, &sink, err) < 0
               ? error_wrap(err, "its configuration")
               : 0;
}

/* Goes from an index or a manifest to the image for this machine. */
static int read_image(struct source *source, cJSON **document, struct error *err)
{
    struct descriptor next;
    for (int depth = 0; depth < INDEX_DEPTH_MAX && json_get(*document, "manifests"); depth++)
        if (manifest_choose_platform(*document, &next, err) < 0 ||
            read_manifest(source, next.digest, document, err) < 0)
            return -1;
    if (json_get_int(*document, "schemaVersion", 0) != 2 || !json_get(*document, "config")) {
        error_set(err, "it has no image manifest of schema version 2");
        return error_hint(err, "an older one can be converted with 'skopeo copy'");
    }
    for (const cJSON *layer = json_first(*document, "layers"); layer; layer = layer->next) {
        if (manifest_read_descriptor(layer, &next, err) < 0)
            return -1;
        *PUSH(source->layers, source->layer_count) =
            (struct source_layer){xstrdup(next.digest), next.size, blob_name(next.digest)};
    }
    return manifest_read_descriptor(json_get(*document, "config"), &next, err)
               ?: read_config(source, &next, err);
}

static bool has_name(const cJSON *saved, const char *name, struct strv *all)
{
    AUTO_FREE char *wanted = NULL;
    bool found = false;
    policy_spell_image(name ?: "", "/", &wanted, NULL);
    for (const cJSON *tag = json_first(saved, "RepoTags"); tag; tag = tag->next) {
        AUTO_FREE char *spelled = NULL;
        if (!cJSON_IsString(tag) || policy_spell_image(tag->valuestring, "/", &spelled, NULL) < 0)
            continue;
        strv_add(all, tag->valuestring);
        found = found || (wanted && streq(spelled, wanted));
    }
    return found;
}

static const cJSON *choose_saved(const cJSON *list, const char *name, struct error *err)
{
    AUTO_STRV names = {0};
    for (const cJSON *saved = cJSON_IsArray(list) ? list->child : NULL; saved; saved = saved->next)
        if (has_name(saved, name, &names) || (!name && !list->child->next))
            return saved;
    AUTO_FREE char *all = strv_join(&names, ", ");
    if (name)
        error_set(err, "it has no image named %s", name);
    else
        error_set(err, "it holds %d images", cJSON_GetArraySize(list));
    error_hint(err, "write docker-archive:FILE:NAME; the names are: %.1000s", all);
    return NULL;
}

static int read_saved(struct source *source, const cJSON *list, const char *name, struct error *err)
{
    const cJSON *saved = choose_saved(list, name, err);
    if (!saved)
        return -1;
    for (const cJSON *layer = json_first(saved, "Layers"); layer; layer = layer->next)
        *PUSH(source->layers, source->layer_count) =
            (struct source_layer){xstrdup(""), 0, xstrdup(cJSON_GetStringValue(layer) ?: "")};
    /* The file is named for its digest, which vouches for the layers in turn. */
    const char *config = json_get_string(saved, "Config") ?: "";
    const char *hex = text_after(path_name(config), IMAGE_ID) ?: path_name(config);
    AUTO_FREE char *digest = xasprintf(IMAGE_ID "%.*s", (int)strcspn(hex, "."), hex);
    return read_file(source, config, policy_is_digest(digest) ? digest : NULL, &source->config,
                     err);
}

static bool has_file(const struct source *source, const char *name)
{
    AUTO_FREE char *path = path_join(source->folder, name);
    return access(path, F_OK) == 0;
}

static int read_folder(struct source *source, const char *selector, struct error *err)
{
    /* Newer versions of Docker write both, and their index may list what they did not save. */
    bool is_saved = has_file(source, SAVED_MANIFEST);
    if (!is_saved && !has_file(source, LAYOUT_INDEX)) {
        error_set(err, "it has neither " LAYOUT_INDEX " nor " SAVED_MANIFEST);
        return error_hint(err, "name an OCI layout, or what 'docker save' wrote");
    }
    AUTO_BUF text = {0};
    AUTO_JSON *document = NULL;
    if (read_file(source, is_saved ? SAVED_MANIFEST : LAYOUT_INDEX, NULL, &text, err) < 0 ||
        parse(&text, &document, err) < 0)
        return -1;
    if (is_saved)
        return read_saved(source, document, selector, err);
    return manifest_keep_tag(document, selector, err) ?: read_image(source, &document, err);
}

static int open_local(struct source *source, const char *path, const char *scratch,
                      uint64_t max_bytes, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat st;
    if (!real || stat(real, &st) < 0)
        return error_code(err, errno, "%s", strerror(errno));
    if (S_ISDIR(st.st_mode)) {
        source->folder = TAKE(real);
        return 0;
    }
    if (!S_ISREG(st.st_mode))
        return error_set(err, "it is neither a folder nor a regular file");
    AUTO_FREE char *folder = path_join(scratch, "archive");
    uint64_t bytes = 0;
    source->folder = path_join(folder, UNPACKER_TREE);
    source->is_extracted = true;
    return unpacker_apply(
        &(struct unpacker_job){folder, &(struct strv){0}, real, "", "", max_bytes}, &bytes, err);
}

int source_open(const char *reference, const char *scratch, uint64_t max_bytes, struct source *out,
                struct error *err)
{
    const char *selector = NULL;
    AUTO_FREE char *path = image_local_path(reference, &selector);
    if (path)
        return open_local(out, path, scratch, max_bytes, err) ?: read_folder(out, selector, err);
    const char *version = strchr(reference, '@') ?: strrchr(reference, ':');
    AUTO_FREE char *name = xstrndup(reference, (size_t)(version - reference));
    AUTO_JSON *document = NULL;
    if (registry_open(name, &out->registry, err) < 0 ||
        read_manifest(out, version + 1, &document, err) < 0)
        return -1;
    return read_image(out, &document, err);
}

struct download {
    int fd;
    struct progress progress;
};

static int take_layer(void *context, const char *bytes, size_t len, struct error *err)
{
    struct download *download = context;
    progress_add(&download->progress, len);
    return fd_write_all(download->fd, bytes, len) < 0 ? error_sys(err, "cannot store it") : 0;
}

int source_get_layer(const struct source *source, size_t index, const char *label,
                     const char *download, char **file, struct error *err)
{
    const struct source_layer *layer = &source->layers[index];
    *file = source->registry ? xstrdup(download) : find_file(source, layer->file, err);
    if (!source->registry)
        return *file ? 0 : -1;
    AUTO_FD fd = open(download, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "cannot write %s", download);
    struct download state = {fd, {label, layer->size}};
    int result =
        registry_get_blob(source->registry, &(struct descriptor){layer->digest, layer->size},
                          &(struct registry_sink){take_layer, &state}, err);
    progress_end(&state.progress);
    return result;
}

void source_free(struct source *source)
{
    FOR_EACH(layer, source->layers, source->layer_count) {
        free(layer->digest);
        free(layer->file);
    }
    free(source->layers);
    buf_free(&source->config);
    registry_close(source->registry);
    free(source->folder);
}
