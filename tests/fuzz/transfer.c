/* A box's archive. zlib passes on what is not compressed, so the input can be a bare tar. */
#include "common/base/fd.h"
#include "common/base/path.h"
#include "fuzz.h"
#include "review/transfer/archive.h"

#include <sys/mman.h>
#include <unistd.h>

static void fuzz(const char *bytes, size_t len)
{
    AUTO_FD file = memfd_create("archive", 0);
    assert(fd_write_all(file, bytes, len) == 0 && lseek(file, 0, SEEK_SET) == 0);
    AUTO_TRANSFER_ARCHIVE archive = {0};
    AUTO_ERROR err = {0};
    int status = transfer_read_open(file, &archive, &err);
    while (status == 0 && archive.name) {
        AUTO_BUF content = {0};
        assert(*archive.name && path_is_plain(archive.name));
        assert(archive.node.type != BOX_LINK || *archive.target);
        status = transfer_read_whole(&archive, 1 << 20, &content, &err);
    }
    assert(status == 0 || err.message);
}
