#include "common/digest/digest.h"

#include "common/base/text.h"

#include <errno.h>

struct digest digest_begin(const char *like)
{
    struct digest digest = {EVP_MD_CTX_new()};
    const EVP_MD *algorithm = text_after(like, "sha512:") ? EVP_sha512() : EVP_sha256();
    if (!digest.state || !EVP_DigestInit_ex(digest.state, algorithm, NULL))
        alloc_exhausted();
    return digest;
}

void digest_add(struct digest *digest, const void *bytes, size_t len)
{
    EVP_DigestUpdate(digest->state, bytes, len);
}

char *digest_end(struct digest *digest)
{
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned len = 0;
    EVP_DigestFinal_ex(digest->state, sum, &len);
    struct buf text = {0};
    buf_printf(&text, "sha%u:", len * 8);
    for (unsigned i = 0; i < len; i++)
        buf_printf(&text, "%02x", sum[i]);
    return buf_take(&text);
}

int digest_check(struct digest *digest, const char *expected, struct error *err)
{
    AUTO_FREE char *found = digest_end(digest);
    if (streq(found, expected))
        return 0;
    return error_code(err, EBADMSG, "it is damaged: its digest is %s, and should be %s", found,
                      expected);
}

void digest_free(struct digest *digest)
{
    EVP_MD_CTX_free(TAKE(digest->state));
}

char *digest_of(const char *like, const void *bytes, size_t len)
{
    AUTO_DIGEST digest = digest_begin(like);
    digest_add(&digest, bytes, len);
    return digest_end(&digest);
}
