/* Text files, held as their own bytes so that what an edit does not touch stays as it was. Nothing
 * here blocks on a FIFO or opens a device. */
#pragma once

#include "tool/files/tool.h"

#include <sys/types.h>

#define FILES_UTF8_BOM "\xef\xbb\xbf"

enum { FILES_DOCUMENT_MAX = 32 << 20 };

enum files_encoding { FILES_PLAIN, FILES_UTF8_MARKED, FILES_UTF16_LE, FILES_UTF16_BE };

struct files_document {
    char *name; /* as the model gave it */
    char *path; /* absolute, and through any link */
    bool exists;
    mode_t mode;
    enum files_encoding encoding;
    struct buf text; /* without a BOM; UTF-16 is held as UTF-8 */
};

#define AUTO_DOCUMENT CLEANUP(files_document_free) struct files_document

/* A missing file is an empty document that does not exist. */
int files_document_load(const struct files_context *context, const char *name,
                        struct files_document *out, struct error *err);
void files_document_free(struct files_document *document);

/* Removes a BOM, and turns UTF-16 into UTF-8 if that can be undone exactly. */
enum files_encoding files_decode(struct buf *bytes);
/* Fills the empty `out`; false if the encoding cannot hold the text. */
bool files_encode(const struct buf *text, enum files_encoding encoding, struct buf *out);
/* The model sees a byte that is not printable UTF-8 as \xNN, and quotes it that way. This undoes
 * those escapes in `text` that `quote` has too; any other is the model's own source code. */
char *files_unescape(const char *text, const char *quote);
/* By git's rule: a NUL near the start. */
bool files_is_binary(const char *bytes, size_t len);

/* Fails for anything but a regular file, saying what it is. */
int files_require_regular(const char *name, mode_t mode, struct error *err);
/* Adds a regular file's content. Returns -1 and sets errno: EINVAL for another type. */
int files_read_regular(const char *path, size_t max, struct buf *out);
