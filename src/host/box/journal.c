#include "host/box/journal.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/box/layers/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { JOURNAL_MAX = 1 << 30, FIRST_TAIL = 16 * 1024, STACK_MAX = 400 };

const struct strv *box_state_layers(const struct box_state *state, const char *key)
{
    static const struct strv none;
    for (size_t i = 0; i < state->stack_count; i++)
        if (streq(state->stacks[i].key, key))
            return &state->stacks[i].layers;
    return &none;
}

struct strv *box_state_edit_layers(struct box_state *state, const char *key)
{
    for (size_t i = 0; i < state->stack_count; i++)
        if (streq(state->stacks[i].key, key))
            return &state->stacks[i].layers;
    struct box_stack *stack = PUSH(state->stacks, state->stack_count);
    stack->key = xstrdup(key);
    return &stack->layers;
}

static void free_stacks(struct box_state *state)
{
    for (size_t i = 0; i < state->stack_count; i++) {
        free(state->stacks[i].key);
        strv_free(&state->stacks[i].layers);
    }
    free(TAKE(state->stacks));
    state->stack_count = 0;
}

void box_state_take_content(struct box_state *state, const struct box_state *from)
{
    free_stacks(state);
    for (size_t i = 0; i < from->stack_count; i++)
        strv_extend(box_state_edit_layers(state, from->stacks[i].key), &from->stacks[i].layers);
    free(state->git_state);
    state->git_state = xstrdup_or_null(from->git_state);
    free(state->rebased);
    state->rebased = xstrdup_or_null(from->rebased);
    state->rebased_size = from->rebased_size;
    state->torn = from->torn;
}

struct box_state box_state_copy(const struct box_state *state)
{
    struct box_state copy = {
        .head = state->head,
        .last = state->last,
        .mounted = state->mounted,
        .upper = xstrdup(state->upper),
        .boot = xstrdup(state->boot),
        .live = xstrdup_or_null(state->live),
    };
    box_state_take_content(&copy, state);
    return copy;
}

void box_state_free(struct box_state *state)
{
    free_stacks(state);
    free(state->upper);
    free(state->boot);
    free(state->live);
    free(state->git_state);
    free(state->rebased);
    *state = (struct box_state){0};
}

bool box_is_layer_id(const char *text, size_t len)
{
    return len == BOX_ID_DIGITS && strspn(text, "0123456789abcdef") == len;
}

/* Keys and ids end up in paths and mount options, so nothing else may pass for one. */
static bool parse_stack(const cJSON *stack, struct box_state *state)
{
    const char *key = stack->string;
    if (!cJSON_IsArray(stack) || !*key || key[strspn(key, "0123456789abcdefhvw")])
        return false;
    struct strv *layers = box_state_edit_layers(state, key);
    const cJSON *layer = NULL;
    cJSON_ArrayForEach(layer, stack) {
        const char *id = cJSON_GetStringValue(layer);
        if (!id || !box_is_layer_id(id, strlen(id)) || layers->len == STACK_MAX)
            return false;
        strv_add(layers, id);
    }
    return true;
}

int box_state_parse(const cJSON *line, struct box_state *out, struct error *err)
{
    int64_t head = json_get_int(line, "head", -1);
    int64_t last = json_get_int(line, "last", -1);
    int64_t mounted = json_get_int(line, "mounted", head);
    const char *upper = json_get_string(line, "top");
    const char *boot = json_get_string(line, "boot");
    const char *note = json_get_string(line, "note");
    const char *rebased = json_get_string(line, "rebased");
    const cJSON *stacks = json_get(line, "stacks");
    if (head < 0 || mounted < 0 || head > last || mounted > last || last >= INT_MAX || !upper ||
        !box_is_layer_id(upper, strlen(upper)) || !boot || !cJSON_IsObject(stacks) ||
        (rebased && !box_is_layer_id(rebased, strlen(rebased))))
        return error_set(err, "a line of the journal is incomplete");
    AUTO_BOX_STATE state = {
        .head = (int)head,
        .last = (int)last,
        .mounted = (int)mounted,
        .upper = xstrdup(upper),
        .boot = xstrdup(boot),
        .live = xstrdup_or_null(json_get_string(line, "live")),
        .git_state = note ? text_unescape_path(note) : NULL,
        .rebased = xstrdup_or_null(rebased),
        .rebased_size = (uint64_t)json_get_int(line, "rebased_size", 0),
        .torn = json_get_bool(line, "torn", false),
    };
    const cJSON *stack = NULL;
    cJSON_ArrayForEach(stack, stacks)
        if (!parse_stack(stack, &state))
            return error_set(err, "a line of the journal names a layer that cannot be one");
    *out = state;
    state = (struct box_state){0};
    return 0;
}

static int parse_line(const char *text, size_t len, struct box_state *out, struct error *err)
{
    AUTO_JSON *line = NULL;
    if (json_parse(text, len, 0, &line, err) < 0)
        return error_wrap(err, "the journal is damaged");
    return box_state_parse(line, out, err);
}

/* `whole` says that the text starts at the start of a line. */
static bool find_last(const struct buf *text, bool whole, struct box_state *out)
{
    const char *end = memrchr(buf_str(text), '\n', text->len);
    while (end) {
        const char *before = memrchr(text->data, '\n', (size_t)(end - text->data));
        const char *start = before ? before + 1 : text->data;
        if ((before || whole) && parse_line(start, (size_t)(end - start), out, NULL) == 0)
            return true;
        end = before;
    }
    return false;
}

int box_journal_last(int box_fd, struct box_state *out, struct error *err)
{
    AUTO_FD fd = openat(box_fd, "journal", O_RDONLY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_set(err, "cannot read the journal: %s", strerror(errno));
    for (off_t tail = FIRST_TAIL;; tail *= 8) {
        off_t start = st.st_size > tail ? st.st_size - tail : 0;
        AUTO_BUF text = {0};
        if (lseek(fd, start, SEEK_SET) < 0 || fd_read_all(fd, &text, JOURNAL_MAX) < 0)
            return error_sys(err, "cannot read the journal");
        if (find_last(&text, start == 0, out))
            return 0;
        if (start == 0)
            return error_code(err, ENODATA, "the journal has no whole line");
    }
}

int box_journal_read(int box_fd, struct buf *out, struct error *err)
{
    return fs_read_file(box_fd, "journal", JOURNAL_MAX, out, err);
}

/* The latest whole line with this start. */
static int find_line(int box_fd, const char *start, struct box_state *out, struct error *err)
{
    AUTO_BUF text = {0};
    if (box_journal_read(box_fd, &text, err) < 0)
        return -1;
    const char *end = memrchr(buf_str(&text), '\n', text.len);
    while (end) {
        const char *before = memrchr(text.data, '\n', (size_t)(end - text.data));
        const char *line = before ? before + 1 : text.data;
        if (text_after(line, start) && parse_line(line, (size_t)(end - line), out, NULL) == 0)
            return 0;
        end = before;
    }
    return error_code(err, ENOENT, "there is no such snapshot");
}

int box_journal_snapshot(int box_fd, int id, struct box_state *out, struct error *err)
{
    AUTO_FREE char *start = xasprintf("{\"snapshot\":%d,", id);
    return find_line(box_fd, start, out, err);
}

int box_journal_name(int box_fd, const char *name, struct box_state *out, struct error *err)
{
    AUTO_FREE char *start = xasprintf("{\"name\":\"%s\",", name);
    return find_line(box_fd, start, out, err);
}

cJSON *box_journal_parse(const struct buf *text)
{
    cJSON *lines = cJSON_CreateArray();
    const char *at = buf_str(text);
    for (const char *end; (end = memchr(at, '\n', text->len - (size_t)(at - buf_str(text))));
         at = end + 1) {
        cJSON *line = NULL;
        if (json_parse(at, (size_t)(end - at), 0, &line, NULL) == 0)
            json_add(lines, NULL, line);
    }
    return lines;
}

static void add_state(cJSON *line, const struct box_state *state)
{
    json_add_int(line, "head", state->head);
    json_add_int(line, "last", state->last);
    if (state->mounted != state->head)
        json_add_int(line, "mounted", state->mounted);
    json_add_string(line, "top", state->upper);
    json_add_string(line, "boot", state->boot);
    if (state->live)
        json_add_string(line, "live", state->live);
    if (state->git_state)
        json_add_path(line, "note", state->git_state);
    if (state->rebased) {
        json_add_string(line, "rebased", state->rebased);
        json_add_int(line, "rebased_size", (int64_t)state->rebased_size);
    }
    if (state->torn)
        json_add_bool(line, "torn", true);
    cJSON *stacks = json_add(line, "stacks", cJSON_CreateObject());
    for (size_t i = 0; i < state->stack_count; i++) {
        const struct strv *layers = &state->stacks[i].layers;
        if (layers->len)
            json_add(stacks, state->stacks[i].key,
                     cJSON_CreateStringArray((const char *const *)layers->items, (int)layers->len));
    }
}

int box_journal_append(int box_fd, cJSON *facts, const struct box_state *state, bool durable,
                       struct error *err)
{
    AUTO_FD fd = openat(box_fd, "journal", O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    struct stat st;
    char ending = '\n';
    if (fd < 0 || fstat(fd, &st) < 0 || (st.st_size && pread(fd, &ending, 1, st.st_size - 1) < 0))
        return error_sys(err, "cannot open the journal");
    AUTO_BUF line = {0};
    /* A line that lacks only its newline never took effect, and must not do so now. */
    if (ending != '\n')
        buf_add_str(&line, " torn\n");
    add_state(facts, state);
    json_print(&line, facts);
    buf_add_char(&line, '\n');
    if (fd_write_all(fd, line.data, line.len) == 0 && (!durable || fdatasync(fd) == 0))
        return 0;
    error_sys(err, "cannot write to the journal");
    if (ftruncate(fd, st.st_size) < 0)
        return error_hint(err, "the change may have taken effect; see 'cordon log'");
    return -1;
}
