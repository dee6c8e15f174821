#include "agent/acp/content.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/netrules/url.h"

/* A link to a file is followed in the jail, so that what is hidden there stays hidden. */
static void read_link(const char *uri, struct buf *text, cJSON *files)
{
    const char *path = text_after(uri, "file://localhost") ?: text_after(uri, "file://");
    AUTO_FREE char *decoded = path ? url_decode(path, strcspn(path, "#?")) : NULL;
    buf_add_str(text, decoded ?: uri);
    if (!decoded)
        return;
    buf_add_str(text, strchr(path, '#') ?: "");
    json_add_string(files, NULL, decoded);
}

int content_read_prompt(const cJSON *blocks, cJSON **out, struct error *err)
{
    AUTO_JSON *request = cJSON_CreateObject();
    cJSON *files = json_add_array(request, "files"),
          *pictures = json_add_array(request, "pictures");
    AUTO_BUF text = {0};
    if (!cJSON_IsArray(blocks))
        return error_set(err, "\"prompt\" must be a list of content blocks");
    for (const cJSON *block = blocks->child; block; block = block->next) {
        if (text.len && !strchr(" \n", text.data[text.len - 1]))
            buf_add_char(&text, ' ');
        if (json_is(block, "type", "text") && json_get_string(block, "text")) {
            buf_add_str(&text, json_get_string(block, "text"));
        } else if (json_is(block, "type", "resource_link") && json_get_string(block, "uri")) {
            read_link(json_get_string(block, "uri"), &text, files);
        } else if (json_is(block, "type", "image") && json_get_string(block, "data")) {
            json_add_string(json_add_object(pictures, NULL), "data",
                            json_get_string(block, "data"));
            buf_add_str(&text, "[picture]");
        } else {
            return error_set(err,
                             "a prompt takes blocks of the types text, resource_link and image");
        }
    }
    if (strspn(buf_str(&text), " \t\r\n") == text.len)
        return error_set(err, "the prompt is empty");
    json_add_string(request, "text", text.data);
    *out = TAKE(request);
    return 0;
}

int content_read_servers(const cJSON *list, cJSON **out, struct error *err)
{
    AUTO_JSON *servers = cJSON_CreateObject();
    if (list && !cJSON_IsArray(list))
        return error_set(err, "\"mcpServers\" must be a list");
    for (const cJSON *given = list ? list->child : NULL; given; given = given->next) {
        const char *name = json_get_string(given, "name");
        if (!name || !json_get_string(given, "command"))
            return error_set(err, "an MCP server needs a name and a command; only stdio is served");
        cJSON *server = json_set(servers, name, cJSON_CreateObject());
        cJSON *args = json_add_array(server, "args"), *env = json_add_object(server, "env");
        json_add_string(server, "command", json_get_string(given, "command"));
        for (const cJSON *word = json_first(given, "args"); word; word = word->next) {
            if (!cJSON_IsString(word))
                return error_set(err, "the args of the MCP server %s must be strings", name);
            json_add_copy(args, NULL, word);
        }
        for (const cJSON *pair = json_first(given, "env"); pair; pair = pair->next) {
            const char *key = json_get_string(pair, "name"),
                       *value = json_get_string(pair, "value");
            if (!key || !value)
                return error_set(err, "the env of the MCP server %s needs names and values", name);
            json_set(env, key, cJSON_CreateString(value));
        }
    }
    *out = TAKE(servers);
    return 0;
}

cJSON *content_new_text(const char *text)
{
    cJSON *block = cJSON_CreateObject();
    json_add_string(block, "type", "text");
    json_add_string(block, "text", text);
    return block;
}

char *content_fence(const char *text)
{
    size_t longest = 2;
    for (const char *at = text; (at = strchr(at, '`')); at += strspn(at, "`"))
        longest = strspn(at, "`") > longest ? strspn(at, "`") : longest;
    AUTO_FREE char *fence = memset(xcalloc(longest + 2, 1), '`', longest + 1);
    return xasprintf("%s\n%s%s%s", fence, text, text_ends_with(text, "\n") ? "" : "\n", fence);
}

void content_add_text(cJSON *content, const char *text)
{
    cJSON *item = json_add_object(content, NULL);
    json_add_string(item, "type", "content");
    json_add(item, "content", content_new_text(text));
}

/* What follows "--- " or "+++ ", without git's quotes and prefix; NULL for /dev/null. */
static char *read_name(const char *text)
{
    static const char letters[] = "abtnvfr";
    AUTO_BUF name = {0};
    bool quoted = *text == '"';
    for (text += quoted; *text && *text != (quoted ? '"' : '\t'); text++) {
        if (!quoted || *text != '\\' || !text[1]) {
            buf_add_char(&name, *text);
        } else if (strspn(++text, "01234567") >= 3) {
            buf_add_char(&name, (char)((text[0] & 7) << 6 | (text[1] & 7) << 3 | (text[2] & 7)));
            text += 2;
        } else {
            const char *letter = strchr(letters, *text);
            buf_add_char(&name, letter ? (char)('\a' + (letter - letters)) : *text);
        }
    }
    return name.len > 2 && name.data[1] == '/' ? xstrdup(name.data + 2) : NULL;
}

struct reading {
    cJSON *content;
    const char *root;
    char *names[2]; /* the old side's, and the new one's */
    struct buf sides[2];
    bool in_hunk;
    char last;         /* the mark of the hunk's last line */
    char *header;      /* the file's first line, until it is shown */
    struct buf others; /* what no diff can hold */
};

static void end_hunk(struct reading *reading)
{
    const char *name = reading->names[1] ?: reading->names[0];
    if (reading->in_hunk && name) {
        AUTO_FREE char *path = path_join(reading->root, name);
        cJSON *diff = json_add_object(reading->content, NULL);
        json_add_string(diff, "type", "diff");
        json_add_string(diff, "path", path);
        json_add_string(diff, "oldText", reading->names[0] ? buf_str(&reading->sides[0]) : NULL);
        json_add_string(diff, "newText", buf_str(&reading->sides[1]));
    }
    buf_free(&reading->sides[0]);
    buf_free(&reading->sides[1]);
    reading->in_hunk = false;
}

static void read_hunk_line(struct reading *reading, const char *line)
{
    for (size_t i = 0; i < 2; i++) {
        struct buf *side = &reading->sides[i];
        if (*line == ' ' || *line == "-+"[i])
            buf_printf(side, "%s\n", line + 1);
        else if (*line == '\\' && side->len && reading->last != "+-"[i])
            buf_truncate(side, side->len - 1);
    }
    reading->last = *line;
}

static void read_patch_line(struct reading *reading, const char *line)
{
    if (reading->in_hunk && strchr(" +-\\", *line)) {
        read_hunk_line(reading, line);
        return;
    }
    end_hunk(reading);
    if (*line == '@') {
        reading->in_hunk = true;
    } else if (text_after(line, "--- ") || text_after(line, "+++ ")) {
        free(reading->names[*line == '+']);
        reading->names[*line == '+'] = read_name(line + strlen("--- "));
    } else if (text_after(line, "diff --git ")) {
        free(reading->header);
        reading->header = xstrdup(line);
    } else if (!text_after(line, "index ")) {
        if (reading->header)
            buf_printf(&reading->others, "%s\n", reading->header);
        free(TAKE(reading->header));
        buf_printf(&reading->others, "%s\n", line);
    }
}

void content_add_patch(cJSON *content, const char *patch, const char *root)
{
    struct reading reading = {content, root};
    AUTO_STRV lines = {0};
    strv_split(&lines, patch, strlen(patch), '\n');
    for (size_t i = 0; i < lines.len; i++) {
        /* A diff without an old text says as much. */
        bool is_implied = streq(lines.items[i], "new file mode 100644") && i + 2 < lines.len &&
                          text_after(lines.items[i + 2], "--- ");
        if (!is_implied)
            read_patch_line(&reading, lines.items[i]);
    }
    end_hunk(&reading);
    AUTO_FREE char *others = content_fence(buf_str(&reading.others));
    if (reading.others.len)
        content_add_text(content, others);
    buf_free(&reading.others);
    free(reading.header);
    free(reading.names[0]);
    free(reading.names[1]);
}
