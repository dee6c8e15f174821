#include "review/show/binary.h"

#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

enum { LINE_BYTES = 52, LINES_AT_ONCE = 256 };

struct encoder {
    z_stream stream;
    unsigned char deflated[LINE_BYTES * LINES_AT_ONCE];
    FILE *out;
};

static void write_line(FILE *out, const unsigned char *bytes, size_t len)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    putc((int)(len <= 26 ? 'A' + len - 1 : 'a' + len - 27), out);
    for (size_t at = 0; at < len; at += 4) {
        uint32_t word = 0;
        for (size_t i = at; i < at + 4; i++)
            word = word << 8 | (i < len ? bytes[i] : 0);
        char group[5];
        for (size_t i = sizeof(group); i-- > 0; word /= 85)
            group[i] = digits[word % 85];
        fwrite(group, 1, sizeof(group), out);
    }
    putc('\n', out);
}

static void drain(struct encoder *encoder)
{
    size_t len = sizeof(encoder->deflated) - encoder->stream.avail_out;
    for (size_t at = 0; at < len; at += LINE_BYTES)
        write_line(encoder->out, encoder->deflated + at,
                   len - at < LINE_BYTES ? len - at : LINE_BYTES);
    encoder->stream.next_out = encoder->deflated;
    encoder->stream.avail_out = sizeof(encoder->deflated);
}

static void encode(void *context, const char *bytes, size_t len)
{
    struct encoder *encoder = context;
    for (size_t at = 0; at < len && !ferror(encoder->out);) {
        uInt piece = len - at < UINT16_MAX ? (uInt)(len - at) : UINT16_MAX;
        encoder->stream.next_in = (const Bytef *)bytes + at;
        encoder->stream.avail_in = piece;
        deflate(&encoder->stream, Z_NO_FLUSH);
        at += piece - encoder->stream.avail_in;
        if (!encoder->stream.avail_out)
            drain(encoder);
    }
}

int review_binary_write(const struct review_version *version, FILE *out, struct error *err)
{
    struct encoder encoder = {.out = out};
    if (deflateInit(&encoder.stream, Z_BEST_SPEED) != Z_OK)
        alloc_exhausted();
    encoder.stream.next_out = encoder.deflated;
    encoder.stream.avail_out = sizeof(encoder.deflated);
    fprintf(out, "literal %" PRIu64 "\n", review_version_is_blob(version) ? version->node.size : 0);
    int result = review_version_stream(version, encode, &encoder, err);
    encoder.stream.avail_in = 0;
    for (int state = Z_OK; state == Z_OK; drain(&encoder))
        state = deflate(&encoder.stream, Z_FINISH);
    deflateEnd(&encoder.stream);
    putc('\n', out);
    return result;
}
