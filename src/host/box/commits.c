#include "host/box/commits.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t id_length(const char *text)
{
    size_t len = strspn(text, "0123456789abcdef");
    return len == 40 || len == 64 ? len : 0;
}

/* A line of a reflog starts with the old id and the new one. */
static void add_new_id(const char *line, struct strv *ids)
{
    size_t len = id_length(line);
    if (len && line[len] && id_length(line + len + 1) == len)
        strv_add_owned(ids, xstrndup(line + len + 1, len));
}

void box_commits_sample(const struct workspace *workspace, struct strv *ids)
{
    AUTO_FREE char *path =
        workspace->common_dir ? path_join(workspace->common_dir, "logs/HEAD") : NULL;
    AUTO_BUF reflog = {0};
    if (!path || fs_read_regular(path, &reflog, NULL) < 0 || !reflog.len)
        return;
    add_new_id(reflog.data, ids);
    const char *last = memrchr(reflog.data, '\n', reflog.len - 1);
    if (last)
        add_new_id(last + 1, ids);
}

/* A pack's index holds each id as bytes, and an id is too long to turn up by chance. */
static int search_pack(const char *path, const struct buf *id)
{
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    void *bytes = fd < 0 || fstat(fd, &st) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return -1;
    bool found = memmem(bytes, (size_t)st.st_size, buf_str(id), id->len);
    munmap(bytes, (size_t)st.st_size);
    return found;
}

int box_commits_has(const struct workspace *workspace, const char *id, struct error *err)
{
    if (!id_length(id))
        return 0;
    AUTO_FREE char *loose = xasprintf("%s/objects/%.2s/%s", workspace->common_dir, id, id + 2);
    if (access(loose, F_OK) == 0)
        return 1;
    if (errno != ENOENT)
        return error_sys(err, "cannot look at %s", loose);
    AUTO_FREE char *packs = path_join(workspace->common_dir, "objects/pack");
    AUTO_STRV names = {0};
    AUTO_ERROR cause = {0};
    if (fs_list(AT_FDCWD, packs, &names, &cause) < 0 && cause.code != ENOENT)
        return error_move(err, &cause);
    AUTO_BUF bytes = {0};
    for (size_t i = 0; i < id_length(id); i += 2)
        buf_add_char(&bytes, (char)strtol((char[]){id[i], id[i + 1], 0}, NULL, 16));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(packs, names.items[i]);
        int found = text_ends_with(path, ".idx") ? search_pack(path, &bytes) : 0;
        if (found)
            return found < 0 ? error_sys(err, "cannot read %s", path) : 1;
    }
    return 0;
}
