/* cordon-unpack: reads an image's layers, in a jail that holds nothing else. */
#include "common/base/fs.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/wire/unpack.h"
#include "unpack/stream.h"
#include "unpack/tree.h"

#include <fcntl.h>
#include <inttypes.h>

enum { ACCOUNTS_MAX = 1 << 20 };

static int unpack(int root, char **argv, struct error *err)
{
    uint64_t max = strtoull(argv[0], NULL, 10), bytes = 0;
    AUTO_FD blob = open(UNPACK_BLOB, O_RDONLY | O_CLOEXEC);
    if (blob < 0)
        return error_sys(err, "cannot read it");
    /* An entry's headers may take more room than it is counted for. */
    uint64_t max_tar = max > UINT64_MAX / 2 - ACCOUNTS_MAX ? UINT64_MAX : 2 * max + ACCOUNTS_MAX;
    struct stream *stream = NULL;
    if (stream_open(blob, argv[1], argv[2], max_tar, &stream, err) < 0)
        return -1;
    umask(0);
    int applied = tree_apply(root, stream_read, stream, max, &bytes, err);
    /* The rest is not worth reading. */
    if (applied < 0 && err->code == EFBIG)
        _exit(UNPACK_EXIT_TOO_LARGE);
    if (stream_close(stream, err) < 0 || applied < 0)
        return -1;
    printf("%" PRIu64 "\n", bytes);
    return 0;
}

static void add_file(cJSON *facts, const char *key, int root, const char *path)
{
    AUTO_FD fd = tree_open(root, path, O_RDONLY | O_NONBLOCK);
    AUTO_BUF text = {0};
    if (fd >= 0 && fd_read_all(fd, &text, ACCOUNTS_MAX) == 0)
        json_add_bytes(facts, key, buf_str(&text), text.len);
}

static int describe(int root, struct error *err)
{
    AUTO_JSON *facts = cJSON_CreateObject();
    AUTO_FD shell = tree_open(root, "bin/sh", O_PATH);
    add_file(facts, "passwd", root, "etc/passwd");
    add_file(facts, "group", root, "etc/group");
    if (shell < 0) {
        AUTO_FD bin = tree_open(root, "bin", O_PATH | O_DIRECTORY);
        AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", bin);
        AUTO_FREE char *real = fs_read_link(AT_FDCWD, link);
        AUTO_FREE char *place = xasprintf("%s/sh", text_after(real ?: "", UNPACK_ROOT) ?: "/bin");
        json_add_string(facts, "missing_shell", place);
    }
    return json_write_line(STDOUT_FILENO, facts) < 0 ? error_sys(err, "cannot describe it") : 0;
}

int main(int argc, char **argv)
{
    AUTO_FD root = open(UNPACK_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool unpacks = argc == 5 && streq(argv[1], "layer");
    if (root < 0 || (!unpacks && (argc != 2 || !streq(argv[1], "describe")))) {
        fputs("cordon-unpack is a part of cordon, and not for running by hand\n", stderr);
        return EXIT_USAGE;
    }
    AUTO_ERROR err = {0};
    if ((unpacks ? unpack(root, argv + 2, &err) : describe(root, &err)) == 0)
        return EXIT_SUCCESS;
    fputs(err.message, stderr);
    return err.code == EFBIG ? UNPACK_EXIT_TOO_LARGE : EXIT_FAILURE;
}
