#include "agent/guided/search.h"

#include "agent/guided/coverage.h"
#include "agent/guided/edit.h"
#include "agent/guided/judge.h"
#include "agent/guided/question.h"
#include "common/base/text.h"

#include <math.h>

enum {
    LINES_PER_VISIT = 8,
    SAMPLES_PER_LINE = 3,
    MAX_HUNKS = 3,
    MAX_REWRITE_LINES = 30, /* of a function that a small model can write anew */
    NAMED_SUSPECTS = 5,
    PROBE_SPARE_MS = 120 * 1000, /* probes slow the code, and may need more of it compiled */
    FRUITLESS_TURNS = 3,
    /* In samples: without a new edit or a new suspect, after a partial repair, and for one of
       several tests. */
    IDLE_SAMPLES = 60,
    PARTIAL_SAMPLES = 40,
    TURN_SAMPLES = 250,
};

struct search {
    const struct guided_job *job;
    struct code code;
    struct suspects suspects;
    struct judge judge;
    bool stopped;
    size_t samples, idle, since_repair;
};

static void free_search(struct search *search)
{
    judge_free(&search->judge);
    suspects_free(&search->suspects);
    code_free(&search->code);
}

static bool goes_on(const struct search *search)
{
    return !search->stopped && !search->judge.best->complete && search->idle < IDLE_SAMPLES &&
           search->since_repair < PARTIAL_SAMPLES &&
           (search->judge.goals.len == 1 || search->samples < TURN_SAMPLES);
}

/* Takes what a question returned, and returns whether it has an answer. */
static bool count_sample(struct search *search, int asked)
{
    search->stopped |= asked == 0;
    search->samples++;
    search->idle++;
    search->since_repair += search->judge.best->mended > 0;
    return asked > 0;
}

static int try_edit(struct search *search, const struct code_function *function, size_t first,
                    size_t end, const struct strv *lines, struct error *err)
{
    size_t tested = search->judge.tested;
    int judged = judge_edit(&search->judge, function, first, end, lines, err);
    if (search->judge.tested > tested)
        search->idle = 0;
    return judged;
}

/* Tries `code` in the place of a line, whose comment stays. */
static int try_line(struct search *search, const struct code_function *function, size_t line,
                    const char *code, struct error *err)
{
    const char *old = function->file->lines.items[line];
    AUTO_STRV lines = {0};
    strv_printf(&lines, "%s%s", code, old + edit_code_len(old, function->file->comment));
    return try_edit(search, function, line, line + 1, &lines, err);
}

/* How much of a line the model is given at least: its first token, or a function's name. It is 0
 * for a line with nothing to ask about, such as a comment or a lone keyword. */
static size_t least_kept(const struct code_function *function, size_t line)
{
    const char *text = function->file->lines.items[line];
    size_t signature = code_signature(function);
    size_t body = function->statement_count ? function->statements[0]
                                            : signature + (signature + 1 < function->end);
    const char *name = line == signature ? edit_find_word(text, function->name) : NULL;
    size_t kept = edit_skip_token(text, name ? (size_t)(name - text) : 0);
    const char *start = text + edit_indent(text);
    if (line < body || text_after(start, "/*") || text_after(start, "* "))
        return 0;
    for (size_t at = kept, len = edit_code_len(text, function->file->comment); at < len; at++)
        if (!strchr(" ()[]{},;:", text[at]))
            return kept;
    return 0;
}

/* Lets the model finish a line. Where it departs from the line, that one difference is tried, then
 * its whole line, and then it is led past that place. Returns whether it wrote the line as it is.
 */
static int sample_line(struct search *search, const struct code_function *function, size_t line,
                       struct error *err)
{
    const struct code_file *file = function->file;
    struct question question = {search->job, &search->suspects, function};
    const char *whole = file->lines.items[line];
    AUTO_FREE char *old = xstrndup(whole, edit_code_len(whole, file->comment));
    size_t least = least_kept(function, line), kept = least;
    for (int i = 0; i < SAMPLES_PER_LINE && goes_on(search); i++) {
        AUTO_BUF new = {0};
        int asked = question_line(&question, line, kept, &new, err);
        if (!count_sample(search, asked))
            return asked;
        buf_truncate(&new, edit_code_len(new.data, file->comment));
        size_t at;
        AUTO_FREE char *small = edit_first_difference(old, new.data, &at);
        if (!small)
            return kept == least;
        if (try_line(search, function, line, small, err) < 0 ||
            try_line(search, function, line, new.data, err) < 0)
            return -1;
        kept = edit_skip_token(old, at > kept ? at : kept);
        if (!old[kept + strspn(old + kept, " ()[]{},;:\"'")])
            break;
    }
    return 0;
}

/* Goes down the likeliest lines, so that each prompt only adds to the one before. A line that has
 * been asked about becomes less likely, and more so if the model agreed with it. */
static int walk_lines(struct search *search, struct suspect *suspect, struct error *err)
{
    const struct code_function *function = suspect->function;
    size_t count = function->end - function->first, chosen_count = 0;
    AUTO_FREE bool *chosen = xcalloc(count, sizeof(*chosen));
    for (double top = 0; chosen_count < LINES_PER_VISIT; chosen_count++) {
        size_t best = count;
        for (size_t i = 0; i < count; i++)
            if (!chosen[i] && suspect->lines[i] > top / 3 &&
                (best == count || suspect->lines[i] > suspect->lines[best]) &&
                least_kept(function, function->first + i))
                best = i;
        if (best == count)
            break;
        chosen[best] = true;
        top = top > 0 ? top : suspect->lines[best];
    }
    for (size_t i = 0; i < count; i++) {
        int agreed = chosen[i] ? sample_line(search, function, function->first + i, err) : 0;
        if (agreed < 0)
            return -1;
        if (chosen[i])
            suspect->lines[i] /= agreed ? 4 : 1.5;
    }
    return 0;
}

/* Of a function with a few differences, each is first tried alone: the smallest repair is the one
 * wanted, and one difference may be right where another is wrong. */
static int sample_function(struct search *search, const struct code_function *function, bool blind,
                           struct error *err)
{
    struct question question = {search->job, &search->suspects, function};
    AUTO_STRV new = {0};
    int asked = question_function(&question, blind, &new, err);
    if (!count_sample(search, asked) || !new.len)
        return asked < 0 ? -1 : 0;
    size_t first = code_signature(function), count = 0;
    struct strv old = {.items = function->file->lines.items + first, .len = function->end - first};
    struct edit_hunk hunks[MAX_HUNKS], hunk = {0};
    for (; edit_next_hunk(&old, &new, &hunk); count++)
        hunks[count % MAX_HUNKS] = hunk;
    for (size_t i = 0; count <= MAX_HUNKS && i < count; i++) {
        struct strv lines = {.items = new.items + hunks[i].new_at,
                             .len = hunks[i].new_end - hunks[i].new_at};
        if (try_edit(search, function, first + hunks[i].old_at, first + hunks[i].old_end, &lines,
                     err) < 0)
            return -1;
    }
    return try_edit(search, function, first, function->end, &new, err);
}

/* All that one visit asks is about one function, which the server then has in its cache. */
static int visit(struct search *search, struct suspect *suspect, struct error *err)
{
    const struct code_function *function = suspect->function;
    bool by_line = search->job->model->continues_replies;
    size_t body = function->statement_count ? function->statements[0] : function->first;
    size_t samples = search->samples;
    if (by_line && walk_lines(search, suspect, err) < 0)
        return -1;
    /* A whole function costs as much as all its lines, so it waits for the second visit. */
    bool whole = !by_line || (suspect->visits && function->end - body <= MAX_REWRITE_LINES);
    suspect->visits++;
    if (whole && goes_on(search) && sample_function(search, function, suspect->visits % 2, err) < 0)
        return -1;
    if (suspect->visits == 1)
        search->idle = 0;
    search->idle += search->samples == samples;
    return 0;
}

/* The best odds for the price: a short function is settled in a few samples. */
static struct suspect *choose(const struct suspects *suspects)
{
    struct suspect *best = NULL;
    double best_odds = -1;
    for (size_t i = 0; i < suspects->count; i++) {
        struct suspect *suspect = &suspects->items[i];
        const struct code_function *function = suspect->function;
        double lines = (double)(function->statement_count ?: function->end - function->first);
        double odds =
            suspect->score / sqrt(fmin(lines, LINES_PER_VISIT) + 1) / pow(suspect->visits + 1, 1.5);
        if (odds > best_odds) {
            best = suspect;
            best_odds = odds;
        }
    }
    return best;
}

static void name_suspects(const struct search *search)
{
    AUTO_STRV names = {0};
    for (size_t i = 0; i < search->suspects.count && i < NAMED_SUSPECTS; i++) {
        const struct code_function *function = search->suspects.items[i].function;
        strv_printf(&names, "%s (%s:%zu)", function->name, function->file->path,
                    function->first + 1);
    }
    AUTO_FREE char *list = strv_join(&names, ", ");
    report_remark(search->job->report, "steering by %s; the likeliest suspects: %s",
                  search->judge.goals.items[0], list);
}

int guided_search(const struct guided_job *job, size_t turn, struct guided_repair *out,
                  struct error *err)
{
    CLEANUP(free_search) struct search search = {.job = job, .judge = {.job = job, .best = out}};
    struct judge *judge = &search.judge;
    struct suspects *suspects = &search.suspects;
    if (code_open(&search.code, job->runner, err) < 0 || judge_open(judge, turn, err) < 0)
        return -1;
    if (!judge->goals.len)
        return GUIDED_NO_FAILURE;
    if (suspects_find(job, &search.code, judge->goals.items[0], judge->output, suspects, err) < 0 ||
        coverage_refine(job, judge->warm.box, &judge->goals, judge->all_ms + PROBE_SPARE_MS,
                        suspects, err) < 0)
        return -1;
    bool is_last = turn + 1 >= judge->goals.len || turn + 1 >= FRUITLESS_TURNS;
    if (!suspects->count)
        return is_last ? GUIDED_NO_SUSPECT : GUIDED_PAUSED;
    name_suspects(&search);
    while (goes_on(&search)) {
        if (visit(&search, choose(suspects), err) < 0)
            return -1;
    }
    return search.idle >= IDLE_SAMPLES && is_last && !out->path ? GUIDED_EXHAUSTED : GUIDED_PAUSED;
}
