#include "common/git/refs.h"

#include "common/base/text.h"
#include "common/git/id.h"

const char *git_refs_get(const struct git_refs *refs, const char *name)
{
    const char *value = table_get(&refs->values, name);
    return value ? value : "";
}

void git_refs_set(struct git_refs *refs, const char *name, const char *value)
{
    char *copy = xstrdup(value);
    free(table_get(&refs->values, name));
    table_put(&refs->values, name, copy);
}

const char *git_refs_current(const struct git_refs *refs)
{
    const char *head = git_refs_get(refs, "HEAD");
    return text_after(head, "refs/") ? head : "HEAD";
}

const char *git_refs_commit(const struct git_refs *refs)
{
    return git_refs_get(refs, git_refs_current(refs));
}

/* A jail may print anything. Names and values go on into git's arguments and its scripts. */
static bool is_name(const char *word)
{
    for (const char *at = word; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr("\x7f~^:?*[\\", *at))
            return false;
    return text_after(word, "refs/");
}

/* A "*" before the line, as git prints it, marks the branch that is checked out. */
static void parse_line(char *line, struct git_refs *out)
{
    bool is_current = *line == '*';
    line += strspn(line, "* ");
    const char *value = strsep(&line, " ");
    bool is_head = line && streq(line, "HEAD");
    if (!line || !(is_head || is_name(line)) ||
        !(git_is_object_id(value, strlen(value)) || (is_head && is_name(value))))
        return;
    git_refs_set(out, line, value);
    if (is_current && !is_head)
        git_refs_set(out, "HEAD", line);
}

void git_refs_parse(const struct buf *text, struct git_refs *out)
{
    AUTO_STRV lines = {0};
    strv_split(&lines, text->data, text->len, '\n');
    for (size_t i = 0; i < lines.len; i++)
        parse_line(lines.items[i], out);
}

int git_refs_list(int (*git)(const void *context, const char *const *args, struct buf *output),
                  const void *context, struct git_refs *out)
{
    static const char format[] =
        "--format=%(if)%(symref)%(then)%(else)%(HEAD)%(objectname) %(refname)%(end)";
    AUTO_BUF text = {0};
    int status = git(context, GIT_ARGS("for-each-ref", format), &text);
    if (status != 0)
        return status;
    git_refs_parse(&text, out);
    if (*git_refs_get(out, "HEAD"))
        return 0;
    buf_truncate(&text, 0);
    if (git(context, GIT_ARGS("symbolic-ref", "-q", "HEAD"), &text) != 0)
        status = git(context, GIT_ARGS("rev-parse", "--verify", "HEAD"), &text);
    AUTO_FREE char *line =
        xasprintf("%.*s HEAD", (int)strcspn(buf_str(&text), "\n"), buf_str(&text));
    parse_line(line, out);
    return status;
}

void git_refs_print(const struct git_refs *refs, struct buf *out)
{
    for (size_t i = 0; i < refs->values.cap; i++) {
        const struct table_slot *slot = &refs->values.slots[i];
        if (slot->key)
            buf_printf(out, "%s %s\n", (const char *)slot->value, slot->key);
    }
}

void git_refs_differing(const struct git_refs *a, const struct git_refs *b, struct strv *names)
{
    for (const struct git_refs *side = a; side; side = side == a ? b : NULL) {
        for (size_t i = 0; i < side->values.cap; i++) {
            const char *name = side->values.slots[i].key;
            if (name && !streq(name, "HEAD") && (side == a || !table_has(&a->values, name)) &&
                !streq(git_refs_get(a, name), git_refs_get(b, name)))
                strv_add(names, name);
        }
    }
    strv_sort(names);
}

void git_refs_free(struct git_refs *refs)
{
    for (size_t i = 0; i < refs->values.cap; i++)
        free(refs->values.slots[i].value);
    table_free(&refs->values);
}
