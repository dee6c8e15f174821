#include "agent/tools/excerpts.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/replica/replica.h"

#include <inttypes.h>

enum { MARGIN = 3, LEAST_ANSWER = 512, MAX_NAMED = 3, MAX_CANDIDATES = 40, MAX_PATH_BYTES = 4096 };

static const char *short_name(const struct runner *runner, const char *absolute)
{
    return path_below(absolute, sandbox_workspace(runner->sandbox)->cwd) ?: absolute;
}

/* Adds the words that look like paths. */
static void find_candidates(const char *text, struct strv *words)
{
    static const char breaks[] = " \t\r\n\"'`()[]{}<>,;:*?!";
    while (*(text += strspn(text, breaks)) && words->len < MAX_CANDIDATES) {
        size_t span = strcspn(text, breaks), len = span;
        while (len && text[len - 1] == '.')
            len--;
        AUTO_FREE char *word = xstrndup(text, len);
        if (len < MAX_PATH_BYTES / 8 && strpbrk(word, "./"))
            strv_add_unique(words, word);
        text += span;
    }
}

static int add_whole(const struct runner *runner, const char *path, size_t room, struct buf *out,
                     struct error *err)
{
    AUTO_JSON *arguments = cJSON_CreateObject();
    json_add_string(arguments, "path", path);
    AUTO_BUF lines = {0};
    int status = runner_tool(runner, "view_file", arguments, &lines, err);
    if (status != 0 || lines.len > room)
        return status < 0 ? -1 : 0;
    buf_printf(out, "%s%s:\n%s", out->len ? "\n" : "", short_name(runner, path), buf_str(&lines));
    return 1;
}

int excerpts_add_named(const struct runner *runner, const char *text, struct strv *shown,
                       struct buf *out, struct error *err)
{
    AUTO_STRV words = {0};
    AUTO_BUF names = {0};
    /* The line numbers take the rest. */
    strv_printf(&words, "%zu", runner->answer_bytes * 3 / 4);
    find_candidates(text, &words);
    struct runner_script pick = {
        .text = "max=$1; shift; for file do\n"
                "    [ -f \"$file\" ] && [ $(wc -c <\"$file\") -le $max ] && echo \"$file\"\n"
                "done",
        .arguments = (const char *const *)words.items,
        .output = &names,
        .max = MAX_CANDIDATES * MAX_PATH_BYTES};
    if (words.len > 1 && runner_script(runner, &pick, err) < 0)
        return -1;
    AUTO_STRV files = {0};
    strv_split(&files, buf_str(&names), names.len, '\n');
    size_t full = out->len + runner->answer_bytes;
    for (size_t i = 0; i < files.len && shown->len < MAX_NAMED && out->len < full; i++) {
        const struct workspace *workspace = sandbox_workspace(runner->sandbox);
        AUTO_FREE char *path = path_absolute(workspace->cwd, files.items[i]);
        if (!path_below(path, workspace->root) || strv_contains(shown, path))
            continue;
        int added = add_whole(runner, path, full - out->len, out, err);
        if (added < 0)
            return -1;
        if (added)
            strv_add(shown, path);
    }
    return 0;
}

/* Go and Java name a file without its folder. Gives "" if there is none. */
static int locate(const struct runner *runner, const char *file, struct buf *path,
                  struct error *err)
{
    struct runner_script search = {
        .text = "[ -f \"$1\" ] && exec printf %s \"$1\"\n"
                "find \"$2\" '(' -name .git -o -name node_modules ')' -prune -o "
                "-type f -path \"*/$1\" -print | sort | head -n 1 | tr -d '\\n'",
        .arguments = (const char *[]){text_after(file, "./") ?: replica_strip_root(file),
                                      sandbox_workspace(runner->sandbox)->root, NULL},
        .output = path,
        .max = MAX_PATH_BYTES};
    return runner_script(runner, &search, err);
}

int excerpts_add_failures(const struct runner *runner, const struct run *run,
                          const struct strv *shown, struct buf *out, struct error *err)
{
    struct runner brief = *runner;
    brief.answer_bytes = runner->answer_bytes / 8 + LEAST_ANSWER;
    size_t full = out->len + runner->answer_bytes / 3;
    for (size_t i = 0; i < run->findings.place_count && out->len < full; i++) {
        int64_t line = run->findings.places[i].line;
        AUTO_BUF found = {0};
        if (locate(runner, run->findings.places[i].file, &found, err) < 0)
            return -1;
        AUTO_FREE char *path =
            path_absolute(sandbox_workspace(runner->sandbox)->cwd, buf_str(&found));
        if (!found.len || (shown && strv_contains(shown, path)))
            continue;
        AUTO_JSON *window = cJSON_CreateObject();
        json_add_string(window, "path", path);
        json_add_int(window, "line_start", line > MARGIN ? line - MARGIN : 1);
        json_add_int(window, "line_end", line + MARGIN);
        AUTO_BUF lines = {0};
        int status = runner_tool(&brief, "view_file", window, &lines, err);
        if (status < 0)
            return -1;
        if (status == 0)
            buf_printf(out, "\n%s near line %" PRId64 ":\n%s", short_name(runner, path), line,
                       buf_str(&lines));
    }
    return 0;
}
