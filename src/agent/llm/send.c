/* Asking for a reply: what each way of failing leads to, and how a whole turn becomes a reply. */
#include "agent/llm/attempt.h"
#include "agent/llm/calls/printed.h"
#include "agent/llm/errors.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/base/units.h"

#include <inttypes.h>
#include <poll.h>

enum {
    FIRST_WAIT_MS = 500,
    LONGEST_BACKOFF_MS = 30000,
    LONGEST_WAIT_MS = 5 * 60 * 1000,
    POLL_MS = 100,
    /* Mistral's chat template takes ids of no other length. */
    CALL_ID_DIGITS = 9,
    /* Below this, a count says too little to be held against the estimate. */
    COMPARED_TOKENS_MIN = 1000,
    WINDOW_SLACK = 8,
    /* No provider wants more than this before it caches a prompt. */
    CACHED_TOKENS_MIN = 4096,
    UNCACHED_IN_A_ROW = 4,
};

enum step { STEP_FAILED = -1, STEP_DONE, STEP_AGAIN };

struct sending {
    struct llm_chat *chat;
    const struct llm_listener *listener;
    struct llm_reply *reply;
    int64_t tries;
    int64_t tries_of[LLM_FAILURE_OVERFLOW + 1];
};

void llm_reply_free(struct llm_reply *reply)
{
    free(reply->text);
    free(reply->reasoning);
    free(reply->detail);
    llm_calls_free(reply->calls, reply->call_count);
    *reply = (struct llm_reply){0};
}

static enum step end_with(struct sending *sending, enum llm_end end, const char *detail)
{
    sending->reply->end = end;
    sending->reply->detail = detail ? llm_quote(sending->chat->llm, detail) : NULL;
    return STEP_DONE;
}

static void warn(const struct sending *sending, const char *text)
{
    if (sending->listener->warning)
        sending->listener->warning(sending->listener->data, text);
}

static void add_usage(struct sending *sending, const struct llm_turn *turn)
{
    const struct llm_counts *counts = &turn->counts;
    const cJSON *price = sending->chat->llm->facts.price;
    const struct llm_usage usage = {
        .input_tokens = counts->input,
        .cached_tokens = counts->cache_read,
        .output_tokens = counts->output,
        .cost_usd = counts->cost >= 0 ? counts->cost : llm_models_cost(price, counts),
    };
    llm_usage_add(&sending->reply->usage, &usage);
    sending->chat->llm->lacks_cost |= turn->stop && !price && counts->cost < 0;
    if (!turn->events)
        return;
    struct llm_counts estimate = {.input = llm_chat_tokens(sending->chat)};
    estimate.output = llm_estimate_tokens(turn->text.data, turn->text.len) +
                      llm_estimate_tokens(turn->reasoning.data, turn->reasoning.len);
    for (size_t i = 0; i < turn->part_count; i++)
        if (turn->parts[i].is_call)
            estimate.output +=
                llm_estimate_tokens(turn->parts[i].body.data, turn->parts[i].body.len);
    sending->reply->estimated_tokens += estimate.input + estimate.output;
    sending->reply->estimated_cost_usd += price ? llm_models_cost(price, &estimate) : 0;
}

static void watch_cache(const struct sending *sending, const struct llm_counts *counts)
{
    struct llm *llm = sending->chat->llm;
    if (llm->uncached == UNCACHED_IN_A_ROW || counts->input < CACHED_TOKENS_MIN ||
        (!json_get(llm->facts.price, "cache_read") && !llm->facts.cache_marks))
        return;
    llm->uncached = counts->cache_read > 0 ? 0 : llm->uncached + 1;
    if (llm->uncached == UNCACHED_IN_A_ROW)
        warn(sending, "the server reads nothing from its prompt cache, so each step is billed in "
                      "full; see cache_marks in cordon-models(5)");
}

/* The size of the conversation by the server's count, or -1 if that cannot be believed. */
static int64_t counted_tokens(struct sending *sending, const struct llm_counts *counts)
{
    struct llm_chat *chat = sending->chat;
    if (counts->input <= 0 || counts->output < 0)
        return -1;
    if (counts->input * 5 >= chat->estimate * 3)
        return counts->input + counts->output;
    if (chat->estimate >= COMPARED_TOKENS_MIN && !chat->warned) {
        AUTO_FREE char *text = xasprintf(
            "the server counted %" PRId64 " tokens in a prompt of about %" PRId64
            ", so it may have cut the prompt; give it a larger window, or lower --context-tokens",
            counts->input, chat->estimate);
        warn(sending, text);
        chat->warned = true;
    }
    return -1;
}

/* One bad call in the history would make some servers reject every later request. */
static void make_replayable(struct llm_part *part, const struct llm_call *call)
{
    AUTO_JSON *strict = NULL;
    if (json_parse(buf_str(&part->body), part->body.len, 0, &strict, NULL) == 0 &&
        cJSON_IsObject(strict))
        return;
    buf_truncate(&part->body, 0);
    if (call->arguments)
        json_print(&part->body, call->arguments);
    else
        buf_add_str(&part->body, "{}");
}

static void take_native_calls(struct llm_reply *reply, struct llm_turn *turn)
{
    for (size_t i = 0; i < turn->part_count; i++) {
        struct llm_part *part = &turn->parts[i];
        if (!part->is_call)
            continue;
        for (size_t other = 0; part->id && other < reply->call_count; other++)
            if (streq(part->id, reply->calls[other].id) && !turn->format->optional_ids)
                free(TAKE(part->id));
        if (!part->id && !turn->format->optional_ids)
            part->id = fs_random_name(CALL_ID_DIGITS);
        part->name = part->name ? part->name : xstrdup("unknown");

        struct llm_call *call = PUSH(reply->calls, reply->call_count);
        call->id = part->id ? xstrdup(part->id) : fs_random_name(CALL_ID_DIGITS);
        call->name = xstrdup(part->name);
        if (part->had_nul)
            llm_call_reject_nul(call);
        llm_arguments_read(call, buf_str(&part->body), part->body.len);
        make_replayable(part, call);
    }
}

static enum llm_end end_of(const struct llm *llm, const struct llm_turn *turn)
{
    const struct llm_counts *counts = &turn->counts;
    /* A server that may not shift its window reports the window's end as the cap. */
    bool at_window = counts->input >= 0 && counts->output >= 0 && !llm->info.context_guessed &&
                     counts->output < llm->info.reply_tokens &&
                     counts->input + counts->output >= llm->info.context_tokens - WINDOW_SLACK;
    switch (turn->stop) {
    case LLM_STOP_LENGTH:
        return at_window ? LLM_OVERFLOW : LLM_CUT_OFF;
    case LLM_STOP_WINDOW:
        return LLM_OVERFLOW;
    case LLM_STOP_REFUSED:
        return LLM_REFUSED;
    default:
        /* A compatible server may close a call that the cap cut short, and call that a normal end.
         */
        return turn->call_count && counts->output == llm->info.reply_tokens ? LLM_CUT_OFF
                                                                            : LLM_COMPLETE;
    }
}

/* Turns a turn that has stopped into the reply, unless it is empty: that sets its failure. */
static void take_turn(struct sending *sending, struct llm_attempt *attempt)
{
    struct llm_chat *chat = sending->chat;
    struct llm_reply *reply = sending->reply;
    struct llm_turn *turn = &attempt->turn;
    AUTO_PRINTED printed = {0};
    const struct llm_callable callable = {turn->call_count ? NULL : chat->tools,
                                          sending->listener->means_tool, sending->listener->data};
    llm_printed_read(buf_str(&turn->text), &callable, &printed);
    enum llm_end end = printed.count > LLM_CALLS_MAX ? LLM_CUT_OFF : end_of(chat->llm, turn);
    if (end == LLM_COMPLETE && !printed.prose.len && !printed.count && !turn->call_count) {
        llm_failure_set(&turn->failure, LLM_FAILURE_EMPTY, "the reply was empty");
        return;
    }

    llm_attempt_show_rest(attempt, buf_str(&printed.prose));
    AUTO_BUF text = {0};
    llm_redact(chat->llm, &text, buf_str(&printed.prose), printed.prose.len);
    free(reply->text);
    reply->text = buf_take(&text);
    llm_redact(chat->llm, &text, buf_str(&turn->reasoning), turn->reasoning.len);
    reply->reasoning = text.len ? buf_take(&text) : NULL;
    if (end != LLM_COMPLETE) {
        end_with(sending, end, turn->stop_name);
        return;
    }

    reply->end = LLM_COMPLETE;
    watch_cache(sending, &turn->counts);
    reply->calls = TAKE(printed.calls);
    reply->call_count = printed.count;
    printed.count = 0;
    for (size_t i = 0; i < reply->call_count; i++)
        reply->calls[i].id = fs_random_name(CALL_ID_DIGITS);
    take_native_calls(reply, turn);
    AUTO_JSON *messages = cJSON_CreateArray();
    turn->format->finish(turn, messages);
    llm_chat_add_reply(chat, reply, turn, messages, counted_tokens(sending, &turn->counts));
}

static void take_sample(struct sending *sending, const struct llm_turn *turn)
{
    const struct llm_sample *sample = sending->chat->sample;
    const char *text = buf_str(&turn->text);
    /* llama.cpp may repeat the start. */
    text = text_after(text, sample->start ?: "") ?: text;
    size_t len = strlen(text);
    for (const char *const *stop = sample->stops; stop && *stop; stop++) {
        const char *at = strstr(text, *stop);
        len = at && (size_t)(at - text) < len ? (size_t)(at - text) : len;
    }
    AUTO_BUF clean = {0};
    llm_redact(sending->chat->llm, &clean, text, len);
    free(sending->reply->text);
    sending->reply->text = buf_take(&clean);
    enum llm_end end = text[len] ? LLM_COMPLETE : end_of(sending->chat->llm, turn);
    end_with(sending, end, end == LLM_COMPLETE ? NULL : turn->stop_name);
}

static enum step give_up(const struct sending *sending, const struct llm_failure *failure,
                         struct error *err)
{
    const struct llm *llm = sending->chat->llm;
    AUTO_FREE char *words = llm_quote(llm, failure->message);
    AUTO_FREE char *after = xasprintf(" after %" PRId64 " tries", sending->tries);
    if (failure->kind == LLM_FAILURE_UNREACHABLE)
        error_record(err, 0, false, "cannot reach the model server at %s: %s", llm->endpoint.shown,
                     words);
    else
        error_record(err, 0, false, "the model server at %s failed%s: %s", llm->endpoint.shown,
                     sending->tries > 1 ? after : "", words);

    const char *variable =
        llm->key_variable ?: cJSON_GetStringValue(json_first(llm->provider.facts, "key"));
    AUTO_FREE char *wait = units_format_duration(failure->wait_ms > 0 ? failure->wait_ms : 0);
    if (failure->hint)
        error_record_hint(err, "%s", failure->hint);
    else if (failure->kind == LLM_FAILURE_KEY)
        error_record_hint(err, "%s %s", llm->key_variable ? "check the key in" : "set", variable);
    else if (failure->kind == LLM_FAILURE_NOT_FOUND || failure->kind == LLM_FAILURE_GARBLED)
        error_record_hint(err,
                          "check that the base URL is right, and that the server speaks the "
                          "%s API and has the model %s",
                          llm->provider.name, llm->model);
    else if (failure->kind == LLM_FAILURE_UNREACHABLE)
        error_record_hint(err, "start the server, or correct the base URL");
    else if (failure->wait_ms > LONGEST_WAIT_MS)
        error_record_hint(err, "the server asks for a pause of %s", wait);
    return STEP_FAILED;
}

/* Only a busy or briefly absent server is worth every try. */
static int64_t tries_for(const struct llm *llm, enum llm_failure_kind kind)
{
    switch (kind) {
    case LLM_FAILURE_PASSING:
        return llm->tries;
    case LLM_FAILURE_UNREACHABLE:
        return llm->reached ? llm->tries : 2;
    case LLM_FAILURE_STALLED:
    case LLM_FAILURE_GARBLED:
    case LLM_FAILURE_EMPTY:
        return 3;
    default:
        return 1;
    }
}

static int64_t wait_for(const struct llm_failure *failure, int64_t tries)
{
    if (failure->wait_ms >= 0)
        return failure->wait_ms;
    if (failure->kind == LLM_FAILURE_EMPTY || failure->kind == LLM_FAILURE_STALLED)
        return 0;
    int64_t wait = FIRST_WAIT_MS;
    for (; tries > 1 && wait < LONGEST_BACKOFF_MS; tries--)
        wait *= 2;
    wait = wait < LONGEST_BACKOFF_MS ? wait : LONGEST_BACKOFF_MS;
    /* Attempts that run side by side should not come back together. */
    return wait - clock_wall_ns() / 1000 % (wait / 4);
}

/* Returns whether the request can now be put in a way that the server may take. */
static bool adapt(struct sending *sending, const struct llm_failure *failure,
                  const struct llm_advice *advice)
{
    struct llm *llm = sending->chat->llm;
    if (advice->reply_tokens && advice->reply_tokens < llm->info.reply_tokens) {
        llm->info.reply_tokens = advice->reply_tokens;
        return true;
    }
    if (sending->chat->picture_count &&
        (advice->quirk == LLM_QUIRK_JOINED_RESULTS ||
         (!advice->quirk && failure->kind == LLM_FAILURE_FINAL && !failure->hint))) {
        AUTO_FREE char *words = llm_quote(llm, failure->message);
        AUTO_FREE char *text = xasprintf("trying without the picture: %s", words);
        warn(sending, text);
        llm_chat_drop_pictures(sending->chat);
        return true;
    }
    llm->quirks |= advice->quirk;
    if (advice->quirk == LLM_QUIRK_NO_TOOLS)
        warn(sending, "the server takes no tools for this model, so they are described in the "
                      "prompt instead");
    return advice->quirk;
}

static void learn_window(struct llm_info *info, int64_t window)
{
    if (window < LLM_WINDOW_MIN || (window >= info->context_tokens && !info->context_guessed))
        return;
    info->context_tokens = window;
    info->context_guessed = false;
    if (info->reply_tokens > window / 2)
        info->reply_tokens = window / 2;
}

static enum step recover(struct sending *sending, struct llm_failure *failure, struct error *err)
{
    struct llm *llm = sending->chat->llm;
    const struct llm_listener *listener = sending->listener;
    struct llm_advice advice = llm_errors_explain(llm->errors, llm->quirks, failure);
    if (adapt(sending, failure, &advice))
        return STEP_AGAIN;
    if (failure->kind == LLM_FAILURE_OVERFLOW) {
        learn_window(&llm->info, advice.window);
        return end_with(sending, LLM_OVERFLOW, failure->message);
    }

    int64_t wait = wait_for(failure, ++sending->tries);
    if (++sending->tries_of[failure->kind] >= tries_for(llm, failure->kind) ||
        sending->tries >= llm->tries || wait > LONGEST_WAIT_MS)
        return failure->kind == LLM_FAILURE_EMPTY ? end_with(sending, LLM_EMPTY, failure->message)
                                                  : give_up(sending, failure, err);
    AUTO_FREE char *why = llm_quote(llm, failure->message);
    if (listener->retry)
        listener->retry(listener->data, why, wait);
    int64_t until = clock_deadline(wait);
    for (int left; (left = clock_left(until)) > 0 && !llm_is_cancelled(listener);)
        poll(NULL, 0, left < POLL_MS ? left : POLL_MS);
    return STEP_AGAIN;
}

static enum step try_once(struct sending *sending, struct error *err)
{
    struct llm *llm = sending->chat->llm;
    if (llm->effort && llm->quirks & LLM_QUIRK_NO_THINKING) {
        warn(sending, "this model does not take that --effort, so it is left out");
        free(TAKE(llm->effort));
    }
    AUTO_BUF body = {0};
    if (llm_chat_request(sending->chat, &body, err) < 0)
        return STEP_FAILED;
    AUTO_ATTEMPT attempt = {0};
    llm_attempt_run(&attempt, sending->chat, sending->listener, &body);
    buf_free(&body);
    add_usage(sending, &attempt.turn);
    if (attempt.cancelled)
        return end_with(sending, LLM_CANCELLED, NULL);
    if (!attempt.turn.failure.kind && sending->chat->sample)
        take_sample(sending, &attempt.turn);
    else if (!attempt.turn.failure.kind)
        take_turn(sending, &attempt);
    return attempt.turn.failure.kind ? recover(sending, &attempt.turn.failure, err) : STEP_DONE;
}

int llm_chat_send(struct llm_chat *chat, const struct llm_listener *listener,
                  struct llm_reply *reply, struct error *err)
{
    static const struct llm_listener nobody = {0};
    *reply = (struct llm_reply){.end = LLM_EMPTY, .text = xstrdup(""), .usage = LLM_NO_USAGE};
    reply->estimated_cost_usd = chat->llm->facts.price ? 0 : -1;
    struct sending sending = {chat, listener ? listener : &nobody, reply};
    if (llm_check_cost(chat->llm, err) < 0)
        return -1;
    llm_chat_close_calls(chat);
    if (llm_chat_is_answered(chat))
        return error_set(err, "the conversation has nothing for the model to answer");

    /* Some servers would cut such a prompt and say nothing. */
    const struct llm_info *info = &chat->llm->info;
    if (!info->context_guessed && llm_chat_tokens(chat) >= info->context_tokens) {
        AUTO_FREE char *detail =
            xasprintf("a prompt of about %" PRId64 " tokens does not fit a window of %" PRId64,
                      llm_chat_tokens(chat), info->context_tokens);
        return end_with(&sending, LLM_OVERFLOW, detail);
    }
    enum step step = STEP_AGAIN;
    while (step == STEP_AGAIN)
        step = try_once(&sending, err);
    return step == STEP_FAILED ? -1 : 0;
}

int llm_sample(struct llm *llm, const struct llm_sample *sample,
               const struct llm_listener *listener, struct llm_reply *reply, struct error *err)
{
    struct llm_chat *chat = llm_chat_new(llm, sample->system, NULL, 0, NULL);
    chat->sample = sample;
    llm_chat_add_user(chat, sample->user);
    int sent = llm_chat_send(chat, listener, reply, err);
    llm_chat_free(chat);
    return sent;
}
