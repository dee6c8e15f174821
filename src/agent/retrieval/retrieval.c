#include "agent/retrieval/retrieval.h"

#include "agent/retrieval/servers.h"
#include "common/base/text.h"
#include "common/wire/retrieval.h"

struct retrieval {
    struct box *box;
    const struct policy *policy;
    struct retrieval_embedder *embedder;
    struct retrieval_servers servers;
};

struct retrieval *retrieval_new(struct box *box, const struct policy *policy,
                                struct retrieval_embedder *embedder)
{
    struct retrieval *retrieval = xmalloc(sizeof(*retrieval));
    *retrieval = (struct retrieval){box, policy, embedder, {box, policy}};
    return retrieval;
}

void retrieval_free(struct retrieval **retrieval)
{
    AUTO_FREE struct retrieval *gone = TAKE(*retrieval);
    if (gone)
        retrieval_servers_stop(&gone->servers);
}

bool retrieval_serves(const char *name)
{
    return text_is_among(
        name, (const char *[]){"repo_map", "functions", "find_symbol", "diagnostics", NULL});
}

/* Nothing that a box holds has a say in the cache, so no box can mislead another or outlast a
 * rollback. What a box has changed is parsed for each call. */
static int fill_cache(const struct retrieval *retrieval, const struct retrieval_call *call,
                      struct error *err)
{
    AUTO_RETRIEVAL_JAIL jail = {0};
    AUTO_BUF ignored = {0};
    if (retrieval_jail_open(box_workspace(retrieval->box), NULL, retrieval->policy, &jail, err) < 0)
        return -1;
    struct retrieval_call filling = *call;
    filling.sandbox = jail.sandbox;
    filling.name = "index";
    filling.input = NULL;
    return retrieval_run(&filling, NULL, &ignored, err) < 0 ? -1 : 0;
}

/* Runs the tool until it has all that it asks for. */
static int use_index(void *context, const struct retrieval_call *call, struct buf *out,
                     struct error *err)
{
    const struct retrieval *retrieval = context;
    AUTO_MEANING meaning = {0};
    retrieval_meaning_begin(retrieval->embedder, call, &meaning);
    for (bool filled = false;;) {
        AUTO_STRV options = {0};
        AUTO_JSON *asked = NULL;
        if (!filled)
            strv_add(&options, "--ask-index");
        retrieval_meaning_options(&meaning, &options);
        int status = retrieval_run(call, &options, out, err);
        if (status != RETRIEVAL_ASKS)
            return status;
        json_parse(buf_str(out), out->len, 0, &asked, NULL);
        if (!filled && json_get(asked, "index")) {
            filled = true;
            if (fill_cache(retrieval, call, err) < 0)
                return -1;
        } else if (meaning.takes_texts) {
            retrieval_meaning_embed(&meaning, asked);
        } else {
            return status;
        }
    }
}

int retrieval_answer(struct retrieval *retrieval, const struct retrieval_call *call,
                     struct buf *answer, struct error *err)
{
    AUTO_BUF text = {0};
    bool diagnoses = streq(call->name, "diagnostics");
    const char *name = json_get_string(call->arguments, "name") ?: "";
    int status = 1;
    /* A bare name is found as well by its text, and at once. */
    if (diagnoses || json_get(call->arguments, "path") || strpbrk(name, ".:#"))
        status = retrieval_servers_ask(&retrieval->servers, call, use_index, retrieval, &text, err);
    if (status > 0 && diagnoses && !text.len) {
        buf_add_str(answer, call->arguments ? "No source file has changed." : "");
        status = 0;
    } else if (status > 0 && diagnoses) {
        buf_add_str(answer, "unknown: ");
    } else if (status > 0) {
        if (text.len)
            buf_printf(answer, "[matched by name alone, since %.300s]\n", text.data);
        status = use_index(retrieval, call, &text, err);
    }
    text_add_utf8(answer, buf_str(&text), text_utf8_cut(buf_str(&text), text.len, call->max_bytes));
    return status > 0 ? 1 : status;
}
