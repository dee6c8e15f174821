#include "agent/engine/review.h"

#include "agent/loop/session.h"
#include "common/base/install.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <errno.h>
#include <histedit.h>
#include <unistd.h>

enum { MAX_PATCH = 4 << 20 };

static int split_words(const char *text, struct strv *words, struct error *err)
{
    Tokenizer *tokenizer = tok_init(NULL);
    const char **found;
    int count;
    if (!tokenizer)
        alloc_exhausted();
    int status = tok_str(tokenizer, text, &count, &found);
    for (int i = 0; status == 0 && i < count; i++)
        strv_add(words, found[i]);
    tok_end(tokenizer);
    return status ? error_set(err, "a quote is not closed") : 0;
}

static void start_command(const struct engine *engine, const char *name, struct strv *argv)
{
    strv_add_owned(argv, install_program("cordon"));
    strv_add_all(
        argv, (const char *[]){name, "-C", engine->workspace->cwd, "-b", engine->box_name, NULL});
}

/* Returns 1, after saying so, if no turn has made the box yet. */
static int open_to_read(struct engine *engine, struct box **box, struct error *err)
{
    if (engine->open_box(engine->context, 0, box, err) == 0)
        return 0;
    if (err->code != ENOENT)
        return -1;
    error_clear(err);
    engine_note("There are no changes.");
    return 1;
}

int review_diff(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    AUTO_BOX *box = NULL;
    AUTO_STRV options = {0};
    AUTO_BUF patch = {0};
    strv_add(&options, "--color=never");
    int status = split_words(turn->text, &options, err) ?: open_to_read(engine, &box, err);
    if (status)
        return status < 0 ? -1 : 0;
    int cut = listing_read_patch(box, (const char *const *)options.items, MAX_PATCH, &patch, err);
    if (cut < 0)
        return -1;
    AUTO_JSON *event = report_new("diff");
    json_add_bytes(event, "patch", buf_str(&patch), patch.len);
    if (patch.len)
        json_write_line(STDOUT_FILENO, event);
    else
        engine_note("There are no changes.");
    if (cut)
        engine_note("The patch is cut here. 'cordon diff -b %s' shows all.", engine->box_name);
    return 0;
}

/* Returns the exit status. */
static int apply(struct engine *engine, const char *operands, struct error *err)
{
    AUTO_STRV argv = {0};
    AUTO_BUF said = {0};
    start_command(engine, "apply", &argv);
    if (split_words(operands, &argv, err) < 0)
        return -1;
    /* An undo needs the box to itself. An apply can share it, by way of a jail. */
    if (strv_contains(&argv, "--undo"))
        engine_close(engine);
    if (engine->session && toolbox_start(engine->session->tools, err) < 0)
        return -1;
    const struct process_call call = {
        .argv = (const char *const *)argv.items, .output = &said, .errors = &said};
    int status = process_run(&call, err);
    if (said.len)
        engine_note("%s", said.data);
    return status;
}

int review_apply(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    return apply(engine, turn->text, err) < 0 ? -1 : 0;
}

struct verification {
    struct report *report;
    struct link_lines lines;
};

static void pass_on(void *context)
{
    struct verification *verification = context;
    AUTO_BUF line = {0};
    cJSON *event;
    while (link_take(&verification->lines, SIZE_MAX, &line) == LINK_LINE)
        if (json_parse(buf_str(&line), line.len, JSON_LOSSY, &event, NULL) == 0) {
            cJSON_DeleteItemFromObjectCaseSensitive(event, "next");
            report_send(verification->report, event);
        }
}

int review_verify(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    AUTO_BOX *box = NULL;
    AUTO_STRV argv = {0};
    start_command(engine, "verify", &argv);
    strv_add(&argv, "--json");
    strv_extend(&argv, engine->verify_options);
    int status = split_words(turn->text, &argv, err) ?: open_to_read(engine, &box, err);
    if (status)
        return status < 0 ? -1 : 0;
    AUTO_BUF said = {0};
    struct verification verification = {&engine->report};
    const struct process_call call = {.argv = (const char *const *)argv.items,
                                      .output = &verification.lines.text,
                                      .errors = &said,
                                      .cancel_fd = engine->options.cancel_fd,
                                      .progress = pass_on,
                                      .context = &verification};
    status = process_run(&call, err);
    buf_free(&verification.lines.text);
    if (said.len)
        engine_note("%s", said.data);
    return status < 0 ? -1 : 0;
}

/* An editor shows a diff best from whole files. */
static int read_offer(const struct box *box, struct buf *patch, struct error *err)
{
    int cut = listing_read_patch(box, (const char *[]){"--no-renames", "-U1000000", NULL},
                                 MAX_PATCH, patch, err);
    if (cut <= 0)
        return cut;
    buf_truncate(patch, 0);
    return listing_read_patch(box, (const char *[]){"--no-renames", NULL}, MAX_PATCH, patch, err);
}

int review_offer(struct engine *engine, struct error *err)
{
    AUTO_LISTING shown = {0};
    AUTO_BUF patch = {0};
    int cut =
        listing_read(engine->box, BOX_PRESENT, &shown, err) ?: read_offer(engine->box, &patch, err);
    if (cut < 0 || !shown.paths.len)
        return cut < 0 ? -1 : 0;
    cJSON *question = report_new("ask_apply");
    json_add_bytes(question, "patch", buf_str(&patch), patch.len);
    json_add_bool(question, "cut", cut);
    json_add_int(question, "files", (int64_t)shown.paths.len);
    json_add_string(question, "outcome", outcome_name(engine->session->outcome));
    json_add_string(question, "reason", engine->session->reason);
    AUTO_FREE char *answer = engine_ask(engine, question);
    if (!streq(answer, "yes")) {
        engine_note("Your files are unchanged. The work stays in the box, for /apply or /undo.");
        return 0;
    }
    AUTO_LISTING now = {0};
    if (listing_read(engine->box, BOX_PRESENT, &now, err) < 0)
        return -1;
    if (streq(now.digest ?: "", shown.digest ?: ""))
        return apply(engine, "", err) < 0 ? -1 : 0;
    engine_note("Nothing was applied, since the patch has changed after it was shown. /diff shows "
                "it as it is now, and /apply writes it.");
    return 0;
}
