#include "agent/guided/code.h"

#include "agent/guided/edit.h"
#include "common/base/data.h"
#include "common/base/path.h"
#include "common/base/text.h"

enum { MAX_FILE = 2 << 20, MAX_ANSWER = 8 << 20 };

int code_open(struct code *code, const struct runner *runner, struct error *err)
{
    *code = (struct code){.runner = runner};
    return data_load("data/guided.json", &code->languages, err);
}

void code_free(struct code *code)
{
    for (size_t i = 0; i < code->count; i++) {
        free(code->functions[i]->name);
        free(code->functions[i]->parent);
        free(code->functions[i]->statements);
        free(code->functions[i]);
    }
    for (size_t i = 0; i < code->files.cap; i++) {
        struct code_file *file = code->files.slots[i].value;
        if (!file)
            continue;
        free(file->path);
        free(file->language);
        buf_free(&file->bytes);
        strv_free(&file->lines);
        free(file);
    }
    free(code->functions);
    table_free(&code->files);
    table_free(&code->known);
    json_free(&code->languages);
}

struct code_file *code_file(struct code *code, const char *path)
{
    struct code_file *file = table_get(&code->files, path);
    if (file)
        return file;
    file = xmalloc(sizeof(*file));
    *file = (struct code_file){.path = xstrdup(path), .comment = "//"};
    table_put(&code->files, path, file);
    return file;
}

static void set_language(const struct code *code, struct code_file *file, const char *language)
{
    file->language = xstrdup(language);
    const cJSON *entry;
    cJSON_ArrayForEach(entry, json_get(code->languages, "languages"))
        if (edit_find_word(entry->string, language))
            file->syntax = entry;
    file->comment = json_get_string(file->syntax, "comment") ?: file->comment;
}

static void take_statements(struct code_function *function, const cJSON *lines)
{
    size_t least = function->first;
    const cJSON *line;
    cJSON_ArrayForEach(line, lines) {
        if (line->valueint <= 0 || (size_t)line->valueint <= least ||
            (size_t)line->valueint > function->end)
            continue;
        least = line->valueint;
        *PUSH(function->statements, function->statement_count) = least - 1;
    }
}

static void take_function(struct code *code, const cJSON *item)
{
    const char *path = json_get_string(item, "path"), *name = json_get_string(item, "name");
    int64_t line = json_get_int(item, "line", 0), last = json_get_int(item, "last_line", 0);
    if (!path || !name || line < 1 || last < line)
        return;
    AUTO_FREE char *key = xasprintf("%s:%lld", path, (long long)line);
    struct code_function *function = table_get(&code->known, key);
    if (!function) {
        function = xmalloc(sizeof(*function));
        *function =
            (struct code_function){code_file(code, path), xstrdup(name),
                                   xstrdup(json_get_string(item, "parent") ?: ""), line - 1, last};
        table_put(&code->known, key, function);
        *PUSH(code->functions, code->count) = function;
    }
    if (!function->file->language)
        set_language(code, function->file, json_get_string(item, "language") ?: "");
    function->rank = json_get_int(item, "rank", function->rank);
    if (!function->statement_count)
        take_statements(function, json_get(item, "statements"));
}

static void add_list(cJSON *object, const char *key, const struct strv *list)
{
    cJSON *array = json_add(object, key, cJSON_CreateArray());
    for (size_t i = 0; list && i < list->len; i++)
        json_add_string(array, NULL, list->items[i]);
}

int code_find(struct code *code, const struct code_query *query, struct error *err)
{
    AUTO_JSON *arguments = cJSON_CreateObject();
    add_list(arguments, "paths", query->paths);
    add_list(arguments, "names", query->names);
    if (query->text)
        json_add_string(arguments, "query", query->text);
    json_add_bool(arguments, "statements", query->statements);
    struct runner roomy = *code->runner;
    roomy.answer_bytes = MAX_ANSWER;
    AUTO_BUF answer = {0};
    AUTO_JSON *found = NULL;
    int status = runner_tool(&roomy, "functions", arguments, &answer, err);
    if (status > 0)
        return error_set(err, "cannot list the project's functions: %s", buf_str(&answer));
    if (status < 0 || json_parse(buf_str(&answer), answer.len, 0, &found, err) < 0)
        return -1;
    const cJSON *item;
    cJSON_ArrayForEach(item, found)
        take_function(code, item);
    return 0;
}

int code_read(const struct code *code, struct code_file *file, struct error *err)
{
    if (file->read)
        return 0;
    file->read = true;
    AUTO_FREE char *path = path_join(code->runner->workspace->root, file->path);
    struct runner_script cat = {.text = "[ -f \"$1\" ] && exec cat \"$1\"",
                                .arguments = (const char *[]){path, NULL},
                                .output = &file->bytes,
                                .max = MAX_FILE};
    int status = runner_script(code->runner, &cat, err);
    const char *text = buf_str(&file->bytes);
    if (status != 0 || file->bytes.len == MAX_FILE || strlen(text) != file->bytes.len)
        return status < 0 ? -1 : 0;
    for (const char *end; *text; text = end + (*end == '\n')) {
        end = strchrnul(text, '\n');
        strv_add_owned(&file->lines, xstrndup(text, end - text - (end > text && end[-1] == '\r')));
    }
    return 0;
}

size_t code_signature(const struct code_function *function)
{
    for (size_t i = function->first; i < function->end; i++) {
        const char *line = function->file->lines.items[i];
        if (line[edit_indent(line)] != '@' && edit_find_word(line, function->name))
            return i;
    }
    return function->first;
}

void code_add_lines(const struct code_file *file, size_t first, size_t end, struct buf *out)
{
    for (size_t i = first; i < end && i < file->lines.len; i++)
        buf_printf(out, "%s\n", file->lines.items[i]);
}

static const char *skip_lines(const char *text, size_t count)
{
    for (; count && *text; count--) {
        text = strchrnul(text, '\n');
        text += *text == '\n';
    }
    return text;
}

void code_add_spliced(const struct code_file *file, size_t first, size_t end,
                      const struct strv *lines, struct buf *out)
{
    const char *text = buf_str(&file->bytes), *from = skip_lines(text, first);
    const char *newline = strchr(from, '\n') ?: strchr(text, '\n');
    bool crlf = newline && newline > text && newline[-1] == '\r';
    buf_add(out, text, from - text);
    if (!*from && from > text && from[-1] != '\n')
        buf_add_str(out, crlf ? "\r\n" : "\n");
    for (size_t i = 0; i < lines->len; i++)
        buf_printf(out, "%s%s\n", lines->items[i], crlf ? "\r" : "");
    buf_add_str(out, skip_lines(from, end - first));
}

int code_write(const struct runner *runner, const char *path, const struct buf *bytes,
               struct error *err)
{
    AUTO_FREE char *absolute = path_join(runner->workspace->root, path);
    struct runner_script cat = {"exec cat >\"$1\"", (const char *[]){absolute, NULL}, bytes};
    int status = runner_script(runner, &cat, err);
    return status > 0 ? error_set(err, "cannot write %s in the box", path) : status;
}
