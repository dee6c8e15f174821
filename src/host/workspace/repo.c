#include "host/workspace/repo.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/git/folder.h"
#include "common/git/id.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { POINTER_MAX = 8192, PACKED_REFS_MAX = 1 << 30, DEEPEST_MODULE = 16 };

const char *const box_repo_operation_marks[] = {
    "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", NULL,
};

static int read_regular(const char *folder, const char *name, size_t max, struct buf *out)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return -1;
    return fd_read_all(fd, out, max);
}

static char *read_line(const char *folder, const char *name)
{
    AUTO_BUF text = {0};
    if (read_regular(folder, name, POINTER_MAX, &text) < 0)
        return NULL;
    while (text.len && strchr("\r\n", text.data[text.len - 1]))
        buf_truncate(&text, text.len - 1);
    return buf_take(&text);
}

static char *resolve(char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;
    free(path);
    return real;
}

char *box_repo_pointer(const char *folder, const char *name, const char *prefix)
{
    return resolve(git_read_pointer(folder, name, prefix));
}

char *box_repo_work_tree(const char *git_dir)
{
    return resolve(git_work_tree(git_dir));
}

static void add_repo(struct box_repos *repos, const struct workspace *workspace, const char *tree,
                     const char *git_dir, const char *common_dir)
{
    bool is_inside = path_below(workspace->common_dir, workspace->root);
    const char *volume_root = is_inside ? workspace->root : workspace->common_dir;
    *PUSH(repos->items, repos->count) = (struct box_repo){
        .folder = xstrdup(path_below(tree, workspace->root)),
        .git_dir = xstrdup(git_dir),
        .common_dir = xstrdup(common_dir),
        .volume = xstrdup(is_inside ? BOX_WORKSPACE : volume_root),
        .git_path = xstrdup(path_below(git_dir, volume_root)),
        .common_path = xstrdup(path_below(common_dir, volume_root)),
    };
}

/* A submodule's name may have slashes, so a folder is either a repository or on the way to one. */
static void find_modules(struct box_repos *repos, const struct workspace *workspace,
                         const char *folder, int depth)
{
    AUTO_STRV names = {0};
    if (depth == DEEPEST_MODULE || fs_list(AT_FDCWD, folder, &names, NULL) < 0)
        return;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *git_dir = path_join(folder, names.items[i]);
        struct stat st;
        if (lstat(git_dir, &st) < 0 || !S_ISDIR(st.st_mode))
            continue;
        AUTO_FREE char *head = read_line(git_dir, "HEAD");
        AUTO_FREE char *tree = head ? box_repo_work_tree(git_dir) : NULL;
        AUTO_FREE char *below = path_join(git_dir, head ? "modules" : "");
        if (tree && path_below(tree, workspace->root) && !streq(tree, workspace->root))
            add_repo(repos, workspace, tree, git_dir, git_dir);
        find_modules(repos, workspace, below, depth + 1);
    }
}

struct box_repos box_repos_find(const struct workspace *workspace)
{
    struct box_repos repos = {0};
    if (workspace->git_dir) {
        AUTO_FREE char *modules = path_join(workspace->git_dir, "modules");
        add_repo(&repos, workspace, workspace->root, workspace->git_dir, workspace->common_dir);
        find_modules(&repos, workspace, modules, 0);
    }
    return repos;
}

void box_repos_free(struct box_repos *repos)
{
    for (size_t i = 0; i < repos->count; i++) {
        struct box_repo *repo = &repos->items[i];
        free(repo->folder);
        free(repo->git_dir);
        free(repo->common_dir);
        free(repo->volume);
        free(repo->git_path);
        free(repo->common_path);
    }
    free(repos->items);
    *repos = (struct box_repos){0};
}

static char *find_packed_ref(const struct box_repo *repo, const char *ref)
{
    AUTO_BUF packed = {0};
    AUTO_FREE char *ending = xasprintf(" %s\n", ref);
    read_regular(repo->common_dir, "packed-refs", PACKED_REFS_MAX, &packed);
    const char *end = strstr(buf_str(&packed), ending);
    if (!end)
        return NULL;
    const char *start = end;
    while (start > packed.data && start[-1] != '\n')
        start--;
    return xstrndup(start, (size_t)(end - start));
}

static char *resolve_ref(const struct box_repo *repo, const char *ref)
{
    if (!path_is_plain(ref))
        return NULL;
    char *loose = read_line(repo->common_dir, ref);
    return loose ? loose : find_packed_ref(repo, ref);
}

static int64_t change_time(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    struct stat st;
    return stat(path, &st) == 0 ? clock_ns_of(st.st_ctim) ^ (int64_t)st.st_ino : 0;
}

struct box_repo_state box_repo_look(const struct box_repo *repo)
{
    AUTO_FREE char *head = read_line(repo->git_dir, "HEAD");
    const char *ref = head ? text_after(head, "ref: ") : NULL;
    bool is_reftable = ref && streq(ref, "refs/heads/.invalid");
    struct box_repo_state state = {
        .ref = ref && !ref[strcspn(ref, " \n")] ? xstrdup(ref) : NULL,
        .commit = ref ? resolve_ref(repo, ref) : TAKE(head),
        .index = change_time(repo->git_dir, "index") ^
                 (is_reftable ? change_time(repo->common_dir, "reftable/tables.list") : 0),
        .is_reftable = is_reftable,
    };
    if (state.commit && !git_is_object_id(state.commit, strlen(state.commit)))
        free(TAKE(state.commit));
    return state;
}

/* A note has one line for each repository: "KEY INDEX COMMIT REF", with "-" for what is NULL. */
static char *note_key(const struct box_repo *repo)
{
    return xasprintf("%08" PRIx32 " ", (uint32_t)hash_bytes(repo->folder, strlen(repo->folder)));
}

char *box_repos_note(const struct box_repos *repos)
{
    struct buf note = {0};
    for (size_t i = 0; i < repos->count; i++) {
        AUTO_BOX_REPO_STATE state = box_repo_look(&repos->items[i]);
        AUTO_FREE char *key = note_key(&repos->items[i]);
        buf_printf(&note, "%s%" PRIx64 " %s %s\n", key, (uint64_t)state.index,
                   state.commit ? state.commit : "-", state.ref ? state.ref : "-");
    }
    return buf_take(&note);
}

bool box_repo_recall(const struct box_repo *repo, const char *note, struct box_repo_state *out)
{
    AUTO_FREE char *key = note_key(repo);
    AUTO_STRV lines = {0};
    strv_split(&lines, note, strlen(note), '\n');
    for (size_t i = 0; i < lines.len; i++) {
        const char *rest = text_after(lines.items[i], key);
        AUTO_STRV words = {0};
        strv_split(&words, rest, rest ? strlen(rest) : 0, ' ');
        if (words.len != 3)
            continue;
        *out = (struct box_repo_state){
            .index = (int64_t)strtoull(words.items[0], NULL, 16),
            .commit = git_is_object_id(words.items[1], strlen(words.items[1]))
                          ? xstrdup(words.items[1])
                          : NULL,
            .ref = streq(words.items[2], "-") ? NULL : xstrdup(words.items[2]),
        };
        return true;
    }
    return false;
}

void box_repo_state_free(struct box_repo_state *state)
{
    free(state->ref);
    free(state->commit);
    *state = (struct box_repo_state){0};
}
