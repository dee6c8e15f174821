/* What an instance takes from its image: the checkout with all that was built in it, and the
 * variables of the active environment. The image's .git is a stranger's, whose settings and hooks
 * would run on the host, so only objects and refs come along. */
#include "agent/batch/batch.h"
#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/sandbox/sandbox.h"
#include "host/workspace/host_git.h"

#include <fcntl.h>
#include <ftw.h>

enum { TEXT_MAX = 16 << 20, VARIABLE_MAX = 64 << 10, TIMEOUT_MS = 3600 * 1000, OPEN_FOLDERS = 64 };

static int copy_out(const struct batch *batch, const struct batch_task *task, const char *workspace,
                    const char *output, struct error *err)
{
    AUTO_POLICY policy = {0};
    AUTO_BUF script = {0};
    AUTO_BUF said = {0};
    AUTO_BOX *box = NULL;
    AUTO_SANDBOX *sandbox = NULL;
    AUTO_FREE char *root = realpath(workspace, NULL);
    if (!root)
        return error_sys(err, "cannot open %s", workspace);
    if (policy_load_alone("strict", "strict", "/", &policy, err) < 0 ||
        install_read_data("data/swe-bench/testbed.sh", &script, err) < 0 ||
        box_open_empty(&(struct workspace){.root = root, .cwd = root}, &box, err) < 0)
        return -1;
    policy.image = xstrdup(task->image);
    policy.as_root = true;
    policy.limits.image_size.value = batch->image_size;
    const struct sandbox_options options = {
        .policy = &policy, .checks = true, .as_stored = true, .output = output};
    const struct jail_command command = {
        .argv = (const char *[]){"sh", "-c", script.data, "sh", SANDBOX_OUTPUT, task->commit, NULL},
        .timeout_ms = TIMEOUT_MS};
    int status = sandbox_open(box, &options, &sandbox, err)
                     ?: sandbox_capture(sandbox, &command, TEXT_MAX, NULL, &said, err);
    return status > 0 ? error_set(err, "cannot copy " BATCH_TESTBED " out of %s: %s", task->image,
                                  host_git_quote(&said))
                      : status;
}

/* What is missing, or is no regular file, counts as empty. */
static void read_output(int output, const char *name, struct buf *text)
{
    AUTO_FD fd = fs_open_beneath(output, name, O_RDONLY, 0);
    struct stat st;
    if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) &&
        fd_read_all(fd, text, TEXT_MAX) < 0)
        buf_truncate(text, 0);
}

static int keep_variables(int output, const char *file, struct error *err)
{
    static const char *const of_the_shell[] = {"_", "SHLVL", "PWD", "OLDPWD", "PS1", NULL};
    AUTO_BUF text = {0};
    AUTO_BUF kept = {0};
    AUTO_STRV plain = {0};
    AUTO_STRV active = {0};
    read_output(output, "plain", &text);
    strv_split(&plain, buf_str(&text), text.len, '\0');
    buf_truncate(&text, 0);
    read_output(output, "active", &text);
    strv_split(&active, buf_str(&text), text.len, '\0');
    FOR_EACH(entry, active.items, active.len) {
        size_t len =
            strspn(*entry, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
        AUTO_FREE char *name = xstrndup(*entry, len);
        /* A name alone would ask for the host's variable. */
        if (len && (*entry)[len] == '=' && strlen(*entry) < VARIABLE_MAX &&
            !text_is_among(name, of_the_shell) && !strv_contains(&plain, *entry))
            buf_add(&kept, *entry, strlen(*entry) + 1);
    }
    return fs_replace_file(AT_FDCWD, file, kept.data, kept.len, 0644, true, err);
}

static int drop_repository(const char *path, const struct stat *st, int type, struct FTW *place)
{
    (void)st, (void)type;
    return streq(path + place->base, ".git") ? fs_remove_tree(AT_FDCWD, path, NULL) : 0;
}

static int move_file(int from, const char *name, const char *folder, struct error *err)
{
    AUTO_FREE char *to = path_join(folder, name);
    struct stat st;
    if (fs_stat_beneath(from, name, &st) < 0 || !S_ISREG(st.st_mode))
        return 0;
    return renameat(from, name, AT_FDCWD, to) < 0 ? error_sys(err, "cannot make %s", to) : 0;
}

static int make_repository(int output, const char *tree, const struct buf *refs, bool is_sha256,
                           struct error *err)
{
    AUTO_FREE char *git_dir = path_join(tree, ".git");
    AUTO_FREE char *packs = path_join(git_dir, "objects/pack");
    AUTO_FD from = fs_open_beneath(output, "pack", O_PATH | O_DIRECTORY, 0);
    AUTO_STRV names = {0};
    if (nftw(tree, drop_repository, OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH) != 0)
        return error_sys(err, "cannot look through %s", tree);
    if (batch_git_init(tree, is_sha256, err) < 0 || fs_list(from, "", &names, err) < 0 ||
        move_file(output, "shallow", git_dir, err) < 0)
        return -1;
    FOR_EACH(name, names.items, names.len)
        if ((text_ends_with(*name, ".pack") || text_ends_with(*name, ".idx")) &&
            move_file(from, *name, packs, err) < 0)
            return -1;
    return BATCH_GIT(refs, NULL, err, "-C", tree, "update-ref", "--stdin")
               ?: BATCH_GIT(NULL, NULL, err, "-C", tree, "reset", "-q");
}

int batch_take_testbed(const struct batch *batch, const struct batch_task *task, const char *folder,
                       const char *variables, struct error *err)
{
    AUTO_FREE char *staged = xasprintf("%s.image", folder);
    AUTO_FREE char *tree = path_join(staged, "tree");
    /* The jail needs a workspace, and an empty one does not pass for a checkout. */
    if (fs_remove_tree(AT_FDCWD, staged, err) < 0 ||
        fs_make_folders(AT_FDCWD, staged, 0700, err) < 0 ||
        fs_make_folders(AT_FDCWD, folder, 0777, err) < 0 ||
        copy_out(batch, task, folder, staged, err) < 0)
        return -1;
    AUTO_FD output = open(staged, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD files = fs_open_beneath(output, "tree", O_PATH | O_DIRECTORY, 0);
    AUTO_BUF refs = {0};
    read_output(output, "refs", &refs);
    bool is_sha256 = strcspn(buf_str(&refs), "\n") > strlen("create refs/heads/main ") + 40;
    if (keep_variables(output, variables, err) < 0 ||
        (files >= 0 && make_repository(output, tree, &refs, is_sha256, err) < 0))
        return error_wrap(err, BATCH_TESTBED " of %s", task->image);
    if (files >= 0 && rename(tree, folder) < 0)
        return error_sys(err, "cannot make %s", folder);
    return fs_remove_tree(AT_FDCWD, staged, err);
}
