#include "agent/tools/aliases.h"

#include "agent/tools/arguments.h"
#include "common/base/data.h"
#include "common/base/text.h"

#include <ctype.h>
#include <strings.h>

enum { LONGEST_NAME = 200 };

/* The letters and digits, in lower case, so that "filePath" is "file_path". */
static char *folded(const char *name, size_t len)
{
    struct buf out = {0};
    for (size_t i = 0; i < len && out.len < LONGEST_NAME; i++)
        if (isalnum((unsigned char)name[i]))
            buf_add_char(&out, (char)tolower((unsigned char)name[i]));
    return buf_take(&out);
}

/* The member of `known` that a folded word names: by its own name, else by one in `others`. */
static const cJSON *look_up(const cJSON *known, const cJSON *others, const char *word)
{
    const cJSON *member, *found = NULL;
    cJSON_ArrayForEach(member, known) {
        AUTO_FREE char *own = folded(member->string, strlen(member->string));
        if (streq(own, word))
            return member;
        if (!found && json_lists(others, member->string, word))
            found = member;
    }
    return found;
}

static bool drop_noise(const cJSON *aliases, char *word, bool at_end)
{
    for (const cJSON *noise = json_first(aliases, "noise"); noise; noise = noise->next) {
        const char *text = cJSON_GetStringValue(noise) ?: "", *rest = text_after(word, text);
        if (!*text || !(at_end ? text_ends_with(word, text) : rest != NULL))
            continue;
        if (at_end)
            word[strlen(word) - strlen(text)] = '\0';
        else
            memmove(word, rest, strlen(rest) + 1);
        return true;
    }
    return false;
}

/* Servers leave parts of a chat template around a name, and clients put a namespace before it. */
static const cJSON *find_tool(const cJSON *aliases, const cJSON *tools, const char *name,
                              size_t len)
{
    AUTO_FREE char *word = folded(name, len);
    const cJSON *tool;
    while (!(tool = look_up(tools, json_get(aliases, "tools"), word)))
        if (!drop_noise(aliases, word, false) && !drop_noise(aliases, word, true))
            return NULL;
    return tool;
}

/* The argument that has one of the names under `key`, or NULL. */
static cJSON *find_argument(const cJSON *aliases, const char *key, const cJSON *arguments)
{
    cJSON *argument;
    cJSON_ArrayForEach(argument, arguments) {
        AUTO_FREE char *word = folded(argument->string, strlen(argument->string));
        if (json_lists(aliases, key, word) && !cJSON_IsNull(argument))
            return argument;
    }
    return NULL;
}

static void drop(cJSON *arguments, cJSON *argument)
{
    cJSON_Delete(cJSON_DetachItemViaPointer(arguments, argument));
}

static const cJSON *choose_tool(const cJSON *aliases, const cJSON *tools, const char *name,
                                cJSON *arguments)
{
    AUTO_FREE char *word = folded(name, strcspn(name, "<"));
    const char *action = json_get_string(arguments, "command");
    if (!action || !json_lists(aliases, "editors", word))
        return json_get(tools, name)
                   ?: find_tool(aliases, tools, name, strcspn(name, "<"))
                   ?: find_tool(aliases, tools, name, strlen(name));
    /* One tool for all editing, whose "command" says which. */
    const cJSON *tool = find_tool(aliases, tools, action, strlen(action));
    if (tool)
        cJSON_DeleteItemFromObjectCaseSensitive(arguments, "command");
    return tool;
}

static void unwrap(const cJSON *aliases, const cJSON *properties, cJSON *arguments)
{
    cJSON *wrapper = find_argument(aliases, "wrappers", arguments);
    if (!cJSON_IsObject(wrapper) || arguments->child->next || json_get(properties, wrapper->string))
        return;
    AUTO_JSON *inner = cJSON_DetachItemViaPointer(arguments, wrapper);
    arguments->child = TAKE(inner->child);
}

/* Some agents' tools take a list of edits, which often has only one. */
static void hoist_only_edit(const cJSON *aliases, cJSON *arguments)
{
    cJSON *list = find_argument(aliases, "lists", arguments);
    AUTO_JSON *edits = arguments_convert(list, "array");
    if (!edits || cJSON_GetArraySize(edits) != 1 || !cJSON_IsObject(edits->child))
        return;
    drop(arguments, list);
    for (const cJSON *member = edits->child->child; member; member = member->next)
        json_add_copy(arguments, member->string, member);
}

/* Two names with different values for one argument then stand as that argument given twice. */
static void rename_arguments(const cJSON *aliases, const cJSON *properties, cJSON *arguments)
{
    AUTO_JSON *given = cJSON_CreateObject();
    given->child = TAKE(arguments->child);
    const cJSON *argument;
    cJSON_ArrayForEach(argument, given) {
        AUTO_FREE char *word = folded(argument->string, strcspn(argument->string, "<"));
        const cJSON *property = json_get(properties, argument->string)
                                    ?: look_up(properties, json_get(aliases, "arguments"), word);
        /* "regex" may be the pattern, or a switch beside it. */
        if (cJSON_IsBool(argument) && !json_is(property, "type", "boolean"))
            property = NULL;
        const char *name = property ? property->string : argument->string;
        /* cJSON takes exponential time to compare nested objects. */
        if (argument->child || !cJSON_Compare(json_get(arguments, name), argument, true))
            json_add_copy(arguments, name, argument);
    }
}

/* Puts the number under `name` in the place of `argument`, unless that name is taken. */
static void replace(cJSON *arguments, cJSON *argument, const char *name, int64_t number)
{
    if (json_get(arguments, name))
        return;
    drop(arguments, argument);
    json_add_int(arguments, name, number);
}

static void convert_lines(const cJSON *aliases, cJSON *arguments)
{
    int64_t first = 1, last, count;
    cJSON *range = find_argument(aliases, "line_range", arguments);
    AUTO_JSON *pair = arguments_convert(range, "array");
    if (cJSON_GetArraySize(pair) == 2 && !json_get(arguments, "line_start") &&
        arguments_integer(pair->child, &first) && arguments_integer(pair->child->next, &last)) {
        json_add_int(arguments, "line_start", first);
        replace(arguments, range, "line_end", last);
    }
    cJSON *limit = find_argument(aliases, "line_count", arguments);
    arguments_integer(json_get(arguments, "line_start"), &first);
    if (arguments_integer(limit, &count) && count > 0)
        replace(arguments, limit, "line_end", (first > 0 ? first : 1) + count - 1);
}

static void convert_case(const cJSON *aliases, cJSON *arguments)
{
    cJSON *given = find_argument(aliases, "case_sensitive", arguments);
    AUTO_JSON *sensitive = arguments_convert(given, "boolean");
    if (!sensitive || json_get(arguments, "ignore_case"))
        return;
    json_add_bool(arguments, "ignore_case", cJSON_IsFalse(sensitive));
    drop(arguments, given);
}

static void convert_command(const cJSON *aliases, cJSON *arguments)
{
    int64_t ms;
    cJSON *timeout = find_argument(aliases, "milliseconds", arguments);
    if (arguments_integer(timeout, &ms))
        replace(arguments, timeout, "timeout", (ms + 999) / 1000);

    AUTO_BUF line = {0};
    buf_add_str(&line, json_get_string(arguments, "command") ?: "");
    const cJSON *first = json_first(arguments, "command");
    for (const cJSON *word = first; word; word = word->next) {
        if (!cJSON_IsString(word))
            return;
        buf_add_str(&line, word == first ? "" : " ");
        if (first->next)
            text_add_shell_word(&line, word->valuestring);
        else
            buf_add_str(&line, word->valuestring);
    }
    if (!line.len)
        return;
    AUTO_BUF whole = {0};
    cJSON *folder = find_argument(aliases, "folder", arguments);
    if (folder && cJSON_IsString(folder)) {
        if (*folder->valuestring && !streq(folder->valuestring, ".")) {
            buf_add_str(&whole, "cd -- ");
            text_add_shell_word(&whole, folder->valuestring);
            buf_add_str(&whole, " || exit; ");
        }
        drop(arguments, folder);
    }
    buf_add_str(&whole, line.data);
    json_set(arguments, "command", cJSON_CreateString(whole.data));
}

void aliases_translate(const cJSON *aliases, const cJSON *tools, char **name, cJSON *arguments)
{
    /* Arguments that say the same in another shape, by the one of ours that they lead to. */
    static const struct {
        const char *property;
        void (*convert)(const cJSON *aliases, cJSON *arguments);
    } shapes[] = {
        {"line_end", convert_lines}, {"ignore_case", convert_case}, {"command", convert_command}};

    const cJSON *tool = choose_tool(aliases, tools, *name, arguments);
    if (!tool)
        return;
    free(*name);
    *name = xstrdup(tool->string);
    if (!cJSON_IsObject(arguments))
        return;
    const cJSON *properties = json_get(json_get(tool, "parameters"), "properties");
    unwrap(aliases, properties, arguments);
    hoist_only_edit(aliases, arguments);
    if (cJSON_GetArraySize(arguments) > ARGUMENTS_MAX)
        return;
    rename_arguments(aliases, properties, arguments);
    for (size_t i = 0; i < ARRAY_LEN(shapes); i++)
        if (json_get(properties, shapes[i].property))
            shapes[i].convert(aliases, arguments);
}

bool aliases_is_harmless(const cJSON *aliases, const cJSON *argument)
{
    AUTO_FREE char *word = folded(argument->string, strlen(argument->string));
    const char *text = cJSON_GetStringValue(argument);
    if (text ? !*text : (cJSON_IsArray(argument) || cJSON_IsObject(argument)) && !argument->child)
        return true;
    const cJSON *only = json_get(json_get(aliases, "only"), word), *value;
    AUTO_JSON *truth = arguments_convert(argument, "boolean");
    cJSON_ArrayForEach(value, only)
        if (text && cJSON_IsString(value) ? strcasecmp(text, value->valuestring) == 0
                                          : cJSON_Compare(value, truth ?: argument, true))
            return true;
    /* Words are mostly a remark; a switch or a number asks for something. */
    return !only && (data_matches(json_get(aliases, "harmless"), word) ||
                     (truth ? cJSON_IsFalse(truth) : text != NULL));
}
