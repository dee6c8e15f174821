#include "agent/guided/suspects.h"

#include "agent/guided/edit.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/replica/replica.h"

enum {
    MAX_FRAMES = 40,
    MAX_DEPTH = 6,
    MAX_FOLLOWED = 40, /* functions at each depth */
    MAX_FILES = 12,
    TEST_LINES = 8,
    TEST_BYTES = 700,
    FAILURE_BYTES = 500,
    FAILURE_LINE_BYTES = 200,
    QUERY_BYTES = 4000,
};

/* How much each clue counts. A callee gets a share of its caller's weight, and a name that is not
 * called a share of that. */
static const double IN_TRACEBACK = 1, IN_FAILING_LINE = 1, IN_TEST = 0.5, IN_TASK = 0.7,
                    IN_MAP = 0.3, IN_SAME_FILE = 0.02, CALLEE_SHARE = 0.7, UNCALLED_SHARE = 0.4;
/* Beside a line of the traceback. */
static const double PLAIN_LINE = 0.6;

struct frame {
    char *path; /* from the root, or the end of such a path */
    size_t line;
};

struct mention {
    double weight;
    const struct code_file *from;
    size_t definitions, nearby; /* of the name: in all, and in `from` */
};

struct ranking {
    const struct guided_job *job;
    struct code *code;
    struct frame *frames;
    size_t frame_count;
    struct table mentions; /* by name, those that are still to be looked up */
};

static void free_mentions(struct table *mentions)
{
    for (size_t i = 0; i < mentions->cap; i++)
        free(mentions->slots[i].value);
    table_free(mentions);
    *mentions = (struct table){0};
}

static void free_ranking(struct ranking *ranking)
{
    for (size_t i = 0; i < ranking->frame_count; i++)
        free(ranking->frames[i].path);
    free(ranking->frames);
    free_mentions(&ranking->mentions);
}

static void note_frame(struct ranking *ranking, const char *file, int64_t line)
{
    file = replica_strip_root(file);
    const char *path = *file == '/' ? path_below(file, ranking->job->runner->workspace->root)
                                    : text_after(file, "./") ?: file;
    if (!path || line < 1 || ranking->frame_count == MAX_FRAMES)
        return;
    for (size_t i = 0; i < ranking->frame_count; i++)
        if (ranking->frames[i].line == (size_t)line - 1 && streq(ranking->frames[i].path, path))
            return;
    *PUSH(ranking->frames, ranking->frame_count) = (struct frame){xstrdup(path), line - 1};
}

static void add_failure_line(struct buf *failure, const char *line)
{
    line += edit_indent(line);
    AUTO_FREE char *cut = xstrndup(line, text_utf8_cut(line, strlen(line), FAILURE_LINE_BYTES));
    if (failure->len < FAILURE_BYTES && !strstr(buf_str(failure), cut))
        buf_printf(failure, "%s\n", cut);
}

/* Keeps the lines that state the failure, with what is indented below them. Output that has none
 * says most at its end. */
static void read_output(struct ranking *ranking, const char *output, struct buf *failure)
{
    AUTO_STRV lines = {0};
    strv_split(&lines, output, strlen(output), '\n');
    size_t below = SIZE_MAX;
    for (size_t i = 0; i < lines.len; i++) {
        const char *line = lines.items[i];
        struct failure_line read =
            failures_read_line(ranking->job->runner->rules, line, strlen(line));
        if (read.file)
            note_frame(ranking, read.file, read.line);
        if (read.is_error || read.file || edit_indent(line) <= below)
            below = read.is_error ? edit_indent(line) : SIZE_MAX;
        if (below != SIZE_MAX)
            add_failure_line(failure, line);
        free(read.file);
    }
    for (size_t i = failure->len    ? lines.len
                    : lines.len > 4 ? lines.len - 4
                                    : 0;
         i < lines.len; i++)
        add_failure_line(failure, lines.items[i]);
}

static void mention(struct ranking *ranking, const char *text, const struct code_file *from,
                    double weight)
{
    for (size_t len; *text; text += len ?: 1) {
        for (len = 0; edit_is_word_char(text[len]);)
            len++;
        if (!len)
            continue;
        struct table_slot *slot = table_slot(&ranking->mentions, text, len);
        struct mention *best = slot->value = slot->value ?: xcalloc(1, sizeof(*best));
        double share = !from || text[len] == '(' ? weight : weight * UNCALLED_SHARE;
        if (share > best->weight)
            *best = (struct mention){share, from};
    }
}

static void mention_lines(struct ranking *ranking, const struct code_file *file, size_t first,
                          size_t end, double weight)
{
    for (size_t i = first; i < end && i < file->lines.len; i++) {
        const char *line = file->lines.items[i];
        AUTO_FREE char *code = xstrndup(line, edit_code_len(line, file->comment));
        mention(ranking, code, file, weight);
    }
}

/* Rust keeps its unit tests in a module of the file that they test. */
static bool is_test(const struct ranking *ranking, const struct code_function *function)
{
    return !ranking->job->is_source(ranking->job->data, function->file->path) ||
           streq(function->parent, "tests") || streq(function->parent, "test");
}

static bool is_at(const struct code_function *function, const struct frame *frame)
{
    const char *path = function->file->path;
    size_t extra = strlen(path) - strlen(frame->path);
    return text_ends_with(path, frame->path) && (!extra || path[extra - 1] == '/') &&
           function->first <= frame->line && frame->line < function->end;
}

/* Takes the test's lines from `first` up to the one that fails, or to its end. */
static int read_test(struct ranking *ranking, struct code_file *file, size_t first, size_t end,
                     bool fails_at_end, struct buf *excerpt, struct error *err)
{
    if (code_read(ranking->code, file, err) < 0)
        return -1;
    if (end > file->lines.len)
        return 0;
    size_t failing = end - 1;
    while (fails_at_end && end < file->lines.len && end < failing + TEST_LINES &&
           edit_open_brackets(file->lines.items + failing, end - failing, file->comment) > 0)
        end++;
    mention_lines(ranking, file, first, end, IN_TEST);
    if (fails_at_end)
        mention_lines(ranking, file, failing, end, IN_FAILING_LINE);
    if (excerpt->len)
        return 0;
    size_t from = fails_at_end && failing > first + TEST_LINES ? failing - TEST_LINES : first;
    do {
        buf_truncate(excerpt, 0);
        code_add_lines(file, from++, end, excerpt);
    } while (excerpt->len > TEST_BYTES);
    return 0;
}

static int weigh_frame(struct ranking *ranking, const struct frame *frame, struct buf *excerpt,
                       struct error *err)
{
    struct code *code = ranking->code;
    bool placed = false;
    for (size_t i = 0; i < code->count; i++) {
        struct code_function *function = code->functions[i];
        if (!is_at(function, frame))
            continue;
        placed = true;
        if (!is_test(ranking, function))
            function->weight = IN_TRACEBACK;
        else if (read_test(ranking, function->file, function->first, frame->line + 1, true, excerpt,
                           err) < 0)
            return -1;
    }
    if (placed)
        return 0;
    /* A script, or a test that is a callback without a name. */
    const struct workspace *workspace = ranking->job->runner->workspace;
    AUTO_FREE char *absolute = path_absolute(workspace->cwd, frame->path);
    const char *path = path_below(absolute, workspace->root);
    struct code_file *file = code_file(code, frame->path);
    if (code_read(code, file, err) < 0)
        return -1;
    if (!file->lines.len && path && code_read(code, file = code_file(code, path), err) < 0)
        return -1;
    if (frame->line >= file->lines.len)
        return 0;
    size_t first = frame->line, indent = edit_indent(file->lines.items[first]);
    while (first && frame->line - first < TEST_LINES &&
           (!*file->lines.items[first] || edit_indent(file->lines.items[first]) >= indent))
        first--;
    return read_test(ranking, file, first, frame->line + 1, true, excerpt, err);
}

/* The mention of a function: by its name, or else by that of its class. */
static struct mention *mention_of(const struct ranking *ranking,
                                  const struct code_function *function)
{
    return table_get(&ranking->mentions, function->name)
               ?: table_get(&ranking->mentions, function->parent);
}

/* Shares each mention's weight among the functions that it may mean. */
static int weigh_mentions(struct ranking *ranking, struct error *err)
{
    struct code *code = ranking->code;
    AUTO_STRV names = {0};
    for (size_t i = 0; i < ranking->mentions.cap; i++)
        if (ranking->mentions.slots[i].key)
            strv_add(&names, ranking->mentions.slots[i].key);
    if (code_find(code, &(struct code_query){.names = &names}, err) < 0)
        return -1;
    for (size_t i = 0; i < code->count; i++) {
        struct mention *found = mention_of(ranking, code->functions[i]);
        if (found) {
            found->definitions++;
            found->nearby += code->functions[i]->file == found->from;
        }
    }
    for (size_t i = 0; i < code->count; i++) {
        struct code_function *function = code->functions[i];
        const struct mention *found = mention_of(ranking, function);
        if (found && !function->followed)
            function->weight +=
                found->weight /
                (double)(function->file == found->from ? found->nearby : found->definitions);
    }
    free_mentions(&ranking->mentions);
    return 0;
}

static int compare_weights(const void *a, const void *b)
{
    const struct code_function *one = *(struct code_function *const *)a;
    const struct code_function *other = *(struct code_function *const *)b;
    if (one->weight != other->weight)
        return one->weight < other->weight ? 1 : -1;
    return strcmp(one->file->path, other->file->path)
               ?: (one->first > other->first) - (one->first < other->first);
}

static void sort_functions(struct code *code)
{
    if (code->count)
        qsort(code->functions, code->count, sizeof(struct code_function *), compare_weights);
}

static int follow_callees(struct ranking *ranking, const char *id, struct buf *excerpt,
                          struct error *err)
{
    struct code *code = ranking->code;
    sort_functions(code);
    for (size_t i = 0, followed = 0; i < code->count && followed < MAX_FOLLOWED; i++) {
        struct code_function *function = code->functions[i];
        if (function->followed || function->weight <= 0)
            continue;
        function->followed = true;
        followed++;
        if (code_read(code, function->file, err) < 0)
            return -1;
        mention_lines(ranking, function->file, function->first, function->end,
                      function->weight * CALLEE_SHARE);
        if (!excerpt->len && is_test(ranking, function) && edit_find_word(id, function->name) &&
            read_test(ranking, function->file, function->first, function->end, false, excerpt,
                      err) < 0)
            return -1;
    }
    return 0;
}

/* The other functions of the likeliest files are suspects too, since an operator or a table may
 * call them without their names. */
static int list_suspects(struct ranking *ranking, struct suspects *out, struct error *err)
{
    struct code *code = ranking->code;
    sort_functions(code);
    AUTO_STRV paths = {0};
    for (size_t i = 0; i < code->count && paths.len < MAX_FILES; i++)
        if (code->functions[i]->weight > 0 && !is_test(ranking, code->functions[i]))
            strv_add_unique(&paths, code->functions[i]->file->path);
    if (code_find(code, &(struct code_query){.paths = &paths, .statements = true}, err) < 0)
        return -1;
    for (size_t i = 0; i < code->count; i++) {
        struct code_function *function = code->functions[i];
        if (!strv_contains(&paths, function->file->path) || is_test(ranking, function))
            continue;
        if (code_read(code, function->file, err) < 0)
            return -1;
        if (function->end > function->file->lines.len)
            continue;
        size_t count = function->end - function->first;
        struct suspect *suspect = PUSH(out->items, out->count);
        *suspect = (struct suspect){function, function->weight + IN_SAME_FILE, 0,
                                    xcalloc(count, sizeof(double))};
        while (count)
            suspect->lines[--count] = PLAIN_LINE;
        for (size_t k = 0; k < ranking->frame_count; k++)
            if (is_at(function, &ranking->frames[k]))
                suspect->lines[ranking->frames[k].line - function->first] = 1;
    }
    suspects_sort(out);
    return 0;
}

int suspects_find(const struct guided_job *job, struct code *code, const char *id,
                  const char *output, struct suspects *out, struct error *err)
{
    CLEANUP(free_ranking) struct ranking ranking = {job, code};
    read_output(&ranking, output, &out->failure);
    AUTO_STRV paths = {0};
    for (size_t i = 0; i < ranking.frame_count; i++)
        strv_add_unique(&paths, ranking.frames[i].path);
    AUTO_FREE char *words =
        xasprintf("%.*s\n%s\n%s", (int)text_utf8_cut(job->task, strlen(job->task), QUERY_BYTES),
                  job->task, id, buf_str(&out->failure));
    if (code_find(code, &(struct code_query){.paths = &paths, .text = words}, err) < 0)
        return -1;
    for (size_t i = 0; i < ranking.frame_count; i++)
        if (weigh_frame(&ranking, &ranking.frames[i], &out->test, err) < 0)
            return -1;
    for (size_t i = 0; i < code->count; i++)
        if (code->functions[i]->rank > 0 && !is_test(&ranking, code->functions[i]))
            code->functions[i]->weight += IN_MAP / (double)code->functions[i]->rank;
    mention(&ranking, words, NULL, IN_TASK);
    for (int depth = 0; depth < MAX_DEPTH && ranking.mentions.len; depth++)
        if (weigh_mentions(&ranking, err) < 0 || follow_callees(&ranking, id, &out->test, err) < 0)
            return -1;
    return list_suspects(&ranking, out, err);
}

static int compare_scores(const void *a, const void *b)
{
    const struct suspect *one = a, *other = b;
    if (one->score != other->score)
        return one->score < other->score ? 1 : -1;
    return compare_weights(&one->function, &other->function);
}

void suspects_sort(struct suspects *suspects)
{
    if (suspects->count)
        qsort(suspects->items, suspects->count, sizeof(*suspects->items), compare_scores);
}

void suspects_free(struct suspects *suspects)
{
    for (size_t i = 0; i < suspects->count; i++)
        free(suspects->items[i].lines);
    free(suspects->items);
    buf_free(&suspects->test);
    buf_free(&suspects->failure);
}
