#include "agent/loop/skills.h"

#include "agent/prompts/front_matter.h"
#include "common/base/path.h"
#include "common/base/text.h"

enum { MAX_LISTING = 4 << 20, MAX_NAME = 64, MAX_DESCRIPTION = 1024 };

/* The nearest come first, and hide their namesakes. Without its NULs, UTF-16 is readable enough. */
static const char list[] =
    "for top in . \"$1\" \"$HOME\"; do\n"
    "    for file in \"$top\"/.agents/skills/*/SKILL.md; do\n"
    "        [ -f \"$file\" ] || continue\n"
    "        printf '%s\\0' \"${file#./}\"; head -c 8192 \"$file\" | tr -d '\\0'; printf '\\0'\n"
    "    done\n"
    "done";

int skills_add(struct session *session, struct buf *out, struct error *err)
{
    const struct runner *runner = session_runner(session, err);
    AUTO_BUF found = {0};
    struct runner_script script = {.text = list,
                                   .arguments =
                                       (const char *[]){box_workspace(session->box)->root, NULL},
                                   .output = &found,
                                   .max = MAX_LISTING};
    if (!runner || runner_script(runner, &script, err) < 0)
        return -1;
    AUTO_STRV folders = {0};
    AUTO_BUF lines = {0};
    size_t left_out = 0;
    for (size_t at = 0; at < found.len;) {
        const char *path = found.data + at;
        at += strlen(path) + 1;
        const char *text = at < found.len ? found.data + at : "";
        at += strlen(text) + 1;
        AUTO_FREE char *folder = path_parent(path);
        if (strv_contains(&folders, path_name(folder)))
            continue;
        strv_add(&folders, path_name(folder));
        AUTO_FREE char *name = front_matter_get(text, "name", MAX_NAME);
        AUTO_FREE char *description = front_matter_get(text, "description", MAX_DESCRIPTION);
        if (!*description)
            report_remark(session->report, "the model is not told of %s: it has no description",
                          path);
        else if (lines.len + strlen(description) > (size_t)session->room / 2)
            left_out++;
        else
            buf_printf(&lines, "%s- %s (%s): %s", lines.len ? "\n" : "",
                       *name ? name : path_name(folder), path, description);
    }
    if (left_out)
        report_remark(session->report, "the window has no room for %zu of the %zu skills", left_out,
                      folders.len);
    if (lines.len)
        prompts_add(&session->prompts, out, "skills", "list", lines.data, NULL);
    return 0;
}
