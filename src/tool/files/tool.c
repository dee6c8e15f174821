#include "tool/files/tool.h"

#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"
#include "common/wire/tool.h"
#include "tool/files/names.h"

static const char *const type_names[] = {
    [FILES_STRING] = "a string",
    [FILES_NUMBER] = "a whole number",
    [FILES_BOOLEAN] = "true or false",
};

static int hint_parameters(const struct files_tool *tool, struct error *err)
{
    AUTO_STRV parts = {0};
    for (const struct files_parameter *at = tool->parameters; at->name; at++)
        strv_printf(&parts, "%s (%s%s)", at->name, at->required ? "" : "optional, ",
                    type_names[at->type]);
    AUTO_FREE char *list = strv_join(&parts, ", ");
    return error_hint(err, "%s takes %s", tool->name, list);
}

static bool has_type(const cJSON *given, const struct files_parameter *parameter)
{
    if (parameter->type == FILES_NUMBER)
        return json_get_int(given, parameter->name, INT64_MIN) != INT64_MIN;
    const cJSON *value = json_get(given, parameter->name);
    return parameter->type == FILES_STRING ? cJSON_IsString(value) : cJSON_IsBool(value);
}

static int check_arguments(const struct files_tool *tool, const cJSON *given, struct error *err)
{
    if (!cJSON_IsObject(given))
        return error_set(err, "the arguments must be a JSON object");
    const cJSON *member;
    cJSON_ArrayForEach(member, given) {
        const struct files_parameter *at = tool->parameters;
        while (at->name && !streq(at->name, member->string))
            at++;
        if (!at->name)
            return error_set(err, "there is no argument \"%.60s\"", member->string);
    }
    for (const struct files_parameter *at = tool->parameters; at->name; at++) {
        member = json_get(given, at->name);
        if (!member || cJSON_IsNull(member)) {
            if (at->required)
                return error_set(err, "the argument \"%s\" is missing", at->name);
        } else if (!has_type(given, at)) {
            return error_set(err, "\"%s\" must be %s", at->name, type_names[at->type]);
        }
    }
    return 0;
}

/* Raw newlines in a string are forgiven. Bytes that would be replaced are not, since the
 * replacement would end up in a file. */
static int parse_arguments(const struct buf *text, cJSON **out, struct error *err)
{
    if (strspn(buf_str(text), " \t\r\n") == text->len)
        return json_parse("{}", 2, 0, out, err);
    AUTO_ERROR strict = {0};
    if (json_parse(text->data, text->len, 0, out, &strict) == 0)
        return 0;
    if (json_parse(text->data, text->len, JSON_LOSSY, out, err) < 0)
        return error_wrap(err, "the arguments are not JSON");
    AUTO_BUF printed = {0};
    json_print(&printed, *out);
    if (strstr(printed.data, "\xef\xbf\xbd"))
        return error_set(err, "the arguments hold a NUL or broken Unicode; "
                              "write such bytes with a command such as printf");
    return 0;
}

static int run(const struct files_tool *tool, const struct files_context *context,
               const struct buf *arguments, struct buf *notes, struct buf *text, struct error *err)
{
    AUTO_JSON *args = NULL;
    const char *start = buf_str(arguments) + strspn(buf_str(arguments), " \t\r\n");
    /* As a command, apply_patch reads the patch itself. */
    if (streq(tool->name, "apply_patch") && *start && *start != '{') {
        args = cJSON_CreateObject();
        json_add(args, "patch", cJSON_CreateString(start));
    } else if (parse_arguments(arguments, &args, err) < 0 || check_arguments(tool, args, err) < 0) {
        return hint_parameters(tool, err);
    }
    AUTO_FREE char *path = NULL;
    if (json_get_string(args, "path")) {
        AUTO_FREE char *given = tool_workspace_path(context->root, json_get_string(args, "path"));
        if (files_true_name(context, given, &path, notes, err) < 0)
            return -1;
        json_set(args, "path", cJSON_CreateString(path));
    }
    struct files_context rest = *context;
    rest.max_bytes -= notes->len < rest.max_bytes / 4 ? notes->len : 0;
    return tool->run(&rest, args, text, err);
}

static void clamp(struct buf *answer, size_t max)
{
    static const char mark[] = "\n[cut short]\n";
    if (answer->len <= max)
        return;
    size_t room = max - strlen(mark);
    const char *newline = memrchr(answer->data + room / 2, '\n', room - room / 2);
    buf_truncate(answer, newline ? (size_t)(newline - answer->data)
                                 : text_utf8_cut(answer->data, answer->len, room));
    buf_add_str(answer, mark);
}

int files_call(const struct files_tool *tool, const struct files_context *context,
               const struct buf *arguments, struct buf *answer)
{
    AUTO_ERROR err = {0};
    AUTO_BUF details = {0};
    AUTO_BUF text = {0};
    int result = run(tool, context, arguments, &text, &details, &err);
    if (result < 0)
        buf_printf(&text, "error: %s\n", err.message);
    if (result < 0 && err.hint)
        buf_printf(&text, "hint: %s\n", err.hint);
    buf_add(&text, buf_str(&details), details.len);
    text_add_printable(answer, text.data, text.len);
    clamp(answer, context->max_bytes);
    return result;
}

void files_add_clipped(struct buf *out, const char *text, size_t len, size_t max)
{
    size_t start = out->len, kept = text_utf8_cut(text, len, max);
    text_add_printable(out, text, kept);
    if (out->len - start > max) {
        /* An escaped byte takes four. */
        buf_truncate(out, start);
        kept = text_utf8_cut(text, len, max / 4);
        text_add_printable(out, text, kept);
    }
    if (kept < len)
        buf_printf(out, " [%zu more bytes]", len - kept);
}

bool files_keep_if_fits(const struct files_context *context, struct buf *answer, size_t mark)
{
    if (answer->len + FILES_FOOTER_ROOM <= context->max_bytes)
        return true;
    buf_truncate(answer, mark);
    return false;
}

char *files_shown_path(const struct files_context *context, const char *absolute)
{
    if (!path_below(absolute, context->root) || !path_below(context->cwd, context->root))
        return text_printable_name(absolute);
    AUTO_BUF out = {0};
    AUTO_FREE char *folder = xstrdup(context->cwd);
    while (!path_below(absolute, folder)) {
        char *parent = path_parent(folder);
        free(folder);
        folder = parent;
        buf_add_str(&out, "../");
    }
    buf_add_str(&out, path_below(absolute, folder));
    return text_printable_name(out.len ? out.data : ".");
}
