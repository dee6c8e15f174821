#include "host/options/trust.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/store.h"

#include <fcntl.h>
#include <sha2.h>
#include <unistd.h>

static void add_hash(struct buf *path, const char *bytes, size_t len)
{
    char hex[SHA256_DIGEST_STRING_LENGTH];
    buf_printf(path, "/%s", SHA256Data((const uint8_t *)bytes, len, hex));
}

static int add_folder(struct buf *path, const struct workspace *workspace, bool create,
                      struct error *err)
{
    AUTO_FREE char *state = NULL;
    if (box_state_folder(create, &state, err) < 0)
        return -1;
    const char *repository = workspace->common_dir ?: workspace->root;
    buf_printf(path, "%s/trusted", state);
    add_hash(path, repository, strlen(repository));
    return 0;
}

/* The hash covers the seccomp profile that the file names, too. */
static int add_version(struct buf *path, const struct policy_source *project, struct error *err)
{
    AUTO_BUF content = {0};
    buf_add(&content, buf_str(&project->text), project->text.len + 1);
    const char *name = json_get_string(project->root, "seccomp");
    AUTO_FREE char *profile = NULL;
    if (name && policy_locate_file(project->folder, name, &profile, err) < 0)
        return -1;
    if (profile && fs_read_regular(profile, &content, NULL) < 0)
        return error_sys(err, "cannot read %s", profile);
    add_hash(path, content.data, content.len);
    return 0;
}

int trust_check(const struct workspace *workspace, const struct policy_source *project,
                struct error *err)
{
    AUTO_BUF path = {0};
    if (add_folder(&path, workspace, false, err) < 0 || add_version(&path, project, err) < 0)
        return -1;
    return access(path.data, F_OK) == 0;
}

int trust_record(const struct workspace *workspace, const struct policy_source *project,
                 struct error *err)
{
    AUTO_BUF path = {0};
    if (add_folder(&path, workspace, true, err) < 0 ||
        fs_make_folders(AT_FDCWD, path.data, 0700, err) < 0 || add_version(&path, project, err) < 0)
        return -1;
    return fs_replace_file(AT_FDCWD, path.data, "", 0, 0600, true, err);
}

int trust_revoke(const struct workspace *workspace, struct error *err)
{
    AUTO_BUF path = {0};
    return add_folder(&path, workspace, false, err) ?: fs_remove_tree(AT_FDCWD, path.data, err);
}
