#include "tool/files/patch_parse.h"

#include "common/base/text.h"

#include <ctype.h>

struct parser {
    struct files_lines lines;
    size_t at;
    struct files_patch *patch;
    struct files_section *section;
    size_t hunks;
    bool in_git_header;
    bool enveloped; /* in the "*** Begin Patch" form, where a hunk needs no "@@" */
};

/* Whether the line, `ahead` of the present one, starts with `prefix`; `rest` may be NULL. */
static bool starts(const struct parser *parser, size_t ahead, const char *prefix,
                   struct files_line *rest)
{
    if (parser->at + ahead >= parser->lines.count)
        return false;
    struct files_line line = parser->lines.items[parser->at + ahead];
    uint32_t len = (uint32_t)strlen(prefix);
    if (line.len < len || memcmp(line.text, prefix, len) != 0)
        return false;
    if (rest)
        *rest = files_line_trim((struct files_line){line.text + len, line.len - len});
    return true;
}

/* Undoes git's quoting, or drops the time stamp that diff puts after a tab. */
static char *parse_name(struct files_line field)
{
    static const char letters[] = "abfnrtv", controls[] = "\a\b\f\n\r\t\v";
    AUTO_FREE char *text = xstrndup(field.text, field.len);
    if (*text != '"')
        return xstrndup(text, strcspn(text, "\t"));
    struct buf name = {0};
    for (const char *at = text + 1; *at && *at != '"'; at++) {
        char byte = *at;
        if (byte == '\\' && strspn(at + 1, "01234567") >= 3) {
            byte = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 3;
        } else if (byte == '\\' && at[1]) {
            const char *letter = strchr(letters, *++at);
            byte = letter ? controls[letter - letters] : *at;
        }
        buf_add_char(&name, byte);
    }
    return buf_take(&name);
}

static void set_name(char **name, struct files_line field)
{
    free(*name);
    *name = parse_name(field);
    if (streq(*name, "/dev/null") || streq(*name + (**name != '\0'), "/dev/null"))
        free(TAKE(*name));
}

/* "a/" and "b/" are prefixes if every name that is there has its own. */
static void drop_prefixes(struct files_section *section)
{
    char *old = section->old_name, *new = section->new_name;
    if ((old && !text_after(old, "a/")) || (new && !text_after(new, "b/")))
        return;
    if (old)
        memmove(old, old + 2, strlen(old) - 1);
    if (new)
        memmove(new, new + 2, strlen(new) - 1);
}

static struct files_section *start_section(struct parser *parser)
{
    parser->in_git_header = false;
    return parser->section = PUSH(parser->patch->sections, parser->patch->count);
}

/* Where the two names differ, later lines give them again; otherwise each is half of the line. */
static void parse_git_line(struct parser *parser, struct files_line names)
{
    struct files_section *section = start_section(parser);
    uint32_t half = names.len / 2;
    set_name(&section->old_name, (struct files_line){names.text, half});
    set_name(&section->new_name, (struct files_line){names.text + names.len - half, half});
    drop_prefixes(section);
    parser->in_git_header = true;
}

static int parse_git_header(struct parser *parser, struct error *err)
{
    struct files_section *section = parser->section;
    struct files_line rest;
    bool created = starts(parser, 0, "new file mode ", &rest);
    if (created || starts(parser, 0, "new mode ", &rest)) {
        AUTO_FREE char *mode = xstrndup(rest.text, rest.len);
        if (!text_after(mode, "100"))
            return error_set(err, "only regular files can be patched; use a command for links");
        section->mode = (mode_t)strtoul(mode, NULL, 8) & 0777;
        if (created)
            free(TAKE(section->old_name));
    } else if (starts(parser, 0, "deleted file mode ", NULL)) {
        free(TAKE(section->new_name));
    } else if (starts(parser, 0, "rename from ", &rest) || starts(parser, 0, "copy from ", &rest)) {
        set_name(&section->old_name, rest);
        section->copies = starts(parser, 0, "copy", NULL);
        section->moves = !section->copies;
    } else if (starts(parser, 0, "rename to ", &rest) || starts(parser, 0, "copy to ", &rest)) {
        set_name(&section->new_name, rest);
    }
    return 0;
}

static bool at_name_pair(const struct parser *parser)
{
    return starts(parser, 0, "--- ", NULL) && starts(parser, 1, "+++ ", NULL);
}

static void parse_name_pair(struct parser *parser)
{
    struct files_section *section = parser->in_git_header ? parser->section : start_section(parser);
    struct files_line old = {""}, new = {""};
    starts(parser, 0, "--- ", &old);
    starts(parser, 1, "+++ ", &new);
    set_name(&section->old_name, old);
    set_name(&section->new_name, new);
    drop_prefixes(section);
    parser->in_git_header = parser->enveloped = false;
    parser->at++;
}

static void parse_envelope_line(struct parser *parser)
{
    struct files_line name;
    bool adds = starts(parser, 0, "*** Add File:", &name);
    bool deletes = starts(parser, 0, "*** Delete File:", &name);
    struct files_section *section = parser->section;
    if (adds || deletes || starts(parser, 0, "*** Update File:", &name)) {
        section = start_section(parser);
        section->old_name = adds ? NULL : parse_name(name);
        section->new_name = deletes ? NULL : parse_name(name);
        parser->enveloped = true;
    } else if (section && starts(parser, 0, "*** Move to:", &name)) {
        set_name(&section->new_name, name);
        section->moves = true;
    } else if (section && section->count && starts(parser, 0, "*** End of File", NULL)) {
        section->hunks[section->count - 1].at_end = true;
    }
}

/* How many lines of each side the hunk's header still promises; below zero if it is wrong or mute.
 * They only settle what a line means where that is in doubt. */
struct promise {
    long old_lines;
    long new_lines;
};

static const char *parse_range(const char *at, long *start, long *count)
{
    char *end;
    *start = strtol(at + 1, &end, 10);
    *count = *end == ',' ? strtol(end + 1, &end, 10) : 1;
    *count = *count < 0 ? -1 : *count;
    return end + strspn(end, " ");
}

static void parse_hunk_header(struct files_line rest, struct files_hunk *hunk,
                              struct promise *promise)
{
    AUTO_FREE char *text = xstrndup(rest.text, rest.len);
    if (*text == '-' && isdigit((unsigned char)text[1])) {
        long unused;
        const char *at = parse_range(text, &hunk->stated_line, &promise->old_lines);
        if (*at == '+')
            parse_range(at, &unused, &promise->new_lines);
        if (hunk->stated_line > INT32_MAX)
            hunk->stated_line = INT32_MAX;
    } else if (rest.len && !strstr(text, "@@")) {
        *PUSH(hunk->anchors.items, hunk->anchors.count) = rest;
    }
}

static bool at_hunk_line(const struct parser *parser, struct promise left)
{
    if (parser->at == parser->lines.count)
        return false;
    struct files_line line = parser->lines.items[parser->at];
    if (at_name_pair(parser) && starts(parser, 2, "@@", NULL))
        return left.old_lines == 1 && left.new_lines == 1 && !starts(parser, 0, "--- a/", NULL) &&
               !starts(parser, 1, "+++ b/", NULL);
    bool signature = line.len == 3 && starts(parser, 0, "-- ", NULL);
    if ((signature || at_name_pair(parser)) && !left.old_lines && !left.new_lines)
        return false;
    return !line.len || (*line.text && strchr(" -+\\", *line.text));
}

static void hunk_free(struct files_hunk *hunk)
{
    files_lines_free(&hunk->anchors);
    free(hunk->lines);
}

static void parse_hunk(struct parser *parser)
{
    struct files_hunk hunk = {.stated_line = -1};
    struct promise left = {-1, -1};
    struct files_line rest;
    for (; starts(parser, 0, "@@", &rest); parser->at++)
        parse_hunk_header(rest, &hunk, &left);
    /* An empty line has lost its sign, unless nothing follows it. */
    char lost_sign = parser->section->old_name ? ' ' : '+';
    size_t solid = 0;
    for (; at_hunk_line(parser, left); parser->at++) {
        struct files_line line = parser->lines.items[parser->at];
        char sign = line.len ? *line.text : lost_sign;
        if (sign == '\\') {
            if (hunk.count)
                hunk.lines[hunk.count - 1].line.ending = 0;
            continue;
        }
        uint32_t skip = line.len > 0;
        *PUSH(hunk.lines, hunk.count) = (struct files_hunk_line){
            sign, {line.text + skip, line.len - skip, line.ending ? line.ending : 1}};
        left.old_lines -= sign != '+';
        left.new_lines -= sign != '-';
        solid = line.len ? hunk.count : solid;
    }
    hunk.count = solid;
    if (solid)
        *PUSH(parser->section->hunks, parser->section->count) = hunk;
    else
        hunk_free(&hunk);
    parser->in_git_header = false;
}

static int parse_next(struct parser *parser, struct error *err)
{
    struct files_line rest;
    bool signed_line = starts(parser, 0, "+", NULL) || starts(parser, 0, "-", NULL);
    if (starts(parser, 0, "diff --git ", &rest)) {
        parse_git_line(parser, rest);
    } else if (at_name_pair(parser)) {
        parse_name_pair(parser);
    } else if (starts(parser, 0, "*** ", NULL)) {
        parse_envelope_line(parser);
    } else if (starts(parser, 0, "@@", NULL) ||
               (parser->enveloped && (signed_line || starts(parser, 0, " ", NULL)))) {
        if (!parser->section)
            return error_set(err, "this hunk has no \"--- a/FILE\" and \"+++ b/FILE\" above it");
        if (++parser->hunks > FILES_HUNKS_MAX)
            return error_set(err, "one call takes at most %d hunks", FILES_HUNKS_MAX);
        parse_hunk(parser);
        return 0;
    } else if (starts(parser, 0, "GIT binary patch", NULL) ||
               starts(parser, 0, "Binary files ", NULL)) {
        return error_set(err, "binary files cannot be patched");
    } else if (parser->in_git_header) {
        if (parse_git_header(parser, err) < 0)
            return -1;
    } else if (parser->section && signed_line &&
               !(starts(parser, 0, "--", &rest) && rest.len <= 1)) {
        /* To skip it as prose would apply half of a hunk. */
        return error_set(err, "this line is outside any hunk; a hunk starts with \"@@\", and each "
                              "of its lines with a space, \"-\" or \"+\"");
    }
    parser->at++;
    return 0;
}

static int check_sections(const struct files_patch *patch, struct error *err)
{
    if (!patch->count) {
        error_set(err, "the patch names no file");
        return error_hint(err, "give a unified diff: \"--- a/FILE\", \"+++ b/FILE\", then hunks "
                               "that start with \"@@\"");
    }
    FOR_EACH(at, patch->sections, patch->count) {
        if (!at->old_name && !at->new_name)
            return error_set(err, "a part of the patch has /dev/null on both sides");
        if (at->old_name && at->new_name && !at->count && !at->mode && !at->moves && !at->copies)
            return error_set(err, "the patch has no hunk for %s", at->new_name);
    }
    return 0;
}

int files_patch_parse(const char *text, size_t len, struct files_patch *out, struct error *err)
{
    AUTO_LINES lines = {0};
    files_lines_split(text, len, &lines);
    struct parser parser = {.lines = lines, .patch = out};
    while (parser.at < lines.count)
        if (parse_next(&parser, err) < 0)
            return error_wrap(err, "line %zu of the patch", parser.at + 1);
    return check_sections(out, err);
}

void files_patch_free(struct files_patch *patch)
{
    for (size_t i = 0; i < patch->count; i++) {
        struct files_section *section = &patch->sections[i];
        for (size_t j = 0; j < section->count; j++)
            hunk_free(&section->hunks[j]);
        free(section->hunks);
        free(section->old_name);
        free(section->new_name);
    }
    free(patch->sections);
    *patch = (struct files_patch){0};
}
