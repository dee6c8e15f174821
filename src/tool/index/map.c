/* repo_map and `cordon map`. */
#include "common/base/remark.h"
#include "common/base/text.h"
#include "tool/index/skeleton.h"
#include "tool/index/tools.h"

#include <math.h>

static void add_number(cJSON *object, const char *key, double value)
{
    json_add(object, key, cJSON_CreateNumber(round(value * 1e4) / 1e4));
}

static void add_files(cJSON *report, const struct index_ranking *ranking, bool explained)
{
    cJSON *files = json_add(report, "files", cJSON_CreateArray());
    FOR_EACH(at, ranking->files, ranking->count) {
        cJSON *file = json_add(files, NULL, cJSON_CreateObject());
        json_add_path(file, "path", at->file->name);
        add_number(file, "score", at->score);
        cJSON *signals = explained ? json_add(file, "signals", cJSON_CreateObject()) : NULL;
        for (size_t i = 0; signals && i < INDEX_SIGNAL_COUNT; i++)
            add_number(signals, index_weights[i].name, at->signals[i]);
    }
}

int index_map(const struct files_context *context, const struct buf *query, struct buf *out,
              struct error *err)
{
    const struct index_settings *settings = context->data;
    AUTO_INDEX index = {0};
    AUTO_RANKING ranking = {0};
    AUTO_BUF text = {0};
    index_build(context->root, settings, &index);
    if (index_rank(&index, settings, query, &ranking, err) < 0)
        return -1;
    if (settings->request->len)
        return 0;
    if (query->len > INDEX_QUERY_MAX)
        remark("only the first %d KiB of the query count", INDEX_QUERY_MAX >> 10);
    size_t tokens = index_skeleton(context, &ranking, settings->tokens, &text);
    if (settings->form == INDEX_MAP_TEXT) {
        text_add_printable(out, buf_str(&text), text.len);
        return 0;
    }
    AUTO_JSON *report = cJSON_CreateObject();
    add_files(report, &ranking, settings->form == INDEX_MAP_EXPLAINED);
    json_add_string(report, "map", buf_str(&text));
    json_add_int(report, "tokens", (int64_t)tokens);
    json_print(out, report);
    buf_add_char(out, '\n');
    return 0;
}

int index_fill_cache(const struct files_context *context, const struct buf *input, struct buf *out,
                     struct error *err)
{
    (void)input, (void)out, (void)err;
    AUTO_INDEX index = {0};
    index_build(context->root, context->data, &index);
    return 0;
}

static int repo_map(const struct files_context *context, const cJSON *args, struct buf *answer,
                    struct error *err)
{
    const char *text = json_get_string(args, "query");
    AUTO_BUF query = {0};
    buf_add_str(&query, text ? text : "");
    if (index_map(context, &query, answer, err) < 0)
        return -1;
    if (!answer->len)
        buf_add_str(answer, "There are no source files to show.\n");
    return 0;
}

const struct files_tool index_map_tool = {"repo_map", {{"query", FILES_STRING}}, repo_map};
