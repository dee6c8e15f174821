#include "host/sandbox/git_private.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/folder.h"
#include "host/box/layers/layer.h"
#include "host/secrets/scrub.h"
#include "host/workspace/host_git.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define STASH "refs/stash"

enum { FILE_MAX = 1 << 30, SHA1_LEN = 20 };

/* Git keeps them in a third parent. */
static bool has_stashed_untracked(const struct box_repo *repo)
{
    AUTO_BUF found = {0};
    return host_git(repo, GIT_ARGS("rev-list", "-g", "--min-parents=3", STASH, "--"), NULL, &found,
                    NULL) < 0 ||
           found.len;
}

static bool has_logged_credential(const struct box_repo *repo)
{
    AUTO_SECRET_RULES rules = {0};
    AUTO_BUF log = {0};
    AUTO_BUF clean = {0};
    if (host_git(repo, GIT_ARGS("log", "-g", "--all", "--no-show-signature", "--format=%gs"), NULL,
                 &log, NULL) < 0 ||
        secret_rules_load(NULL, &rules, NULL) < 0)
        return true;
    buf_add(&clean, buf_str(&log), log.len);
    scrub_text(&rules, SECRET_CODE, &clean);
    return !buf_equal(&log, &clean);
}

static int scrub_logs(const struct secret_rules *rules, const char *path, struct error *err)
{
    AUTO_STRV names = {0};
    AUTO_BUF log = {0};
    AUTO_BUF clean = {0};
    struct stat st = {0};
    lstat(path, &st);
    if ((S_ISDIR(st.st_mode) && fs_list(AT_FDCWD, path, &names, err) < 0) ||
        (S_ISREG(st.st_mode) && fs_read_file(AT_FDCWD, path, FILE_MAX, &log, err) < 0))
        return -1;
    FOR_EACH(name, names.items, names.len) {
        AUTO_FREE char *child = path_join(path, *name);
        if (scrub_logs(rules, child, err) < 0)
            return -1;
    }
    /* All but a pull's or a clone's address is in the commits too, and a log may be long. */
    for (size_t at = 0, len; at < log.len; at += len) {
        const char *end = memchr(log.data + at, '\n', log.len - at);
        len = end ? (size_t)(end - log.data) + 1 - at : log.len - at;
        AUTO_BUF line = {0};
        buf_add(&line, log.data + at, len);
        if (memmem(line.data, len, "://", strlen("://")))
            scrub_text(rules, SECRET_CODE, &line);
        buf_add(&clean, line.data, line.len);
    }
    return buf_equal(&log, &clean) ? 0
                                   : fs_replace_file(AT_FDCWD, path, buf_str(&clean), clean.len,
                                                     st.st_mode & 0777, false, err);
}

int git_private_scrub_logs(const struct box_repo *repo, const char *tree, struct error *err)
{
    AUTO_SECRET_RULES rules = {0};
    AUTO_FREE char *head = xasprintf("%s/%s/logs/HEAD", tree, repo->git_path);
    AUTO_FREE char *refs = xasprintf("%s/%s/logs/refs", tree, repo->common_path);
    return secret_rules_load(NULL, &rules, err) < 0 || scrub_logs(&rules, head, err) < 0
               ? -1
               : scrub_logs(&rules, refs, err);
}

static int remove_stash_files(const char *common, struct error *err)
{
    AUTO_FD dir = open(common, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || (unlinkat(dir, STASH, 0) < 0 && errno != ENOENT) ||
        unlinkat(dir, "logs/" STASH, 0) < 0 || box_layer_make_whiteout(dir, "logs/" STASH) < 0)
        return error_sys(err, "cannot take the stash out of %s", common);
    struct stat st;
    AUTO_BUF packed = {0};
    if (fstatat(dir, "packed-refs", &st, 0) < 0 || !S_ISREG(st.st_mode))
        return 0;
    if (fs_read_file(dir, "packed-refs", FILE_MAX, &packed, err) < 0)
        return -1;
    const char *text = buf_str(&packed), *line = strstr(text, " " STASH "\n");
    if (!line)
        return 0;
    const char *rest = strchr(line, '\n') + 1;
    while (line > text && line[-1] != '\n')
        line--;
    AUTO_FREE char *kept = xasprintf("%.*s%s", (int)(line - text), text, rest);
    return fs_replace_file(dir, "packed-refs", kept, strlen(kept), st.st_mode & 0777, false, err);
}

/* Only git can rewrite a reftable, so a bare repository is put around the copy. The compaction at
 * the end drops the old records. */
static int clear_reftable(const struct box_repo *repo, const char *table, const char *scratch,
                          struct error *err)
{
    static const char head[] = "ref: refs/heads/.invalid\n";
    AUTO_FREE char *objects = path_join(repo->common_dir, "objects");
    AUTO_FREE char *config =
        xasprintf("[core]\nrepositoryformatversion = 1\nbare = true\n"
                  "[extensions]\nrefstorage = reftable\nobjectformat = %s\n",
                  git_hash_length(repo->common_dir) == SHA1_LEN ? "sha1" : "sha256");
    AUTO_FD dir = mkdir(scratch, 0700) < 0 ? -1 : open(scratch, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || mkdirat(dir, "refs", 0700) < 0 || symlinkat(objects, dir, "objects") < 0 ||
        symlinkat(table, dir, "reftable") < 0)
        return error_sys(err, "cannot make %s", scratch);
    struct box_repo bare = *repo;
    bare.git_dir = (char *)scratch;
    if (fs_replace_file(dir, "HEAD", head, strlen(head), 0600, false, err) < 0 ||
        fs_replace_file(dir, "config", config, strlen(config), 0600, false, err) < 0 ||
        host_git(&bare, GIT_ARGS("update-ref", "-d", STASH), NULL, NULL, err) < 0 ||
        host_git(&bare, GIT_ARGS("reflog", "expire", "--expire=all", "--all"), NULL, NULL, err) <
            0 ||
        host_git(&bare, GIT_ARGS("pack-refs", "--all"), NULL, NULL, err) < 0)
        return -1;
    return fs_remove_tree(AT_FDCWD, scratch, err);
}

int git_private_remove(const struct box_repo *repo, const char *tree, const char *scratch,
                       struct git_refs *refs, struct error *err)
{
    AUTO_FREE char *common = path_join(tree, repo->common_path);
    AUTO_FREE char *table = path_join(common, "reftable");
    AUTO_FREE char *own_table = xasprintf("%s/%s/reftable", tree, repo->git_path);
    struct stat st;
    bool is_reftable = lstat(table, &st) == 0 && S_ISDIR(st.st_mode);
    bool has_stash = *git_refs_get(refs, STASH);
    if (!(has_stash && has_stashed_untracked(repo)) &&
        !(is_reftable && has_logged_credential(repo)))
        return 0;
    if (has_stash)
        git_refs_set(refs, STASH, "");
    if (!is_reftable)
        return remove_stash_files(common, err);
    if (clear_reftable(repo, table, scratch, err) < 0)
        return -1;
    bool is_linked = !streq(repo->git_path, repo->common_path);
    return is_linked && lstat(own_table, &st) == 0 && S_ISDIR(st.st_mode)
               ? clear_reftable(repo, own_table, scratch, err)
               : 0;
}
