/* Git's index, with either hash, and as both parts of a split one. */
#include "common/git/index.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t len)
{
    for (size_t hash_len = 20; hash_len <= 32; hash_len += 12) {
        const struct git_index index = {(const unsigned char *)bytes, len, hash_len};
        free(git_index_shared_name(&index));
        AUTO_STRV names = {0};
        git_index_list(&index, &index, &names);
    }
}
