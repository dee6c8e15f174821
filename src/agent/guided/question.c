#include "agent/guided/question.h"

#include "agent/guided/edit.h"
#include "common/base/text.h"

enum {
    TASK_BYTES = 600,
    WHOLE_FILE_BYTES = 1200,
    NEIGHBOUR_BYTES = 600,
    SPARE_LINE_TOKENS = 20,
    SPARE_TOKENS = 50,
    PROSE_TOKENS = 300,
};

/* The rest of a small file. Of a large one, the comment above the function and the first lines of
 * the suspects that it calls. */
static void add_context(const struct question *question, struct buf *out)
{
    const struct code_function *function = question->function;
    const struct code_file *file = function->file;
    code_add_lines(file, 0, function->first, out);
    code_add_lines(file, function->end, file->lines.len, out);
    if (out->len <= WHOLE_FILE_BYTES)
        return;
    buf_truncate(out, 0);
    AUTO_BUF body = {0};
    code_add_lines(file, function->first, function->end, &body);
    for (size_t i = 0; i < question->suspects->count && out->len < NEIGHBOUR_BYTES / 2; i++) {
        const struct code_function *other = question->suspects->items[i].function;
        if (!streq(other->name, function->name) && edit_find_word(buf_str(&body), other->name))
            buf_printf(out, "%s ...\n", other->file->lines.items[code_signature(other)]);
    }
    size_t first = function->first;
    for (size_t bytes = 0; first && bytes < NEIGHBOUR_BYTES; first--) {
        const char *line = file->lines.items[first - 1];
        if (!*line ||
            (edit_code_len(line, file->comment) && !strchr("/*", line[edit_indent(line)])))
            break;
        bytes += strlen(line);
    }
    code_add_lines(file, first, function->first, out);
}

static void add_prompt(const struct question *question, bool blind, struct buf *out)
{
    const struct guided_job *job = question->job;
    const struct code_function *function = question->function;
    const char *language = function->file->language;
    AUTO_FREE char *task =
        xstrndup(job->task, text_utf8_cut(job->task, strlen(job->task), TASK_BYTES));
    prompts_add(job->prompts, out, "guided task", "text", task, NULL);
    if (question->suspects->test.len)
        prompts_add(job->prompts, out, "guided test", "code", question->suspects->test.data, NULL);
    prompts_add(job->prompts, out, "guided failure", "output",
                buf_str(&question->suspects->failure), NULL);
    AUTO_BUF code = {0};
    add_context(question, &code);
    const char *context = buf_str(&code) + strspn(buf_str(&code), "\n");
    if (*context)
        prompts_add(job->prompts, out, "guided context", "path", function->file->path, "language",
                    language, "code", context, NULL);
    buf_truncate(&code, 0);
    code_add_lines(function->file, function->first, function->end, &code);
    prompts_add(job->prompts, out, blind ? "guided write" : "guided correct", "name",
                function->name, "language", language, "code", buf_str(&code), NULL);
}

/* Fills in the sample's prompts, and adds the text of the reply. */
static int ask(const struct question *question, bool blind, struct llm_sample sample,
               struct buf *text, struct error *err)
{
    const struct guided_job *job = question->job;
    AUTO_BUF system = {0};
    AUTO_BUF user = {0};
    prompts_add(job->prompts, &system, "guided system", "language",
                question->function->file->language, NULL);
    add_prompt(question, blind, &user);
    sample.system = buf_str(&system);
    sample.user = buf_str(&user);
    AUTO_REPLY reply = {0};
    int asked = job->ask(job->data, &sample, &reply, err);
    if (asked > 0 && (reply.end == LLM_COMPLETE || reply.end == LLM_CUT_OFF))
        buf_add_str(text, reply.text);
    return asked;
}

static void start_reply(const struct code_function *function, size_t end, struct buf *out)
{
    buf_printf(out, "```%s\n", function->file->language);
    code_add_lines(function->file, function->first, end, out);
}

int question_function(const struct question *question, bool blind, struct strv *out,
                      struct error *err)
{
    const struct code_function *function = question->function;
    const struct code_file *file = function->file;
    size_t at = code_signature(function);
    const char *signature = file->lines.items[at], *last = file->lines.items[function->end - 1];
    size_t body = function->statement_count ? function->statements[0] : at + 1;
    AUTO_BUF text = {0};
    bool started = question->job->model->continues_replies && at < body && body < function->end;
    code_add_lines(file, started ? body : function->first, function->end, &text);
    int64_t tokens = llm_estimate_tokens(text.data, text.len) * 3 / 2 + SPARE_TOKENS;
    buf_truncate(&text, 0);

    /* A model that is not stopped goes on to other functions and to examples. */
    int indent = (int)edit_indent(signature);
    AUTO_FREE char *brace = xasprintf("\n%.*s}\n", indent, signature);
    AUTO_FREE char *next = xasprintf("\n\n%.*s", (int)edit_skip_token(signature, 0), signature);
    const char *stops[] = {"```", "\n\n\n", brace, next, NULL};
    struct llm_sample sample = {.reply_tokens = tokens + PROSE_TOKENS};
    if (started) {
        start_reply(function, body, &text);
        /* Left at the signature, a model first writes a docstring. */
        buf_add(&text, file->lines.items[body], edit_skip_token(file->lines.items[body], 0));
        sample = (struct llm_sample){.start = text.data, .stops = stops, .reply_tokens = tokens};
    }
    AUTO_BUF reply = {0};
    int asked = ask(question, blind && started, sample, &reply, err);
    buf_add_str(&text, buf_str(&reply));
    edit_extract_function(buf_str(&text), function->name, signature, file->comment, out);
    if (started && edit_open_brackets(out->items, out->len, file->comment) == 1)
        strv_add(out, last);
    return asked;
}

int question_line(const struct question *question, size_t line, size_t kept, struct buf *out,
                  struct error *err)
{
    const char *old = question->function->file->lines.items[line];
    AUTO_BUF start = {0};
    start_reply(question->function, line, &start);
    buf_add(&start, old, kept);
    buf_add(out, old, kept);
    AUTO_FREE char *remark = xasprintf(" %s ", question->function->file->comment);
    struct llm_sample sample = {.start = start.data,
                                .stops = (const char *[]){"\n", remark, NULL},
                                .reply_tokens =
                                    2 * llm_estimate_tokens(old + kept, strlen(old + kept)) +
                                    SPARE_LINE_TOKENS};
    int asked = ask(question, true, sample, out, err);
    buf_truncate(out, strcspn(out->data, "\r\n"));
    return asked;
}
