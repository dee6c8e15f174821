/* Compiled profiles, one file for each profile's path: the whole key, the program, and a checksum
 * of the program. Whatever is wrong with a file, it is compiled again. */
#include "host/jail/seccomp/parts.h"

#include "common/base/fs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static char *entry_path(const char *folder, const char *profile)
{
    return xasprintf("%s/filter-%016" PRIx64, folder, hash_bytes(profile, strlen(profile)));
}

bool filter_cache_get(const char *folder, const char *profile, const struct buf *key,
                      struct buf *program)
{
    AUTO_FREE char *path = entry_path(folder, profile);
    AUTO_FD file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    if (file < 0 || fstat(file, &st) < 0 || !S_ISREG(st.st_mode) || st.st_uid != geteuid() ||
        st.st_mode & (S_IWGRP | S_IWOTH))
        return false;

    AUTO_BUF entry = {0};
    uint64_t sum;
    size_t max = key->len + BPF_MAXINSNS * sizeof(struct sock_filter) + sizeof(sum);
    if (fd_read_all(file, &entry, max) < 0 || entry.len <= key->len + sizeof(sum) ||
        memcmp(entry.data, key->data, key->len) != 0)
        return false;
    const char *code = entry.data + key->len;
    size_t len = entry.len - key->len - sizeof(sum);
    memcpy(&sum, code + len, sizeof(sum));
    if (sum != hash_bytes(code, len))
        return false;
    buf_add(program, code, len);
    return true;
}

void filter_cache_put(const char *folder, const char *profile, const struct buf *key,
                      const struct buf *program)
{
    AUTO_FREE char *path = entry_path(folder, profile);
    AUTO_BUF entry = {0};
    uint64_t sum = hash_bytes(program->data, program->len);
    buf_add(&entry, key->data, key->len);
    buf_add(&entry, program->data, program->len);
    buf_add(&entry, &sum, sizeof(sum));
    if (fs_make_folders(AT_FDCWD, folder, 0700, NULL) == 0)
        fs_replace_file(AT_FDCWD, path, entry.data, entry.len, 0600, false, NULL);
}
