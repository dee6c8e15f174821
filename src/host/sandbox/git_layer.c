#include "host/sandbox/git_layer.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/layer.h"
#include "host/box/sweep.h"
#include "host/sandbox/git_private.h"
#include "host/workspace/host_git.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { REFS_MAX = 1 << 30, TRIES = 25 };

enum part_flags {
    COMMON = 1, /* in the common folder; else in the work tree's own */
    REF = 2,
    MASKED = 4,    /* never copied: a lock of the host's is none of the box's */
    UNCOVERED = 8, /* the host's shows through */
    LOG = 16,      /* changes only with a ref, and would name objects that the box is yet to get */
};

/* A linked worktree has refs and a reftable of its own besides the common ones. */
static const struct part {
    const char *name;
    int flags;
} parts[] = {
    {"HEAD", REF},
    {"refs", COMMON | REF},
    {"packed-refs", COMMON | REF},
    {"reftable", COMMON | REF},
    {"reftable", REF},
    {"logs/refs/stash", COMMON},
    {"logs/HEAD", LOG},
    {"logs/refs/heads", COMMON | LOG},
    {"index"},
    {"ORIG_HEAD"},
    {"MERGE_HEAD"},
    {"MERGE_MSG"},
    {"CHERRY_PICK_HEAD"},
    {"REVERT_HEAD"},
    {"rebase-merge"},
    {"rebase-apply"},
    {"sequencer"},
    {"HEAD.lock", MASKED},
    {"index.lock", MASKED},
    {"packed-refs.lock", COMMON | MASKED},
    {"logs/refs/remotes", COMMON | MASKED},
    {"logs", UNCOVERED},
    {"logs", COMMON | UNCOVERED},
};

static char *part_path(const struct box_repo *repo, const struct part *part)
{
    return path_join(part->flags & COMMON ? repo->common_path : repo->git_path, part->name);
}

static char *part_source(const struct box_repo *repo, const struct part *part)
{
    return path_join(part->flags & COMMON ? repo->common_dir : repo->git_dir, part->name);
}

/* Git replaces a file by a rename, so a folder's inode numbers tell of any change in it. */
static uint64_t fingerprint(int dir, const char *name)
{
    struct stat st;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    uint64_t facts[] = {st.st_ino, (uint64_t)st.st_size, (uint64_t)clock_ns_of(st.st_ctim), 0};
    int fd = S_ISDIR(st.st_mode) ? openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (*entry->d_name != '.')
            facts[3] += entry->d_type == DT_REG ? entry->d_ino : fingerprint(fd, entry->d_name);
    if (folder)
        closedir(folder);
    return hash_bytes(facts, sizeof(facts));
}

char *git_layer_id(const struct box_repos *repos)
{
    /* A layer is not flushed, so one from before a power cut is not used anew. */
    AUTO_BUF boot = {0};
    fs_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", REFS_MAX, &boot, NULL);
    uint64_t hashes[2] = {hash_bytes(buf_str(&boot), boot.len)};
    for (size_t i = 0; i < repos->count; i++) {
        for (size_t j = 0; j < ARRAY_LEN(parts); j++) {
            if (parts[j].flags & (MASKED | UNCOVERED | LOG))
                continue;
            AUTO_FREE char *source = part_source(&repos->items[i], &parts[j]);
            hashes[1] = fingerprint(AT_FDCWD, source);
            hashes[0] = hash_bytes(hashes, sizeof(hashes));
        }
    }
    return xasprintf("%016" PRIx64, hashes[0]);
}

/* The time of the index tells git which of its entries it can trust. */
static int copy_file(const char *source, const struct stat *st, const char *target)
{
    AUTO_FD from = open(source, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (from < 0)
        return errno == ENOENT || errno == EACCES ? 0 : -1;
    AUTO_FD to = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, st->st_mode & 0777);
    if (to < 0 || fd_copy(from, to) < 0)
        return -1;
    return futimens(to, (struct timespec[]){st->st_atim, st->st_mtim});
}

static int copy(const char *source, const char *target)
{
    struct stat st;
    if (text_ends_with(source, ".lock") || lstat(source, &st) < 0)
        return 0;
    if (S_ISREG(st.st_mode))
        return copy_file(source, &st, target);
    if (!S_ISDIR(st.st_mode)) {
        AUTO_FREE char *link = fs_read_link(AT_FDCWD, source);
        return link ? symlink(link, target) : 0;
    }
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, source, &names, NULL);
    if (mkdir(target, (st.st_mode & 0777) | S_IRWXU) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *from = path_join(source, names.items[i]);
        AUTO_FREE char *to = path_join(target, names.items[i]);
        if (copy(from, to) < 0)
            return -1;
    }
    return 0;
}

/* A folder of the layer lends its mode to what the jail sees, so it takes the host's. */
static int make_parents(const char *source, const char *target)
{
    AUTO_FREE char *from = path_parent(source);
    AUTO_FREE char *to = path_parent(target);
    struct stat st;
    if (access(to, F_OK) == 0)
        return 0;
    if (errno != ENOENT || make_parents(from, to) < 0 || mkdir(to, 0755) < 0)
        return -1;
    return stat(from, &st) < 0 ? 0 : chmod(to, (st.st_mode & 07777) | S_IRWXU);
}

/* What the host lacks becomes a whiteout, and a folder is opaque. */
static int add_part(const struct box_repo *repo, const struct part *part, const char *tree)
{
    AUTO_FREE char *source = part_source(repo, part);
    AUTO_FREE char *path = part_path(repo, part);
    AUTO_FREE char *target = path_join(tree, path);
    struct stat st;
    if (part->flags & UNCOVERED || lstat(target, &st) == 0)
        return 0;
    if (make_parents(source, target) < 0 || (!(part->flags & MASKED) && copy(source, target) < 0))
        return -1;
    if (lstat(target, &st) < 0)
        return box_layer_make_whiteout(AT_FDCWD, target);
    return S_ISDIR(st.st_mode) ? setxattr(target, BOX_XATTR_OPAQUE, "y", 1, 0) : 0;
}

static char *refs_file(const char *folder, const struct box_repo *repo)
{
    return xasprintf("%s/%016" PRIx64 ".refs", folder,
                     hash_bytes(repo->folder, strlen(repo->folder)));
}

static int add_repo(const struct box_repo *repo, const char *folder, struct error *err)
{
    AUTO_FREE char *tree = path_join(folder, "tree");
    if (fs_make_folders(AT_FDCWD, tree, 0700, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        if (add_part(repo, &parts[i], tree) < 0)
            return error_sys(err, "cannot copy %s of %s to %s", parts[i].name, repo->git_dir, tree);
    if (git_private_scrub_logs(repo, tree, err) < 0)
        return -1;
    /* A repository that git cannot read is one that nobody commits to. */
    AUTO_GIT_REFS refs = {0};
    AUTO_BUF text = {0};
    if (host_git_refs(repo, &refs, NULL) < 0)
        return 0;
    AUTO_FREE char *scratch = path_join(folder, "scratch");
    if (git_private_remove(repo, tree, scratch, &refs, err) < 0)
        return -1;
    git_refs_print(&refs, &text);
    AUTO_FREE char *file = refs_file(folder, repo);
    return fs_replace_file(AT_FDCWD, file, buf_str(&text), text.len, 0600, false, err);
}

static char *layer_folder(const struct box *box, const char *id)
{
    return xasprintf("%s/git/%s", box_workspace_folder(box), id);
}

/* Returns 0 if the host moved meanwhile, which leaves no layer. */
static int try_to_make(const struct box *box, const struct box_repos *repos, const char *id,
                       struct error *err)
{
    AUTO_FREE char *folder = layer_folder(box, id);
    /* The new time keeps it from a sweep until a journal names it. */
    if (utimensat(AT_FDCWD, folder, NULL, 0) == 0)
        return 1;
    AUTO_FREE char *name = fs_random_name(8);
    AUTO_FREE char *draft = xasprintf("%s.%s", folder, name);
    int made = 1;
    for (size_t i = 0; made > 0 && i < repos->count; i++)
        made = add_repo(&repos->items[i], draft, err) < 0 ? -1 : 1;
    AUTO_FREE char *later = git_layer_id(repos);
    if (made > 0 && !streq(later, id))
        made = 0;
    if (made > 0 && rename(draft, folder) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        made = error_sys(err, "cannot make %s", folder);
    fs_remove_tree(AT_FDCWD, draft, NULL);
    box_sweep_git(box);
    return made;
}

int git_layer_make(const struct box *box, const struct box_repos *repos, char **id,
                   struct error *err)
{
    for (long i = 0; i < TRIES; i++) {
        AUTO_FREE char *present = git_layer_id(repos);
        int made = try_to_make(box, repos, present, err);
        if (made > 0)
            *id = TAKE(present);
        if (made)
            return made < 0 ? -1 : 0;
        nanosleep(&(struct timespec){.tv_nsec = i * 10000000}, NULL);
    }
    error_set(err, "the refs or the index of %s keep changing", repos->items[0].git_dir);
    return error_hint(err, "wait for the git command that is running there");
}

bool git_layer_exists(const struct box *box, const char *id)
{
    AUTO_FREE char *folder = id ? layer_folder(box, id) : NULL;
    return folder && access(folder, F_OK) == 0;
}

char *git_layer_path(const struct box *box, const char *id, const char *path)
{
    AUTO_FREE char *folder = layer_folder(box, id);
    return xasprintf("%s/tree/%s", folder, path);
}

bool git_layer_refs(const struct box *box, const char *id, const struct box_repo *repo,
                    struct git_refs *out)
{
    AUTO_FREE char *folder = layer_folder(box, id);
    AUTO_FREE char *file = refs_file(folder, repo);
    AUTO_BUF text = {0};
    if (fs_read_file(AT_FDCWD, file, REFS_MAX, &text, NULL) < 0)
        return false;
    git_refs_parse(&text, out);
    return *git_refs_get(out, "HEAD");
}

void git_layer_list_parts(const struct box_repo *repo, struct strv *paths)
{
    FOR_EACH(part, parts, ARRAY_LEN(parts)) {
        AUTO_FREE char *path = part_path(repo, part);
        if (!(part->flags & (MASKED | UNCOVERED)))
            strv_add_unique(paths, path);
    }
}

bool git_layer_list_written(const struct box_view *view, const struct box_repo *repo,
                            struct strv *paths)
{
    bool has_ref = false;
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        AUTO_FREE char *path = part_path(repo, &parts[i]);
        const struct box_entry *entry = box_view_find(view, path);
        for (; entry && entry < view->entries + view->count && path_below(entry->path, path);
             entry++) {
            strv_add(paths, entry->path);
            has_ref = has_ref ||
                      (parts[i].flags & REF && (entry->now.type != BOX_FOLDER || entry->covers));
        }
    }
    return has_ref;
}
