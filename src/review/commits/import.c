#include "review/commits/import.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/git/id.h"
#include "common/wire/tool.h"

#include <fcntl.h>
#include <sha2.h>
#include <unistd.h>

enum {
    MAX_LISTING = 64 << 20,
    PACK_TIMEOUT_MS = 10 * 60 * 1000,
    LFS_ID_DIGITS = 64,
    BLOCK = 1 << 20
};

int review_import_open_jail(struct review_commits *commits, struct error *err)
{
    return commits->git ? 0
                        : review_git_open(commits->fork ? commits->fork : commits->box, BOX_PRESENT,
                                          commits->request->policy, &commits->git, err);
}

int review_import_ask(const struct review_commits *commits, const struct box_repo *repo,
                      const char *const *args, struct buf *output, struct error *err)
{
    const struct review_git_call call = {
        .args = args,
        .folder = repo->folder,
        .output = output,
        .max_output = MAX_LISTING,
        .may_fail = true,
        .has_user_settings = true,
    };
    return review_git_run(commits->git, &call, err);
}

int review_import_pack(const struct review_commits *commits, const char *folder,
                       const struct buf *range, struct buf *pack, struct error *err)
{
    const struct review_git_call call = {
        .script = "list=" JAIL_SH_ROOT "/tmp/objects"
                  "\n"
                  "git rev-list --objects --ignore-missing --stdin >\"$list\" || exit\n"
                  "[ ! -s \"$list\" ] || git pack-objects -q --stdout <\"$list\"",
        .folder = folder,
        .input = range,
        .output = pack,
        .timeout_ms = PACK_TIMEOUT_MS,
        .may_fail = true,
    };
    int status = review_git_run(commits->git, &call, err);
    return status < 0 ? -1 : status > 0;
}

int review_import_take_pack(const struct box_repo *repo, const struct buf *pack,
                            const struct buf *tips, struct error *err)
{
    if (pack->len &&
        host_git(repo, GIT_ARGS("index-pack", "--strict", "--stdin"), pack, NULL, err) < 0)
        return -1;
    return host_git(repo, GIT_ARGS("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"),
                    tips, NULL, err);
}

/* What an earlier apply set aside is still new. */
static void add_known(const struct git_refs *refs, struct buf *out)
{
    for (size_t i = 0; i < refs->values.cap; i++) {
        const struct table_slot *slot = &refs->values.slots[i];
        if (slot->key && !text_after(slot->key, "refs/cordon/") &&
            git_is_object_id(slot->value, strlen(slot->value)))
            buf_printf(out, "^%s\n", (const char *)slot->value);
    }
}

/* Packs the tips of one ref, or with NULL of all that can be read. */
static int pack_refs(const struct review_commits *commits, struct review_repo *repo,
                     const struct review_ref *only, struct error *err)
{
    AUTO_BUF range = {0};
    buf_truncate(&repo->tips, 0);
    buf_truncate(&repo->pack, 0);
    FOR_EACH(ref, repo->refs, repo->count)
        if (*ref->new && !ref->is_unreadable && (!only || ref == only))
            buf_printf(&repo->tips, "%s\n", ref->new);
    if (!repo->tips.len)
        return 0;
    buf_add(&range, repo->tips.data, repo->tips.len);
    add_known(&repo->host_refs, &range);
    return review_import_pack(commits, repo->host->folder, &range, &repo->pack, err);
}

static int pack_readable(const struct review_commits *commits, struct review_repo *repo,
                         struct error *err)
{
    int status = pack_refs(commits, repo, NULL, err);
    if (status <= 0)
        return status;
    FOR_EACH(ref, repo->refs, repo->count) {
        if ((status = pack_refs(commits, repo, ref, err)) < 0)
            return -1;
        ref->is_unreadable = status;
        if (status)
            remark("warning: git cannot read the box's commits on %s, so they are neither listed "
                   "nor applied; the host may have pruned a commit that they rest on",
                   ref->name);
    }
    status = pack_refs(commits, repo, NULL, err);
    return status > 0 ? error_set(err, "git cannot pack them") : status;
}

static int make_quarantine(const struct review_commits *commits, struct review_repo *repo,
                           struct error *err)
{
    AUTO_FREE char *folder =
        xasprintf("%s/objects-%td", review_git_folder(commits->git), repo - commits->repos);
    AUTO_FREE char *info = path_join(folder, "info");
    AUTO_FREE char *file = path_join(info, "alternates");
    AUTO_FREE char *line = xasprintf("%s/objects\n", repo->host->common_dir);

    strv_printf(&repo->checked.variables, "GIT_OBJECT_DIRECTORY=%s", folder);
    strv_printf(&repo->checked.variables, "GIT_INDEX_FILE=%s/index", info);
    strv_add(&repo->checked.variables, "GIT_LITERAL_PATHSPECS=1");
    if (fs_make_folders(AT_FDCWD, info, 0700, err) < 0)
        return -1;
    return fs_replace_file(AT_FDCWD, file, line, strlen(line), 0600, false, err);
}

int review_import_check(struct review_commits *commits, struct review_repo *repo, struct error *err)
{
    if (!repo->count)
        return 0;
    add_known(&repo->host_refs, &repo->known);
    add_known(&repo->bases, &repo->known);
    AUTO_ERROR refusal = {0};
    if (make_quarantine(commits, repo, err) < 0)
        return -1;
    if (pack_readable(commits, repo, &refusal) == 0 &&
        (!repo->tips.len ||
         review_import_take_pack(&repo->checked, &repo->pack, &repo->tips, &refusal) == 0))
        return 0;
    for (size_t i = 0; i < repo->count; i++)
        repo->refs[i].is_unreadable = true;
    error_wrap(&refusal, "cannot take over the box's commits");
    error_hint(&refusal, "'cordon apply .' at the top of the workspace applies the files alone");
    if (!commits->obstacle.message)
        error_move(&commits->obstacle, &refusal);
    return 0;
}

/* Returns 1 if what it copied has that hash. */
static int copy_verified(int from, int to, const char *id)
{
    SHA2_CTX hash;
    SHA256Init(&hash);
    AUTO_BUF block = {0};
    for (ssize_t got; (got = fd_read_some(from, &block, BLOCK)) != 0; buf_truncate(&block, 0)) {
        if (got < 0 || fd_write_all(to, block.data, block.len) < 0)
            return -1;
        SHA256Update(&hash, (const uint8_t *)block.data, block.len);
    }
    char found[SHA256_DIGEST_STRING_LENGTH];
    return fsync(to) < 0 ? -1 : streq(SHA256End(&hash, found), id);
}

/* One that neither side has is on the server, as in any clone. */
static int import_lfs_object(const struct review_commits *commits, const struct box_repo *repo,
                             const char *id, struct error *err)
{
    AUTO_FREE char *name = xasprintf("lfs/objects/%.2s/%.2s/%s", id, id + 2, id);
    AUTO_FREE char *path = path_join(repo->common_path, name);
    AUTO_FREE char *target = path_join(repo->common_dir, name);
    const struct box_entry *entry = box_view_find(&commits->view, path);
    if (!entry || entry->now.type == BOX_ABSENT || access(target, F_OK) == 0)
        return 0;
    AUTO_FREE char *folder = path_parent(target);
    AUTO_FREE char *draft = xasprintf("%s.cordon", target);
    AUTO_FD from = box_view_open_file(&commits->view, entry, err);
    if (from < 0 || fs_make_folders(AT_FDCWD, folder, 0777, err) < 0)
        return -1;
    AUTO_FD to = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    int is_sound = to < 0 ? -1 : copy_verified(from, to, id);
    if (is_sound > 0 && rename(draft, target) == 0)
        return 0;
    if (is_sound)
        error_sys(err, "cannot write %s", target);
    else
        error_set(err, "the box's LFS object %s does not have the content that its name says", id);
    unlink(draft);
    return -1;
}

int review_import_objects(const struct review_commits *commits, const struct box_repo *repo,
                          const struct buf *pack, const struct buf *tips, const struct buf *known,
                          struct error *err)
{
    static const char mark[] = "\n+oid sha256:";
    AUTO_FREE char *lfs = path_join(repo->common_path, "lfs/objects");
    AUTO_BUF range = {0};
    AUTO_BUF pointers = {0};
    if (review_import_take_pack(repo, pack, tips, err) < 0)
        return -1;
    buf_printf(&range, "%s%s", buf_str(tips), buf_str(known));
    if (box_view_find(&commits->view, lfs) &&
        host_git(repo,
                 GIT_ARGS("log", "--format=", "-p", "-m", "--root", "-U0", "--text", "--no-color",
                          "--no-renames", "--no-textconv", "--no-ext-diff",
                          "-G^oid sha256:", "--ignore-missing", "--stdin"),
                 &range, &pointers, err) < 0)
        return -1;
    const char *at = buf_str(&pointers), *end = at + pointers.len;
    while ((at = memmem(at, (size_t)(end - at), mark, strlen(mark)))) {
        at += strlen(mark);
        AUTO_FREE char *id = xstrndup(at, strnlen(at, LFS_ID_DIGITS));
        if (git_is_object_id(id, LFS_ID_DIGITS) && import_lfs_object(commits, repo, id, err) < 0)
            return -1;
    }
    return 0;
}

bool review_import_wants_signing(const struct box_repo *repo, const char *setting)
{
    AUTO_FREE char *value =
        host_git_line(repo, GIT_ARGS("config", "--type=bool", setting), NULL, NULL);
    return value && streq(value, "true");
}

static const char *copy_of(const struct git_refs *copies, const char *id)
{
    return *git_refs_get(copies, id) ? git_refs_get(copies, id) : id;
}

/* The fields of one commit as SIGN_FORMAT gives them. */
#define SIGN_FORMAT "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%ad%x00%B"
enum { ID, TREE, PARENTS, NAME, EMAIL, DATE, MESSAGE, FIELDS };

/* The author stays, and the committer is whoever signs. */
static int sign_commit(const struct box_repo *repo, const char *const *fields,
                       struct git_refs *copies, struct error *err)
{
    AUTO_STRV args = {0};
    AUTO_STRV parents = {0};
    AUTO_STRV author = {0};
    AUTO_BUF message = {0};
    strv_add_all(&args, GIT_ARGS("commit-tree", "-S", fields[TREE]));
    strv_split(&parents, fields[PARENTS], strlen(fields[PARENTS]), ' ');
    for (size_t i = 0; i < parents.len; i++)
        strv_add_all(&args, GIT_ARGS("-p", copy_of(copies, parents.items[i])));
    strv_printf(&author, "GIT_AUTHOR_NAME=%s", fields[NAME]);
    strv_printf(&author, "GIT_AUTHOR_EMAIL=%s", fields[EMAIL]);
    strv_printf(&author, "GIT_AUTHOR_DATE=@%s", fields[DATE]);
    buf_add_str(&message, fields[MESSAGE]);
    struct box_repo signer = *repo;
    signer.variables = author;
    AUTO_FREE char *id = host_git_line(&signer, (const char *const *)args.items, &message, err);
    if (!id)
        return error_wrap(err, "cannot sign commit %.7s", fields[ID]);
    git_refs_set(copies, fields[ID], id);
    return 0;
}

/* An annotated tag names its commit in its first line. */
static int retag(const struct box_repo *repo, const char *id, struct git_refs *copies,
                 struct error *err)
{
    AUTO_BUF tag = {0};
    AUTO_BUF text = {0};
    if (host_git(repo, GIT_ARGS("cat-file", "tag", id), NULL, &tag, NULL) < 0)
        return 0;
    size_t end = strcspn(buf_str(&tag), "\n"), start = strlen("object ");
    AUTO_FREE char *object = xstrndup(tag.data + start, end - start);
    buf_printf(&text, "object %s%s", copy_of(copies, object), tag.data + end);
    AUTO_FREE char *copy = host_git_line(repo, GIT_ARGS("mktag"), &text, err);
    if (copy)
        git_refs_set(copies, id, copy);
    return copy ? 0 : -1;
}

int review_import_sign(const struct review_repo *repo, const char *id, struct git_refs *copies,
                       struct error *err)
{
    AUTO_BUF log = {0};
    if (host_git(repo->host,
                 GIT_ARGS("log", "-z", "--reverse", "--topo-order", "--date=raw", SIGN_FORMAT,
                          "--ignore-missing", id, "--stdin"),
                 &repo->known, &log, err) < 0)
        return -1;
    for (size_t at = 0; at < log.len;) {
        const char *fields[FIELDS];
        for (size_t i = 0; i < FIELDS; i++) {
            fields[i] = at < log.len ? log.data + at : "";
            at += strlen(fields[i]) + 1;
        }
        if (!*git_refs_get(copies, fields[ID]) && sign_commit(repo->host, fields, copies, err) < 0)
            return -1;
    }
    if (!*git_refs_get(copies, id))
        git_refs_set(copies, id, id);
    return log.len ? retag(repo->host, id, copies, err) : 0;
}
