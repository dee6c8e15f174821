#include "agent/verify/output.h"

#include "agent/events/journal.h"
#include "agent/events/markdown.h"
#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define PATCH "patch.diff"
#define REPORT "report.md"
#define RESULT "result.json"

static int open_events(const char *folder, struct error *err)
{
    static const char *const names[] = {RESULT, REPORT, PATCH, JOURNAL_NAME};
    if (fs_make_folders(AT_FDCWD, folder, 0777, err) < 0)
        return -1;
    AUTO_FD dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; dir >= 0 && i < ARRAY_LEN(names); i++)
        if (unlinkat(dir, names[i], 0) < 0 && errno != ENOENT)
            return error_sys(err, "cannot replace %s/%s", folder, names[i]);
    int events =
        dir < 0 ? -1 : openat(dir, JOURNAL_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return events < 0 ? error_sys(err, "cannot write in %s", folder) : events;
}

int output_begin(const char *folder, struct report *report, struct error *err)
{
    if (folder && !*folder)
        return error_usage(err, "--output needs a folder");
    if (!folder || (report->copy = open_events(folder, err)) >= 0)
        return 0;
    err->usage = true;
    return error_wrap(err, "--output");
}

static void keep_result(void *result, const cJSON *event, off_t offset)
{
    (void)offset;
    if (!json_is(event, "type", "result"))
        return;
    json_free(result);
    *(cJSON **)result = cJSON_Duplicate(event, true);
}

static int read_patch(const struct box *box, struct buf *out, struct error *err)
{
    AUTO_FREE char *program = install_program("cordon-review");
    AUTO_BUF errors = {0};
    const struct process_call call = {.argv = (const char *[]){program, "diff", "-q", "-C",
                                                               box_workspace(box)->root, "-b",
                                                               box_name(box), NULL},
                                      .output = out,
                                      .errors = &errors};
    int status = process_run(&call, err);
    return status <= 0 ? status
                       : error_set(err, "cannot make " PATCH ": %.*s",
                                   (int)strcspn(buf_str(&errors), "\n"), buf_str(&errors));
}

static int write_file(const char *folder, const char *name, const struct buf *text,
                      struct error *err)
{
    AUTO_FREE char *path = path_join(folder, name);
    return fs_replace_file(AT_FDCWD, path, buf_str(text), text->len, 0644, false, err);
}

int output_finish(const char *folder, struct report *report, const struct box *box,
                  struct error *err)
{
    if (report->copy <= 0)
        return 0;
    fd_close(&report->copy);
    AUTO_JSON *result = NULL;
    AUTO_BUF patch = {0};
    AUTO_BUF text = {0};
    AUTO_BUF line = {0};
    if (journal_read(folder, JOURNAL_NAME, keep_result, &result, err) < 0)
        return -1;
    if (!result)
        return error_set(err, "%s/" JOURNAL_NAME " has lost its result", folder);
    markdown_add_report(result, &text);
    json_print(&line, result);
    buf_add_char(&line, '\n');
    if ((box && read_patch(box, &patch, err) < 0) || write_file(folder, PATCH, &patch, err) < 0 ||
        write_file(folder, REPORT, &text, err) < 0)
        return -1;
    /* Last, so that whoever finds it finds the rest. */
    return write_file(folder, RESULT, &line, err);
}
