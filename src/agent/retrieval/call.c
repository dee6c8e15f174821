#include "agent/retrieval/call.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/text.h"
#include "common/wire/retrieval.h"

#include <errno.h>
#include <unistd.h>

enum { ERRORS_MAX = 4096 };

struct collector {
    const struct retrieval_call *call;
    struct buf *output;
    struct buf errors;
    bool overflowed;
};

static void collect(void *context, int stream, const char *bytes, size_t len)
{
    struct collector *collector = context;
    size_t total = collector->output->len + len;
    AUTO_BUF text = {0};
    if (stream == STDOUT_FILENO) {
        collector->overflowed |=
            total > RETRIEVAL_MESSAGE_MAX && total > collector->call->max_bytes;
        buf_add(collector->output, bytes, collector->overflowed ? 0 : len);
    } else if (collector->call->shows_progress) {
        text_add_printable(&text, bytes, len);
        fd_write_all(STDERR_FILENO, text.data, text.len);
    } else if (collector->errors.len < ERRORS_MAX) {
        text_add_printable(&collector->errors, bytes, len < ERRORS_MAX ? len : ERRORS_MAX);
    }
}

int retrieval_run(const struct retrieval_call *call, const struct strv *more, struct buf *out,
                  struct error *err)
{
    AUTO_STRV argv = {0};
    strv_add(&argv, SANDBOX_TOOL);
    strv_add_all(&argv, call->options);
    if (more)
        strv_extend(&argv, more);
    strv_add(&argv, call->name);
    buf_truncate(out, 0);
    struct collector collector = {call, out};
    int left = clock_left(call->deadline);
    struct jail_command command = {
        .argv = (const char *const *)argv.items,
        .cwd = call->cwd,
        .input = call->input,
        .output = collect,
        .context = &collector,
        .timeout_ms = left >= 0 && left < call->timeout_ms ? left + 1 : call->timeout_ms,
        .cancel_fd = call->cancel_fd,
    };
    struct jail_result result = {0};
    int ran = sandbox_run(call->sandbox, &command, &result, err);
    AUTO_FREE char *reason = result.reason;
    AUTO_FREE char *errors = buf_take(&collector.errors);
    if (ran < 0)
        return -1;
    if (result.end == JAIL_END_CANCELLED || clock_left(call->deadline) == 0)
        return error_code(err, ECANCELED, "the command was cancelled");
    if (!collector.overflowed && (result.status <= 1 || result.status == RETRIEVAL_ASKS))
        return result.status;
    buf_truncate(out, 0);
    if (collector.overflowed)
        buf_printf(out, "%s printed too much", call->name);
    else
        buf_printf(out, "%s failed with status %d. %s", call->name, result.status,
                   reason ?: errors);
    return 2;
}

int retrieval_jail_open(const struct workspace *workspace, struct box *box,
                        const struct policy *policy, struct retrieval_jail *out, struct error *err)
{
    /* It has no use for a network, and must not take the ports that a run may hold. */
    out->policy = *policy;
    out->policy.allow = out->policy.forward = out->policy.publish = (struct strv){0};
    out->policy.relay = out->policy.guest = NULL;
    const struct sandbox_options options = {
        .policy = &out->policy, .tools = true, .writes_cache = !box, .step = {"command", "map"}};
    if ((box ? box_fork(box, BOX_PRESENT, NULL, &out->box, err)
             : box_open_empty(workspace, &out->box, err)) < 0)
        return -1;
    return sandbox_open(out->box, &options, &out->sandbox, err);
}

void retrieval_jail_close(struct retrieval_jail *jail)
{
    sandbox_free(&jail->sandbox);
    box_close(&jail->box);
}
