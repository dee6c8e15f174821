#include "agent/terminal/status.h"

#include "common/base/clock.h"
#include "common/base/remark.h"
#include "common/base/text.h"

#include <inttypes.h>

static void set_activity(struct status *status, const char *verb, const char *subject)
{
    AUTO_FREE char *last = status->activity;
    status->activity = xasprintf("%s%s", verb, subject ?: "");
    if (!last || !streq(last, status->activity))
        status->since = clock_ms();
}

void status_begin(struct status *status)
{
    status->busy = true;
    set_activity(status, "working", NULL);
}

void status_note(struct status *status, const cJSON *event)
{
    static const char *const counts[] = {"prompt_tokens", "cost_usd"};
    if (json_is(event, "type", "ready")) {
        status_free(status);
        *status = (struct status){.planning = json_get_bool(event, "planning", false),
                                  .state = cJSON_Duplicate(event, true)};
    } else if (!status->state) {
        return;
    } else if (json_is(event, "type", "step")) {
        set_activity(status, "asking the model", NULL);
        for (size_t i = 0; i < ARRAY_LEN(counts); i++)
            if (cJSON_IsNumber(json_get(event, counts[i])))
                json_set(status->state, counts[i], cJSON_Duplicate(json_get(event, counts[i]), 0));
    } else if (json_is(event, "type", "prompt")) {
        json_set(status->state, "began", cJSON_CreateTrue());
    } else if (json_is(event, "type", "call")) {
        set_activity(status, "running ", json_get_string(event, "name"));
    } else if (json_is(event, "type", "progress")) {
        set_activity(status, "running ", json_get_string(event, "command"));
    } else if (json_is(event, "type", "reply") || json_is(event, "type", "answer") ||
               json_is(event, "type", "check")) {
        set_activity(status, "working", NULL);
    }
}

void status_draw_activity(const struct status *status, struct rows *out)
{
    int64_t seconds = (clock_ms() - status->since) / 1000;
    AUTO_FREE char *text = xasprintf("%s, %" PRId64 " s", status->activity ?: "", seconds);
    if (status->stopping)
        rows_clip(out, "", ROWS_DIM, "stopping");
    else if (status->activity)
        rows_clip(out, ROWS_DIM "Esc stops: " ROWS_PLAIN, ROWS_DIM,
                  seconds ? text : status->activity);
}

/* In a narrow terminal it is the model's name that gives way. */
void status_draw(const struct status *status, struct rows *out)
{
    int64_t window = json_get_int(status->state, "context_tokens", 0);
    if (window <= 0) {
        rows_clip(out, "", ROWS_DIM, "starting");
        return;
    }
    AUTO_BUF rest = {0};
    const cJSON *cost = json_get(status->state, "cost_usd");
    buf_printf(&rest, " | %" PRId64 "%% of %" PRId64 "k",
               100 * json_get_int(status->state, "prompt_tokens", 0) / window, window / 1000);
    if (cJSON_IsNumber(cost) && cost->valuedouble > 0)
        buf_printf(&rest, " | $%.*f", cost->valuedouble < 0.1 ? 4 : 2, cost->valuedouble);
    buf_add_str(&rest, status->planning ? " | plan" : "");
    AUTO_ROWS name = {.width = out->width - (int)rest.len};
    rows_clip(&name, "", "", json_get_string(status->state, "model") ?: "");
    AUTO_FREE char *line = xasprintf("%s%s", name.lines.items[0], rest.data);
    rows_clip(out, "", ROWS_DIM, line);
}

void status_say_goodbye(const struct status *status)
{
    const char *box = json_get_string(status->state, "box");
    if (!json_get_bool(status->state, "began", false))
        return;
    AUTO_BUF option = {0};
    if (!streq(box, text_env("CORDON_BOX") ?: "default")) {
        buf_add_str(&option, " -b ");
        text_add_shell_word(&option, box);
    }
    remark("'cordon agent --resume%s' goes on with this conversation", buf_str(&option));
}

void status_free(struct status *status)
{
    json_free(&status->state);
    free(TAKE(status->activity));
}
