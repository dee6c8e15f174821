/* grep_search. */
#include "common/base/text.h"
#include "tool/files/document.h"
#include "tool/files/search.h"

#include <dirent.h>

enum { PATTERN_MAX = 8192, CONTEXT_MAX = 20 };

/* Models often search for code such as "parse(" without escaping it. */
static int compile(const char *text, int flags, struct files_pattern **out, struct buf *answer,
                   struct error *err)
{
    AUTO_ERROR as_regex = {0};
    if (files_pattern_compile(text, flags, out, &as_regex) == 0)
        return 0;
    buf_printf(answer, "[searched as plain text, since it is no regular expression: %s]\n",
               as_regex.message);
    return files_pattern_compile(text, flags | FILES_LITERAL, out, err);
}

static int grep_search(const struct files_context *context, const cJSON *args, struct buf *answer,
                       struct error *err)
{
    const char *text = json_get_string(args, "pattern"), *path = json_get_string(args, "path");
    int64_t around = json_get_int(args, "context", 0);
    if (!*text || strlen(text) > PATTERN_MAX)
        return error_set(err, "the pattern must have 1 to %d bytes", PATTERN_MAX);
    if (around < 0 || around > CONTEXT_MAX)
        return error_set(err, "context must be 0 to %d lines", CONTEXT_MAX);

    AUTO_WALK walk = {0};
    AUTO_FREE char *start = NULL;
    AUTO_PATTERN *pattern = NULL;
    int flags = json_get_bool(args, "ignore_case", false) ? FILES_ANY_CASE : 0;
    if (files_select(context, path, json_get_string(args, "glob"), &walk, &start, err) < 0 ||
        (walk.count && streq(walk.entries[0].path, start) &&
         files_require_regular(path, DTTOIF(walk.entries[0].type), err) < 0) ||
        compile(text, flags, &pattern, answer, err) < 0)
        return -1;

    if (files_search(context, &(struct files_search){pattern, &walk, (size_t)around}, answer))
        return 0;
    buf_printf(answer, "No match in %zu file%s. Binary%s files are not searched.\n", walk.count,
               text_plural(walk.count), walk.ignored ? " and git-ignored" : "");
    if (strchr(text, '\n') || strstr(text, "\\n"))
        buf_add_str(answer, "A pattern is matched against one line at a time.\n");
    else if (strstr(text, "\\|"))
        buf_add_str(answer, "Alternatives are written a|b, without a backslash.\n");
    return 0;
}

const struct files_tool files_grep_tool = {
    "grep_search",
    {{"pattern", FILES_STRING, true},
     {"path", FILES_STRING},
     {"glob", FILES_STRING},
     {"ignore_case", FILES_BOOLEAN},
     {"context", FILES_NUMBER}},
    grep_search,
};
