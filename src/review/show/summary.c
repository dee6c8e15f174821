#include "review/show/summary.h"

#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "review/changes/pairs.h"
#include "review/show/colour.h"

enum {
    LONG_LIST = 40, /* additions, beyond which they are folded */
    BULK = 8,       /* additions in one folder that make a fold */
    MAX_EXAMPLES = 5,
};

enum section { UNLISTED, SELECTED, HELD, IGNORED };

static enum section section_of(const struct review_change *change)
{
    if (change->implied)
        return UNLISTED;
    if (change->selected)
        return SELECTED;
    if (!change->named)
        return UNLISTED;
    return change->ignored ? IGNORED : change->held ? HELD : UNLISTED;
}

struct review_tally review_tally(const struct review *review)
{
    struct review_tally tally = {0};
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        enum section section = section_of(change);
        bool written = section == SELECTED && review_is_written(change);
        tally.selected += section == SELECTED;
        tally.written += written;
        tally.stuck += review_is_stuck(change);
        tally.noted += written && change->noted;
        tally.held += section == HELD;
        tally.ignored += section == IGNORED;
    }
    return tally;
}

/* What the line is about: of a file and a folder that change places, the file. */
static enum box_type type_of(const struct review_change *change)
{
    return streq(review_kind(change), "deleted") ? change->before.node.type
                                                 : change->after.node.type;
}

struct listing {
    const struct review *review;
    bool all;
    bool colour;
    FILE *out;
};

static void write_kind(const struct listing *listing, const char *kind)
{
    const char *colour = streq(kind, "added")      ? REVIEW_GREEN
                         : streq(kind, "modified") ? REVIEW_YELLOW
                                                   : REVIEW_RED;
    fprintf(listing->out, "%s%-10s%s", listing->colour ? colour : "", kind,
            listing->colour ? REVIEW_PLAIN : "");
}

static void write_change(const struct listing *listing, const struct review_change *change)
{
    AUTO_FREE char *name = text_printable_name(change->path);
    write_kind(listing, review_is_stuck(change) ? "conflict"
                        : change->dropped       ? "kept"
                                                : review_kind(change));
    fprintf(listing->out, "%s%s", name, type_of(change) == BOX_FOLDER ? "/" : "");
    AUTO_STRV notes = {0};
    if (review_is_stuck(change))
        strv_add(&notes, review_conflict_text(change->conflict));
    else if (change->dropped)
        strv_add(&notes, "as the host has it");
    else if (change->merged)
        strv_add(&notes,
                 change->conflict ? "with conflict markers" : "merged with the host's edits");
    else if (change->conflict && change->resolved)
        strv_add(&notes, "in place of the host's version");
    if (change->selected && change->held)
        strv_add(&notes, "held: the host may run it unasked");
    else if (change->noted)
        strv_add(&notes, "note: CI or another service runs it");
    AUTO_FREE char *text = strv_join(&notes, "; ");
    fprintf(listing->out, "%s%s%s\n", notes.len ? "  (" : "", text, notes.len ? ")" : "");
}

/* The folder under which a plain addition may be folded, which the caller frees; else NULL. */
static char *fold_of(const struct review_change *change)
{
    if (change->before.node.type != BOX_ABSENT || change->conflict || change->noted)
        return NULL;
    const struct review_change *top = change;
    while (top->parent && top->parent->implied && (top->parent->held || !change->held))
        top = top->parent;
    if (top != change)
        return xstrdup(top->path);
    return change->held && !(change->parent && change->parent->held) ? NULL
                                                                     : path_parent(change->path);
}

struct fold {
    size_t count;
    bool written;
};

static void write_section(const struct listing *listing, enum section section)
{
    const struct review *review = listing->review;
    AUTO_FREE struct fold *store = xcalloc(review->count + 1, sizeof(*store));
    AUTO_FREE char **keys = xcalloc(review->count + 1, sizeof(*keys));
    AUTO_TABLE folds = {0};
    size_t additions = 0;
    for (size_t i = 0; !listing->all && i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        /* Held files that are about to be applied are never folded. */
        bool foldable = section_of(change) == section && !(change->held && change->selected);
        AUTO_FREE char *key = foldable ? fold_of(change) : NULL;
        if (!key)
            continue;
        struct table_slot *slot = table_slot(&folds, key, strlen(key));
        struct fold *fold = slot->value = slot->value ? slot->value : &store[i];
        keys[i] = slot->key;
        fold->count++;
        additions++;
    }
    for (size_t i = 0; i < review->count; i++) {
        struct fold *fold = keys[i] && additions > LONG_LIST ? table_get(&folds, keys[i]) : NULL;
        if (fold && fold->count >= BULK) {
            if (fold->written)
                continue;
            AUTO_FREE char *name = text_printable_name(*keys[i] ? keys[i] : ".");
            write_kind(listing, "added");
            fprintf(listing->out, "%s/  (%zu new files, folded; --all lists them)\n", name,
                    fold->count);
            fold->written = true;
        } else if (section_of(&review->changes[i]) == section) {
            write_change(listing, &review->changes[i]);
        }
    }
}

static void add_example(struct strv *examples, const char *path, size_t len)
{
    if (examples->len > MAX_EXAMPLES)
        return;
    AUTO_FREE char *start = xstrndup(path, len);
    AUTO_FREE char *name = text_printable_name(start);
    strv_add_unique(examples, name);
}

static char *join_examples(struct strv *examples)
{
    if (examples->len > MAX_EXAMPLES) {
        strv_remove(examples, MAX_EXAMPLES);
        strv_add(examples, "...");
    }
    return strv_join(examples, ", ");
}

/* Sentences on what is left out without being listed. */
static void describe_rest(const struct review *review, struct strv *lines)
{
    AUTO_STRV places = {0};
    AUTO_STRV rules = {0};
    size_t count = 0, deleted = 0, held = 0, by_box = 0;
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        if (section_of(change) != IGNORED)
            continue;
        count++;
        deleted += change->after.node.type == BOX_ABSENT;
        held += change->held;
        by_box += change->ignored_by != NULL;
        /* A folder is named only if all of it is left out. */
        const struct review_change *top = change;
        while (top->parent && top->parent->implied && !top->parent->selected)
            top = top->parent;
        add_example(&places, change->path, strlen(top->path) + 1);
        if (change->ignored_by)
            add_example(&rules, change->ignored_by, strlen(change->ignored_by));
    }
    AUTO_FREE char *where = join_examples(&places);
    AUTO_FREE char *files = join_examples(&rules);
    if (count)
        strv_printf(lines, "%zu ignored path%s left out (%s); --ignored takes them in", count,
                    text_plural(count), where);
    if (by_box)
        strv_printf(lines, "  %zu of them by rules that the box wrote, in %s", by_box, files);
    if (deleted)
        strv_printf(lines, "  %zu of them deleted", deleted);
    if (held)
        strv_printf(lines, "  %zu of them also held", held);
    for (size_t i = 0; i < review->skipped.len; i++) {
        AUTO_FREE char *name = text_printable_name(review->skipped.items[i]);
        strv_printf(lines,
                    "%s is a FIFO, a socket or a folder nested too deep, and is never applied",
                    name);
    }
}

void review_summary_write(const struct review *review, bool all, bool colour, FILE *out)
{
    struct listing listing = {review, all, colour, out};
    struct review_tally tally = review_tally(review);
    write_section(&listing, SELECTED);
    if (tally.held) {
        fprintf(out, "%sheld back, since the host would run them unasked; --held takes them in:\n",
                tally.selected ? "\n" : "");
        write_section(&listing, HELD);
    }
    AUTO_STRV lines = {0};
    describe_rest(review, &lines);
    for (size_t i = 0; i < lines.len; i++)
        fprintf(out, "%s%s\n", !i && tally.selected + tally.held ? "\n" : "", lines.items[i]);
}

void review_summary_remark(const struct review *review)
{
    AUTO_STRV lines = {0};
    describe_rest(review, &lines);
    for (size_t i = 0; i < lines.len; i++)
        remark("%s", lines.items[i]);
}

void review_summary_write_outside(const struct strv *paths, bool all, FILE *out)
{
    if (paths->len)
        fputs("written outside the project, where only 'cordon run' sees them; never applied:\n",
              out);
    size_t shown = all || paths->len <= BULK ? paths->len : MAX_EXAMPLES;
    for (size_t i = 0; i < shown; i++) {
        AUTO_FREE char *name = text_printable_name(paths->items[i]);
        fprintf(out, "%-10s%s\n", "outside", name);
    }
    if (shown < paths->len)
        fprintf(out, "and %zu more; --all lists them\n", paths->len - shown);
}

static void add_count(struct strv *parts, const char *kind, const char *where,
                      const struct strv *paths)
{
    AUTO_FREE char *first = paths->len ? text_printable_name(paths->items[0]) : NULL;
    if (first)
        strv_printf(parts, "%zu %s%s%s (%s%s)", paths->len, kind, text_plural(paths->len), where,
                    first, paths->len > 1 ? ", ..." : "");
}

char *review_summary_unapplied(const struct review *review, const struct strv *outside,
                               bool has_commits)
{
    AUTO_STRV changed = {0};
    AUTO_STRV ignored = {0};
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        enum section section = section_of(change);
        if (section == SELECTED || section == HELD)
            strv_add(&changed, change->path);
        else if (section == IGNORED && !change->is_build_output &&
                 review_version_is_blob(&change->after))
            strv_add(&ignored, change->path);
    }
    AUTO_STRV parts = {0};
    add_count(&parts, "change", "", &changed);
    add_count(&parts, "ignored file", "", &ignored);
    add_count(&parts, "file", " outside the project", outside);
    if (has_commits)
        strv_add(&parts, "work in git");
    return parts.len ? strv_join(&parts, ", ") : NULL;
}

static cJSON *add_change(cJSON *list, const struct review_change *change)
{
    static const char *const types[] = {[BOX_FILE] = "file",
                                        [BOX_FOLDER] = "folder",
                                        [BOX_LINK] = "link",
                                        [BOX_SPECIAL] = "special"};
    const struct {
        const char *key;
        bool value;
    } flags[] = {{"resolved", change->resolved}, {"kept_host", change->dropped},
                 {"merged", change->merged},     {"held", change->held},
                 {"noted", change->noted},       {"ignored", change->ignored}};
    cJSON *item = json_add(list, NULL, cJSON_CreateObject());
    json_add_path(item, "path", change->path);
    json_add_string(item, "kind", review_kind(change));
    json_add_string(item, "type", types[type_of(change)]);
    if (change->conflict)
        json_add_string(item, "conflict", review_conflict_name(change->conflict));
    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        if (flags[i].value)
            json_add_bool(item, flags[i].key, true);
    if (change->ignored_by)
        json_add_path(item, "ignored_by", change->ignored_by);
    return item;
}

static int add_lines(cJSON *item, const struct review_pair *pair, struct review_line_count *total,
                     struct error *err)
{
    struct review_line_count count;
    if (review_pair_count(pair, &count, err) < 0)
        return -1;
    json_add_int(item, "lines_added", (int64_t)count.added);
    json_add_int(item, "lines_removed", (int64_t)count.removed);
    if (count.binary)
        json_add_bool(item, "binary", true);
    total->added += count.added;
    total->removed += count.removed;
    return 0;
}

int review_summary_json(const struct review *review, bool lines, size_t max_ignored, cJSON *object,
                        struct error *err)
{
    cJSON *lists[IGNORED + 1] = {0};
    lists[SELECTED] = json_add(object, "changes", cJSON_CreateArray());
    lists[HELD] = json_add(object, "held", cJSON_CreateArray());
    lists[IGNORED] = json_add(object, "ignored", cJSON_CreateArray());
    struct review_line_count total = {0};
    size_t ignored = 0;
    for (size_t i = 0; i < review->count; i++) {
        enum section section = section_of(&review->changes[i]);
        if (section == UNLISTED || (section == IGNORED && ignored++ >= max_ignored))
            continue;
        cJSON *item = add_change(lists[section], &review->changes[i]);
        struct review_pair pair = review_pair_of(&review->changes[i]);
        if (lines && section != IGNORED && add_lines(item, &pair, &total, err) < 0)
            return -1;
    }
    json_add_int(object, "ignored_count", (int64_t)ignored);
    cJSON *skipped = json_add(object, "skipped", cJSON_CreateArray());
    for (size_t i = 0; i < review->skipped.len; i++)
        json_add_path(skipped, NULL, review->skipped.items[i]);
    return 0;
}

int review_summary_stat_json(const struct review *review, bool renames, cJSON *object,
                             struct error *err)
{
    AUTO_REVIEW_PAIRS pairs = {0};
    if (review_pairs_make(review, renames, &pairs, err) < 0)
        return -1;
    cJSON *files = json_add(object, "files", cJSON_CreateArray());
    struct review_line_count total = {0};
    for (size_t i = 0; i < pairs.count; i++) {
        cJSON *item = add_change(files, pairs.items[i].change);
        if (pairs.items[i].similarity)
            json_add_path(item, "renamed_from", pairs.items[i].old_path);
        if (add_lines(item, &pairs.items[i], &total, err) < 0)
            return -1;
    }
    json_add_int(object, "files_changed", (int64_t)pairs.count);
    json_add_int(object, "lines_added", (int64_t)total.added);
    json_add_int(object, "lines_removed", (int64_t)total.removed);
    return 0;
}
