#include "image/pull.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/digest/digest.h"
#include "image/source.h"
#include "image/unpacker.h"

#include <fcntl.h>

struct pull {
    struct writer *writer;
    uint64_t max_bytes, bytes;
    struct source source;
    struct strv diff_ids, env;
    struct strv chains; /* of the layers that are in the store, the oldest first */
    struct strv trees;  /* their folders, the newest first */
};

static void free_pull(struct pull *pull)
{
    source_free(&pull->source);
    strv_free(&pull->diff_ids);
    strv_free(&pull->env);
    strv_free(&pull->chains);
    strv_free(&pull->trees);
}

static char *hex_of(const char *bytes, size_t len)
{
    AUTO_FREE char *digest = digest_of(IMAGE_ID, bytes, len);
    return xstrdup(text_after(digest, IMAGE_ID));
}

/* What a layer does depends on those beneath it, so it is known by them all. */
static char *next_chain(const struct pull *pull)
{
    size_t index = pull->chains.len;
    const char *diff_id = pull->diff_ids.items[index];
    if (!index && text_after(diff_id, IMAGE_ID))
        return xstrdup(text_after(diff_id, IMAGE_ID));
    AUTO_FREE char *text = index
                               ? xasprintf(IMAGE_ID "%s %s", pull->chains.items[index - 1], diff_id)
                               : xstrdup(diff_id);
    return hex_of(text, strlen(text));
}

static int make_layer(struct pull *pull, const char *chain, const char *label, struct error *err)
{
    size_t index = pull->chains.len;
    const struct source_layer *layer = &pull->source.layers[index];
    AUTO_FREE char *download = path_join(pull->writer->local, "blob");
    AUTO_FREE char *folder = path_join(pull->writer->local, chain);
    AUTO_FREE char *size = units_format_size(layer->size);
    AUTO_FREE char *blob = NULL;
    if (pull->source.registry)
        remark("%s: downloading %s", label, size);
    if (source_get_layer(&pull->source, index, label, download, &blob, err) < 0)
        return -1;
    remark("%s: unpacking", label);
    const struct unpacker_job job = {
        .folder = folder,
        .lower = &pull->trees,
        .blob = blob,
        .blob_digest = pull->source.registry ? "" : layer->digest,
        .tar_digest = pull->diff_ids.items[index],
        .max_bytes = pull->max_bytes - pull->bytes,
    };
    uint64_t bytes = 0;
    if (writer_begin_layer(pull->writer, chain, err) < 0 || unpacker_apply(&job, &bytes, err) < 0)
        return -1;
    return writer_add_layer(pull->writer, chain, folder, bytes, err);
}

static int add_layer(struct pull *pull, struct error *err)
{
    AUTO_FREE char *chain = next_chain(pull);
    AUTO_FREE char *label = xasprintf("layer %zu of %zu", pull->chains.len + 1, pull->diff_ids.len);
    const char *store = pull->writer->store;
    AUTO_FD lock = writer_lock_layer(pull->writer, chain, err);
    if (lock < 0)
        return -1;
    if (writer_layer_size(store, chain) >= 0)
        remark("%s: already stored", label);
    else if (make_layer(pull, chain, label, err) < 0)
        return error_wrap(err, "%s", label);
    if ((pull->bytes += (uint64_t)writer_layer_size(store, chain)) > pull->max_bytes)
        return error_code(err, EFBIG, "it is too large");
    strv_add(&pull->chains, chain);
    strv_free(&pull->trees);
    for (size_t i = pull->chains.len; i-- > 0;)
        strv_printf(&pull->trees, "%s/" IMAGE_LAYERS "/%s/" UNPACKER_TREE, store,
                    pull->chains.items[i]);
    return 0;
}

static int read_config(struct pull *pull, struct error *err)
{
    const struct source *source = &pull->source;
    AUTO_JSON *config = NULL;
    if (json_parse(buf_str(&source->config), source->config.len, JSON_LOSSY, &config, err) < 0)
        return error_wrap(err, "its configuration is not JSON");
    if (manifest_read_config(config, &pull->diff_ids, &pull->env, err) < 0)
        return -1;
    if (pull->diff_ids.len != source->layer_count)
        return error_set(err,
                         "it is damaged: its manifest has %zu layers, and its configuration %zu",
                         source->layer_count, pull->diff_ids.len);
    uint64_t packed = 0;
    FOR_EACH(layer, source->layers, source->layer_count)
        packed += layer->size;
    return packed > pull->max_bytes ? error_code(err, EFBIG, "it is too large") : 0;
}

static int write_record(const struct pull *pull, const char *path, struct error *err)
{
    AUTO_FREE char *folder = path_join(pull->writer->local, "description");
    AUTO_JSON *facts = NULL;
    if (unpacker_describe(folder, &pull->trees, &facts, err) < 0)
        return -1;
    AUTO_JSON *record = cJSON_CreateObject();
    json_add_int(record, "format", IMAGE_FORMAT);
    json_add_int(record, "time", clock_wall_ns() / 1000000000);
    json_add_int(record, "bytes", (int64_t)pull->bytes);
    cJSON *layers = json_add_array(record, "layers"), *env = json_add_array(record, "env");
    for (size_t i = pull->chains.len; i-- > 0;)
        json_add_string(layers, NULL, pull->chains.items[i]);
    for (size_t i = 0; i < pull->env.len; i++)
        json_add_string(env, NULL, pull->env.items[i]);
    json_add_string(record, "passwd", json_get_string(facts, "passwd") ?: "");
    json_add_string(record, "group", json_get_string(facts, "group") ?: "");
    json_add_string(record, "missing_shell", json_get_string(facts, "missing_shell"));
    return writer_put_json(path, record, err);
}

static int store_image(struct pull *pull, const char *reference, char **id, struct error *err)
{
    if (source_open(reference, pull->writer->local, pull->max_bytes, &pull->source, err) < 0 ||
        read_config(pull, err) < 0)
        return -1;
    *id = hex_of(buf_str(&pull->source.config), pull->source.config.len);
    while (pull->chains.len < pull->diff_ids.len)
        if (add_layer(pull, err) < 0)
            return -1;
    /* Jails hold the file that is there. */
    AUTO_FREE char *path = xasprintf("%s/" IMAGE_RECORDS "/%s", pull->writer->store, *id);
    AUTO_FD lock = writer_lock_layer(pull->writer, *id, err);
    return lock < 0 ? -1 : access(path, F_OK) == 0 ? 0 : write_record(pull, path, err);
}

int pull_image(struct writer *writer, const char *reference, uint64_t max_bytes, char **id,
               struct error *err)
{
    CLEANUP(free_pull) struct pull pull = {writer, max_bytes ?: INT64_MAX};
    AUTO_FREE char *stamp = image_local_stamp(reference);
    if (text_after(reference, IMAGE_ID)) {
        error_set(err, "the store has no image with the id %s", reference);
        return error_hint(err, "'cordon image list' shows the ids");
    }
    remark("pulling %s", reference);
    if (store_image(&pull, reference, id, err) < 0) {
        AUTO_FREE char *limit = units_format_size(max_bytes);
        if (err->code == EFBIG && text_ends_with(err->message, "it is too large")) {
            error_set(err, "it is larger than the limit of %s", limit);
            error_hint(err, "raise the limit with --image-size SIZE");
        }
        if (pull.chains.len)
            remark(
                "the finished layers are kept for the next try; 'cordon image prune' frees them");
        return error_wrap(err, "cannot pull %s", reference);
    }
    AUTO_FREE char *file = image_name_file(writer->store, reference);
    AUTO_JSON *name = cJSON_CreateObject();
    json_add_path(name, "reference", reference);
    json_add_string(name, "id", *id);
    json_add_string(name, "stamp", stamp);
    return writer_put_json(file, name, err);
}
