#include "host/sandbox/git_state.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/id.h"
#include "host/box/layers/layer.h"

#include <inttypes.h>
#include <unistd.h>

enum { POINTER_MAX = 8192, REFLOG_MAX = 64 << 20, LEFT_MAX = 1000 };

/* NULL for the text of format 1, which is no JSON. */
static cJSON *parse(const struct box *box)
{
    const char *text = box_git_state(box);
    cJSON *root = NULL;
    if (text && *text == '{')
        json_parse(text, strlen(text), 0, &root, NULL);
    return root;
}

static char *get_layer(const struct box *box, const cJSON *root, const char *key)
{
    const char *id = json_get_string(root, key);
    return git_layer_exists(box, id) ? xstrdup(id) : NULL;
}

char *git_state_volume(const struct box *box)
{
    AUTO_JSON *root = parse(box);
    const char *name = json_get_string(root, "volume");
    return name && *name == '/' ? text_unescape_path(name) : NULL;
}

struct git_state git_state_read(const struct box *box)
{
    AUTO_JSON *root = parse(box);
    cJSON *behind = cJSON_DetachItemFromObjectCaseSensitive(root, "behind");
    struct git_state state = {
        .box = box,
        .repos = box_repos_find(box_workspace(box)),
        .layer = get_layer(box, root, "layer"),
        .seen = get_layer(box, root, "seen"),
        .behind = behind ? behind : cJSON_CreateObject(),
        .is_due = json_get_bool(root, "due", false),
    };
    if (!state.seen)
        free(TAKE(state.layer));
    /* The main checkout of a linked worktree may have been moved since. */
    AUTO_FREE char *volume = git_state_volume(box);
    for (size_t i = 0; volume && i < state.repos.count; i++) {
        struct box_repo *repo = &state.repos.items[i];
        if (*repo->volume == '/') {
            free(repo->volume);
            repo->volume = xstrdup(volume);
        }
    }
    return state;
}

int git_state_write(const struct git_state *state, struct box *box, struct error *err)
{
    AUTO_JSON *root = cJSON_CreateObject();
    json_add_string(root, "layer", state->layer);
    json_add_string(root, "seen", state->seen);
    if (state->repos.count && *state->repos.items[0].volume == '/')
        json_add_path(root, "volume", state->repos.items[0].volume);
    if (state->behind->child)
        json_add(root, "behind", cJSON_Duplicate(state->behind, true));
    if (state->is_due)
        json_add_bool(root, "due", true);
    AUTO_BUF text = {0};
    json_print(&text, root);
    const char *stored = box_git_state(box);
    return stored && streq(stored, text.data) ? 0 : box_set_git_state(box, text.data, err);
}

void git_state_free(struct git_state *state)
{
    box_repos_free(&state->repos);
    free(state->layer);
    free(state->seen);
    json_free(&state->behind);
    *state = (struct git_state){0};
}

void git_state_reset(struct git_state *state, const char *layer)
{
    free(state->layer);
    free(state->seen);
    json_free(&state->behind);
    state->layer = xstrdup(layer);
    state->seen = xstrdup(layer);
    state->behind = cJSON_CreateObject();
    state->is_due = false;
}

static cJSON *find(const cJSON *object, const char *name)
{
    AUTO_FREE char *key = text_escape_path(name);
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static cJSON *find_or_add(cJSON *object, const char *name)
{
    AUTO_FREE char *key = text_escape_path(name);
    cJSON *found = find(object, name);
    return found ? found : json_add(object, key, cJSON_CreateObject());
}

static void set(cJSON *object, const char *name, const char *value)
{
    AUTO_FREE char *key = text_escape_path(name);
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    json_add_path(object, key, value);
}

bool git_state_bases(const struct git_state *state, const struct box_repo *repo,
                     struct git_refs *out)
{
    if (!state->seen || !git_layer_refs(state->box, state->seen, repo, out))
        return false;
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(find(state->behind, repo->folder), "refs")) {
        AUTO_FREE char *name = text_unescape_path(item->string);
        AUTO_FREE char *value = text_unescape_path(cJSON_IsString(item) ? item->valuestring : "");
        git_refs_set(out, name, value);
    }
    return true;
}

void git_state_set_base(struct git_state *state, const struct box_repo *repo, const char *ref,
                        const char *value)
{
    set(find_or_add(find_or_add(state->behind, repo->folder), "refs"), ref, value);
}

const char *git_state_commit(const struct git_state *state, const struct box_repo *repo)
{
    return json_get_string(find(state->behind, repo->folder), "commit");
}

void git_state_set_commit(struct git_state *state, const struct box_repo *repo, const char *commit)
{
    set(find_or_add(state->behind, repo->folder), "commit", commit);
}

bool git_state_is_behind(const struct git_state *state, const struct box_repo *repo)
{
    return find(state->behind, repo->folder) || (state->layer && !streq(state->layer, state->seen));
}

/* That text has a line "KEY INDEX COMMIT REF" for each repository, with "-" for what is unknown. */
void git_state_recall(const struct box *box, const struct box_repo *repo, char **ref, char **commit)
{
    AUTO_FREE char *key =
        xasprintf("%08" PRIx32 " ", (uint32_t)hash_bytes(repo->folder, strlen(repo->folder)));
    const char *text = box_git_state(box), *line = text && *text != '{' ? strstr(text, key) : NULL;
    AUTO_STRV words = {0};
    strv_split(&words, line, line ? strcspn(line, "\n") : 0, ' ');
    bool is_known = words.len == 4 && git_is_object_id(words.items[2], strlen(words.items[2]));
    *commit = xstrdup(is_known ? words.items[2] : "");
    *ref = xstrdup(!is_known ? "" : streq(words.items[3], "-") ? "HEAD" : words.items[3]);
}

/* The layer lies above what the plan hides, and must not bring any of that back. */
static bool uncovers(const char *tree, const struct jail_volume *volume)
{
    for (size_t i = 0; i < volume->generated_count; i++) {
        if (volume->generated[i].kind != JAIL_GENERATED_HIDE)
            continue;
        AUTO_FREE char *path = path_join(tree, volume->generated[i].path);
        struct stat st;
        if (lstat(path, &st) == 0 && !box_layer_is_whiteout(&st))
            return true;
    }
    return false;
}

char *git_state_lower(const struct box *box, const struct jail_volume *volume)
{
    const struct workspace *workspace = box_workspace(box);
    if (!workspace->git_dir || !volume->source ||
        !streq(volume->source, path_below(workspace->common_dir, workspace->root)
                                   ? workspace->root
                                   : workspace->common_dir))
        return NULL;
    AUTO_JSON *root = parse(box);
    AUTO_FREE char *layer = get_layer(box, root, "layer");
    AUTO_FREE char *tree = layer ? git_layer_path(box, layer, "") : NULL;
    return tree && !uncovers(tree, volume) ? xasprintf("../git/%s/tree", layer) : NULL;
}

/* Such a copy is its own merge base, which is no file of the host's. */
bool git_state_is_copy(const struct box_view *files, const struct box_entry *entry)
{
    return entry->base.kept && !entry->base.inode && entry->now.mode == entry->base.node.mode &&
           box_view_same_as_base(files, entry, NULL) == 1;
}

const char *git_state_operation(const struct box_view *view, const struct box_repo *repo)
{
    for (const struct box_repo_operation *it = box_repo_operations; it->mark; it++) {
        AUTO_FREE char *path = path_join(repo->git_path, it->mark);
        const struct box_entry *entry = box_view_find(view, path);
        if (entry && entry->now.type != BOX_ABSENT)
            return it->command;
    }
    return NULL;
}

void git_state_list_worktrees(const struct box_view *view, const struct box_repo *repo,
                              const char *name, struct strv *out)
{
    AUTO_FREE char *folder = path_join(repo->common_path, "worktrees");
    const struct box_entry *entry = box_view_find(view, folder);
    for (; entry && entry < view->entries + view->count && path_below(entry->path, folder);
         entry++) {
        const char *rest = strchr(path_below(entry->path, folder), '/');
        AUTO_FREE char *parent = path_parent(entry->path);
        AUTO_BUF text = {0};
        if (rest && streq(rest + 1, name) && !streq(parent, repo->git_path) &&
            entry->now.type == BOX_FILE && entry->now.size < POINTER_MAX &&
            box_view_read(view, entry, &text, NULL) == 0)
            strv_add_owned(out, xstrndup(buf_str(&text), strcspn(buf_str(&text), "\n")));
    }
}

/* The reflog starts with the host's entries, whose commits are not among the box's objects. */
void git_state_list_left(const struct box_view *view, const struct box_repo *repo, struct strv *ids)
{
    static const char mark[] = "\tcheckout: moving from ";
    AUTO_FREE char *path = path_join(repo->git_path, "logs/HEAD");
    const struct box_entry *entry = box_view_find(view, path);
    AUTO_BUF log = {0};
    if (!entry || entry->now.type != BOX_FILE || entry->now.size > REFLOG_MAX ||
        box_view_read(view, entry, &log, NULL) < 0)
        return;
    for (const char *at = buf_str(&log); ids->len < LEFT_MAX && (at = strstr(at, mark));) {
        at += strlen(mark);
        AUTO_FREE char *id = xstrndup(at, strcspn(at, " \n"));
        if (!git_is_object_id(id, strlen(id)))
            continue;
        AUTO_FREE char *name = xasprintf("objects/%.2s/%s", id, id + 2);
        AUTO_FREE char *object = path_join(repo->common_path, name);
        const struct box_entry *loose = box_view_find(view, object);
        if (loose && loose->now.type == BOX_FILE)
            strv_add_unique(ids, id);
    }
}
