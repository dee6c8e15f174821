#include "agent/batch/batch.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/git/safe.h"
#include "host/policy/image_key.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

enum { GIT_TIMEOUT_MS = 3600 * 1000 };

#define GIT(output, err, ...) BATCH_GIT(NULL, output, err, __VA_ARGS__)

int batch_git(const char *const *argv, const struct buf *input, struct buf *output,
              struct error *err)
{
    AUTO_STRV env = {0};
    git_host_environment(&env);
    AUTO_BUF said = {0};
    const struct process_call call = {.argv = argv,
                                      .env = (const char *const *)env.items,
                                      .input = input,
                                      .output = output,
                                      .errors = &said,
                                      .timeout_ms = GIT_TIMEOUT_MS};
    int status = process_run(&call, err);
    if (status <= 0)
        return status;
    return error_set(err, "%.*s", (int)strcspn(buf_str(&said), "\n"), buf_str(&said));
}

int batch_git_init(const char *folder, bool is_sha256, struct error *err)
{
    return GIT(NULL, err, "init", "-q", "--template=", "--initial-branch=main",
               is_sha256 ? "--object-format=sha256" : "--object-format=sha1", folder);
}

/* As git tells them apart: a colon before the first slash. */
bool batch_source_is_url(const char *source)
{
    return source[strcspn(source, ":/")] == ':';
}

char *batch_source(const struct batch *batch, const struct batch_task *task)
{
    AUTO_FREE char *origin = path_parent(batch->file);
    if (!task->is_instance)
        return batch_source_is_url(task->repository) ? xstrdup(task->repository)
                                                     : path_absolute(origin, task->repository);
    char *nested = path_join(batch->repositories, task->repository);
    if (batch_source_is_url(nested) || access(nested, F_OK) == 0)
        return nested;
    AUTO_FREE char *owner = path_parent(task->repository);
    free(nested);
    return xasprintf("%s/%s__%s", batch->repositories, owner, path_name(task->repository));
}

/* Work happens under another name, so that a kill leaves nothing that passes for whole. */
static char *start_folder(const char *folder, struct error *err)
{
    AUTO_FREE char *staged = xasprintf("%s.new", folder);
    return fs_remove_tree(AT_FDCWD, staged, err) < 0 ? NULL : TAKE(staged);
}

static int finish_folder(const char *staged, const char *folder, struct error *err)
{
    return rename(staged, folder) < 0 ? error_sys(err, "cannot make %s", folder) : 0;
}

/* Tasks often share a repository, which is then downloaded once. */
static char *mirror(const struct batch *batch, const char *url, struct error *err)
{
    AUTO_FREE char *mirrors = path_join(batch->output, "mirrors");
    AUTO_FREE char *folder = xasprintf("%s/%016" PRIx64, mirrors, hash_bytes(url, strlen(url)));
    AUTO_FREE char *lock_path = xasprintf("%s.lock", folder);
    if (fs_make_folders(AT_FDCWD, mirrors, 0777, err) < 0)
        return NULL;
    AUTO_FD lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0) {
        error_sys(err, "cannot lock %s", lock_path);
        return NULL;
    }
    if (access(folder, F_OK) == 0)
        return TAKE(folder);
    AUTO_FREE char *staged = start_folder(folder, err);
    if (!staged || GIT(NULL, err, "clone", "-q", "--bare", "--", url, staged) < 0 ||
        finish_folder(staged, folder, err) < 0)
        return NULL;
    return TAKE(folder);
}

/* The history after the commit holds the real fix, so only that one commit is fetched. */
static int fetch_commit(const char *source, const char *commit, const char *folder,
                        struct error *err)
{
    AUTO_FREE char *name = xasprintf("%s^{commit}", commit);
    AUTO_BUF id = {0};
    if (GIT(NULL, err, "-C", source, "rev-parse", "--git-dir") < 0)
        return -1;
    if (GIT(&id, NULL, "-C", source, "rev-parse", "-q", "--verify", name) < 0)
        return error_set(err, "it has no commit %s", commit);
    buf_truncate(&id, strcspn(buf_str(&id), "\n"));
    AUTO_FREE char *staged = start_folder(folder, err);
    if (!staged || batch_git_init(staged, id.len == 64, err) < 0 ||
        GIT(NULL, err, "-C", staged, "-c", "protocol.version=2", "fetch", "-q", "--no-tags",
            "--depth=1", "--no-write-fetch-head", source, buf_str(&id)) < 0 ||
        GIT(NULL, err, "-C", staged, "reset", "-q", "--hard", buf_str(&id)) < 0)
        return -1;
    return finish_folder(staged, folder, err);
}

int batch_checkout(const struct batch *batch, const struct batch_task *task, const char *folder,
                   struct error *err)
{
    AUTO_FREE char *source = batch_source(batch, task);
    AUTO_FREE char *local = batch_source_is_url(source) ? mirror(batch, source, err) : TAKE(source);
    if (!local || fetch_commit(local, task->commit ? task->commit : "HEAD", folder, err) < 0)
        return error_wrap(err, "cannot check out %s", task->repository);
    return 0;
}

bool batch_needs_checkout(const struct batch_task *task)
{
    return task->commit || batch_source_is_url(task->repository);
}

bool batch_has_testbed(const struct batch_task *task)
{
    return task->is_instance && task->image && !streq(task->image, IMAGE_NONE);
}
