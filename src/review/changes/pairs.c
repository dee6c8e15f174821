#include "review/changes/pairs.h"

#include "common/base/table.h"
#include "common/base/text.h"
#include "review/changes/lines.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MIN_SIMILARITY = 50,
    /* Finding edited renames compares each deleted file with each new one. */
    MAX_COMPARISONS = 250 * 250,
    MAX_SIMILAR_SIZE = 1024 * 1024,
};

struct review_pair review_pair_of(const struct review_change *change)
{
    struct review_pair pair = {change, change->path, change->before, change->after};
    if (!change->conflict || change->resolved || change->conflict == REVIEW_UNCOMMITTED)
        return pair;
    if (change->conflict == REVIEW_WAS_HIDDEN)
        pair.old = (struct review_version){0};
    else if (change->conflict != REVIEW_CHANGED_DURING &&
             (change->base.origin != REVIEW_LOST || !review_version_is_blob(&change->base)))
        pair.old = change->base;
    return pair;
}

int review_pair_read(const struct review_pair *pair, struct buf *old, struct buf *new,
                     struct error *err)
{
    const struct review_version *sides[] = {&pair->old, &pair->new};
    for (size_t i = 0; i < ARRAY_LEN(sides); i++)
        if (sides[i]->node.type == BOX_FILE && sides[i]->node.size > REVIEW_TEXT_LIMIT)
            return 0;
    if (review_version_read(&pair->old, old, err) < 0 ||
        review_version_read(&pair->new, new, err) < 0)
        return -1;
    return !review_lines_is_binary(old) && !review_lines_is_binary(new);
}

static void count_line(void *context, char mark, const char *line, size_t len)
{
    (void)line, (void)len;
    struct review_line_count *count = context;
    count->added += mark == '+';
    count->removed += mark == '-';
}

int review_pair_count(const struct review_pair *pair, struct review_line_count *out,
                      struct error *err)
{
    *out = (struct review_line_count){0};
    if (pair->similarity == 100)
        return 0;
    AUTO_BUF old = {0};
    AUTO_BUF new = {0};
    int text = review_pair_read(pair, &old, &new, err);
    out->binary = text == 0;
    return text <= 0 ? text : review_lines_diff(&old, &new, 0, count_line, out, err);
}

/* One end of a possible rename. */
struct candidate {
    struct review_pair *pair;
    const struct review_version *version;
    struct line {
        uint64_t hash;
        size_t len;
    } * lines; /* sorted */
    size_t line_count;
    struct candidate *twin; /* the next deleted file with the same content */
    bool taken;
};

struct candidates {
    struct candidate *items;
    size_t count;
};

static void free_candidates(struct candidates *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].lines);
    free(list->items);
}

static void join(struct candidate *gone, struct candidate *come, unsigned similarity)
{
    come->pair->old_path = gone->pair->old_path;
    come->pair->old = gone->pair->old;
    come->pair->similarity = similarity;
    gone->pair->change = NULL;
    gone->taken = come->taken = true;
}

static char *size_key(const struct candidate *candidate)
{
    return xasprintf("%d %" PRIu64, candidate->version->node.type, candidate->version->node.size);
}

static void list_sizes(const struct candidates *list, struct table *sizes)
{
    for (size_t i = 0; i < list->count; i++) {
        AUTO_FREE char *key = size_key(&list->items[i]);
        table_put(sizes, key, NULL);
    }
}

/* A file that the user cannot read, or that a running command is changing, is no rename. */
static int pass_over(struct error *err, struct error *cause)
{
    return cause->code == EACCES || cause->code == EAGAIN || cause->code == ENOENT
               ? 0
               : error_move(err, cause);
}

/* Returns 1 with the key of the content in `key`, or 0 if no file in `sizes` can have the same. */
static int content_key(const struct candidate *candidate, const struct table *sizes, char **key,
                       struct error *err)
{
    AUTO_FREE char *size = size_key(candidate);
    if (!table_has(sizes, size))
        return 0;
    AUTO_ERROR cause = {0};
    AUTO_FREE char *name = review_version_name(candidate->version, REVIEW_SHA1, &cause);
    if (!name)
        return pass_over(err, &cause);
    *key = xasprintf("%s %s", size, name);
    return 1;
}

static int join_equal(struct candidates *gone, struct candidates *come, struct error *err)
{
    AUTO_TABLE gone_sizes = {0};
    AUTO_TABLE come_sizes = {0};
    AUTO_TABLE by_content = {0};
    list_sizes(gone, &gone_sizes);
    list_sizes(come, &come_sizes);
    /* Backwards, so that files with the same content pair off in order. */
    for (size_t i = gone->count; i-- > 0;) {
        AUTO_FREE char *key = NULL;
        int found = content_key(&gone->items[i], &come_sizes, &key, err);
        if (found < 0)
            return -1;
        if (found) {
            gone->items[i].twin = table_get(&by_content, key);
            table_put(&by_content, key, &gone->items[i]);
        }
    }
    for (size_t i = 0; i < come->count; i++) {
        AUTO_FREE char *key = NULL;
        if (content_key(&come->items[i], &gone_sizes, &key, err) < 0)
            return -1;
        struct candidate *source = key ? table_get(&by_content, key) : NULL;
        /* A crafted file can share another's SHA-1, and would then go unseen. */
        int same = source ? review_version_equal(source->version, come->items[i].version, err) : 0;
        if (same < 0)
            return -1;
        if (same) {
            table_put(&by_content, key, source->twin);
            join(source, &come->items[i], 100);
        }
    }
    return 0;
}

static int compare_lines(const void *a, const void *b)
{
    uint64_t left = ((const struct line *)a)->hash, right = ((const struct line *)b)->hash;
    return (left > right) - (left < right);
}

static int read_lines(struct candidate *candidate, struct error *err)
{
    AUTO_BUF text = {0};
    if (candidate->taken || candidate->version->node.type != BOX_FILE ||
        candidate->version->node.size > MAX_SIMILAR_SIZE)
        return 0;
    AUTO_ERROR cause = {0};
    if (review_version_read(candidate->version, &text, &cause) < 0)
        return pass_over(err, &cause);
    if (!text.len || review_lines_is_binary(&text))
        return 0;
    for (size_t at = 0, len; at < text.len; at += len) {
        len = strcspn(text.data + at, "\n");
        len += at + len < text.len;
        *PUSH(candidate->lines, candidate->line_count) =
            (struct line){hash_bytes(text.data + at, len), len};
    }
    qsort(candidate->lines, candidate->line_count, sizeof(*candidate->lines), compare_lines);
    return 0;
}

/* The share of the larger file's bytes that lie in lines which both have. */
static unsigned similarity_of(const struct candidate *a, const struct candidate *b)
{
    uint64_t one = a->version->node.size, two = b->version->node.size, common = 0;
    if (a->taken || one > 2 * two || two > 2 * one)
        return 0;
    for (size_t i = 0, j = 0; i < a->line_count && j < b->line_count;) {
        int order = compare_lines(&a->lines[i], &b->lines[j]);
        common += order ? 0 : a->lines[i].len;
        i += order <= 0;
        j += order >= 0;
    }
    uint64_t percent = common * 100 / (one > two ? one : two);
    return percent < 100 ? (unsigned)percent : 99;
}

static void drop_taken(struct candidates *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].taken)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

static int join_similar(struct candidates *gone, struct candidates *come, struct error *err)
{
    drop_taken(gone);
    drop_taken(come);
    if (!gone->count || !come->count || (uint64_t)gone->count * come->count > MAX_COMPARISONS)
        return 0;
    for (size_t i = 0; i < gone->count; i++)
        if (read_lines(&gone->items[i], err) < 0)
            return -1;
    for (size_t i = 0; i < come->count; i++) {
        if (read_lines(&come->items[i], err) < 0)
            return -1;
        struct candidate *best = NULL;
        unsigned most = MIN_SIMILARITY - 1;
        for (size_t j = 0; j < gone->count; j++) {
            unsigned similarity = similarity_of(&gone->items[j], &come->items[i]);
            if (similarity > most) {
                most = similarity;
                best = &gone->items[j];
            }
        }
        if (best)
            join(best, &come->items[i], most);
        free(TAKE(come->items[i].lines));
    }
    return 0;
}

int review_pairs_find_renames(struct review_pairs *pairs, struct error *err)
{
    CLEANUP(free_candidates) struct candidates gone = {0};
    CLEANUP(free_candidates) struct candidates come = {0};
    for (size_t i = 0; i < pairs->count; i++) {
        struct review_pair *pair = &pairs->items[i];
        if (pair->change->conflict)
            continue;
        if (pair->new.node.type == BOX_ABSENT && pair->old.node.size)
            *PUSH(gone.items, gone.count) = (struct candidate){pair, &pair->old};
        else if (pair->old.node.type == BOX_ABSENT && pair->new.node.size)
            *PUSH(come.items, come.count) = (struct candidate){pair, &pair->new};
    }
    if (!gone.count || !come.count)
        return 0;
    if (join_equal(&gone, &come, err) < 0 || join_similar(&gone, &come, err) < 0)
        return -1;
    size_t kept = 0;
    for (size_t i = 0; i < pairs->count; i++)
        if (pairs->items[i].change)
            pairs->items[kept++] = pairs->items[i];
    pairs->count = kept;
    return 0;
}

int review_pairs_make(const struct review *review, bool renames, struct review_pairs *out,
                      struct error *err)
{
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        struct review_pair pair = review_pair_of(change);
        if (change->selected && !change->dropped &&
            (review_version_is_blob(&pair.old) || review_version_is_blob(&pair.new)))
            *PUSH(out->items, out->count) = pair;
    }
    return renames ? review_pairs_find_renames(out, err) : 0;
}

void review_pairs_free(struct review_pairs *pairs)
{
    free(pairs->items);
    *pairs = (struct review_pairs){0};
}
