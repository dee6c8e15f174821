#include "agent/loop/notes.h"

#include "common/base/path.h"
#include "common/base/text.h"

enum { MAX_FILE = 1 << 20, MAX_NOTES = 32 << 10, ABSENT = 3 };

static int read_file(const struct runner *runner, const char *path, struct buf *bytes,
                     struct error *err)
{
    AUTO_FREE char *absolute = path_join(runner->workspace->root, path);
    struct runner_script read = {.text = "[ -e \"$1\" ] || [ -L \"$1\" ] || exit 3\n"
                                         "[ -f \"$1\" ] && exec head -c 1048576 \"$1\"",
                                 .arguments = (const char *[]){absolute, NULL},
                                 .output = bytes,
                                 .max = MAX_FILE};
    return runner_script(runner, &read, err);
}

/* `prefix` is empty, or ends in a slash. */
static int add_folder(struct session *session, const char *prefix, struct buf *notes,
                      struct error *err)
{
    static const char *const names[] = {"AGENTS.md", "CLAUDE.md"};
    const struct runner *runner = session_runner(session, err);
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        AUTO_FREE char *path = xasprintf("%s%s", prefix, names[i]);
        AUTO_BUF bytes = {0};
        int status = runner ? read_file(runner, path, &bytes, err) : -1;
        if (status < 0)
            return -1;
        if (status == ABSENT)
            continue;
        json_decode_file(&bytes);
        if (status != 0 || strlen(buf_str(&bytes)) != bytes.len) {
            report_remark(session->report, "the model is not given %s: %s", path,
                          status ? "it cannot be read in the jail" : "it is not UTF-8 text");
            continue;
        }
        if (!text_is_utf8(buf_str(&bytes), bytes.len))
            report_remark(session->report, "%s is not UTF-8, so the model gets parts of it garbled",
                          path);
        buf_printf(notes, "%s[%s]\n", notes->len ? "\n" : "", path);
        text_add_utf8(notes, buf_str(&bytes), bytes.len);
        break;
    }
    return 0;
}

int notes_add(struct session *session, const char *folder, struct strv *read, struct buf *out,
              struct error *err)
{
    AUTO_FREE char *whole = xasprintf("%s%s", folder, *folder ? "/" : "");
    AUTO_BUF notes = {0};
    for (size_t len = 0;; len += strcspn(whole + len, "/") + 1) {
        AUTO_FREE char *prefix = xstrndup(whole, len);
        if (!strv_contains(read, prefix) && add_folder(session, prefix, &notes, err) < 0)
            return -1;
        strv_add_unique(read, prefix);
        if (!whole[len])
            break;
    }
    size_t max = session->room / 2 < MAX_NOTES ? (size_t)session->room / 2 : MAX_NOTES;
    if (notes.len > max)
        report_remark(session->report, "only %zu of the %zu bytes of the notes for agents fit", max,
                      notes.len);
    AUTO_BUF fitted = {0};
    prompts_add_within(&fitted, buf_str(&notes), max);
    if (notes.len)
        prompts_add(&session->prompts, out, "notes", "notes", fitted.data, NULL);
    return 0;
}
