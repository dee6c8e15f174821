#include "tool/files/document.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "tool/files/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { BINARY_PROBE = 8000 };

static const struct {
    const char *mark;
    const char *name; /* for iconv, or NULL if the bytes are held as they are */
} ENCODINGS[] = {
    [FILES_PLAIN] = {""},
    [FILES_UTF8_MARKED] = {FILES_UTF8_BOM},
    [FILES_UTF16_LE] = {"\xff\xfe", "UTF-16LE"},
    [FILES_UTF16_BE] = {"\xfe\xff", "UTF-16BE"},
};

bool files_encode(const struct buf *text, enum files_encoding encoding, struct buf *out)
{
    buf_add_str(out, encoding == FILES_PLAIN ? "" : FILES_UTF8_BOM);
    buf_add(out, buf_str(text), text->len);
    return !ENCODINGS[encoding].name || text_convert(out, "UTF-8", ENCODINGS[encoding].name);
}

enum files_encoding files_decode(struct buf *bytes)
{
    enum files_encoding encoding = FILES_UTF16_BE;
    while (!text_after(buf_str(bytes), ENCODINGS[encoding].mark))
        encoding--;
    if (encoding == FILES_PLAIN ||
        (ENCODINGS[encoding].name && !text_convert(bytes, ENCODINGS[encoding].name, "UTF-8")))
        return FILES_PLAIN;
    buf_consume(bytes, strlen(FILES_UTF8_BOM));
    return encoding;
}

char *files_unescape(const char *text, const char *quote)
{
    struct buf out = {0};
    while (*text) {
        AUTO_FREE char *escape = *text == '\\' ? xstrndup(text, 4) : NULL;
        AUTO_FREE char *byte = escape && strstr(quote, escape) ? text_unescape_path(escape) : NULL;
        bool hidden = byte && strlen(escape) == 4 && strlen(byte) == 1 &&
                      ((unsigned char)*byte < ' ' || (unsigned char)*byte > '~');
        buf_add_char(&out, hidden ? *byte : *text);
        text += hidden ? 4 : 1;
    }
    return buf_take(&out);
}

bool files_is_binary(const char *bytes, size_t len)
{
    return len && memchr(bytes, '\0', len < BINARY_PROBE ? len : BINARY_PROBE);
}

int files_require_regular(const char *name, mode_t mode, struct error *err)
{
    if (S_ISREG(mode))
        return 0;
    const char *kind = S_ISDIR(mode)    ? "folder"
                       : S_ISFIFO(mode) ? "FIFO"
                       : S_ISSOCK(mode) ? "socket"
                                        : "device";
    return error_set(err, "%s is a %s, not a regular file", name, kind);
}

int files_read_regular(const char *path, size_t max, struct buf *out)
{
    struct stat st;
    if (stat(path, &st) < 0)
        return -1;
    if (!S_ISREG(st.st_mode) || (uint64_t)st.st_size > max) {
        errno = S_ISREG(st.st_mode) ? EFBIG : EINVAL;
        return -1;
    }
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    buf_reserve(out, (size_t)st.st_size);
    return fd < 0 ? -1 : fd_read_all(fd, out, max);
}

int files_document_load(const struct files_context *context, const char *name,
                        struct files_document *out, struct error *err)
{
    if (!*name || text_ends_with(name, "/"))
        return error_set(err, "\"%s\" is not the path of a file", name);
    out->name = xstrdup(name);
    AUTO_FREE char *absolute = path_join(*name == '/' ? "" : context->cwd, name);
    out->path = fs_resolve(absolute);
    struct stat st;
    if (stat(out->path, &st) < 0) {
        mode_t mask = umask(0);
        umask(mask);
        out->mode = 0666 & ~mask;
        return errno == ENOENT ? 0 : error_sys(err, "cannot use %s", name);
    }
    out->exists = true;
    out->mode = st.st_mode & 07777;
    if (files_require_regular(name, st.st_mode, err) < 0)
        return -1;
    if (st.st_size > FILES_DOCUMENT_MAX) {
        error_set(err, "%s is larger than the %d MiB that the editing tools take", name,
                  FILES_DOCUMENT_MAX >> 20);
        return error_hint(err, "change it with a command such as sed");
    }
    if (files_read_regular(out->path, FILES_DOCUMENT_MAX, &out->text) < 0)
        return files_fail_on_path(context, name, err);
    out->encoding = files_decode(&out->text);
    return 0;
}

void files_document_free(struct files_document *document)
{
    free(document->name);
    free(document->path);
    buf_free(&document->text);
    *document = (struct files_document){0};
}
