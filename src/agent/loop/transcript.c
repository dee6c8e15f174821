#include "agent/loop/transcript.h"

#include "common/base/fd.h"
#include "common/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HEADER "{\"format\":1}"

enum { CHUNK = 64 << 10, MAX_ENTRY = 64 << 20 };

static void append(void *data, const char *line, size_t len)
{
    struct transcript *transcript = data;
    if (!transcript->failure &&
        (fd_write_all(transcript->fd, line, len) < 0 || fd_write_all(transcript->fd, "\n", 1) < 0))
        transcript->failure = errno;
}

struct llm_journal transcript_journal(struct transcript *transcript)
{
    return (struct llm_journal){append, transcript};
}

int transcript_check(const struct transcript *transcript, struct error *err)
{
    errno = transcript->failure;
    return errno ? error_sys(err, "cannot write %s", transcript->path) : 0;
}

static int restore_line(struct transcript *transcript, const char *line, size_t len, bool first,
                        struct llm *llm, struct llm_chat **chat, struct error *err)
{
    if (first)
        return len == strlen(HEADER) && memcmp(line, HEADER, len) == 0
                   ? 0
                   : error_set(err, "this version of cordon does not know its format");
    AUTO_JSON *entry = NULL;
    struct llm_journal journal = transcript_journal(transcript);
    if (json_parse(line, len, 0, &entry, err) < 0)
        return -1;
    return llm_chat_restore(llm, chat, entry, &journal, err);
}

/* Returns the size of the whole lines. */
static off_t restore(struct transcript *transcript, struct llm *llm, struct llm_chat **chat,
                     struct error *err)
{
    AUTO_BUF pending = {0};
    off_t whole = 0;
    size_t number = 0;
    for (ssize_t got; (got = fd_read_some(transcript->fd, &pending, CHUNK)) != 0;) {
        if (got < 0)
            return error_sys(err, "cannot read %s", transcript->path);
        if (pending.len > MAX_ENTRY)
            return error_set(err, "%s has a line of over %d MiB", transcript->path,
                             MAX_ENTRY >> 20);
        for (const char *end; (end = memchr(pending.data, '\n', pending.len));) {
            size_t len = end - pending.data;
            if (restore_line(transcript, pending.data, len, number++ == 0, llm, chat, err) < 0)
                return error_wrap(err, "%s, line %zu", transcript->path, number);
            buf_consume(&pending, len + 1);
            whole += (off_t)len + 1;
        }
    }
    return whole;
}

int transcript_open(struct transcript *transcript, const char *folder, struct llm *llm,
                    struct llm_chat **chat, struct error *err)
{
    transcript->path = path_join(folder, TRANSCRIPT_NAME);
    transcript->fd = open(transcript->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (transcript->fd < 0)
        return error_sys(err, "cannot open %s", transcript->path);
    off_t whole = restore(transcript, llm, chat, err);
    if (whole < 0)
        return error_hint(err, "start a new task on these changes with --continue");
    if (ftruncate(transcript->fd, whole) < 0)
        return error_sys(err, "cannot write %s", transcript->path);
    if (whole == 0)
        append(transcript, HEADER, strlen(HEADER));
    return transcript_check(transcript, err);
}

void transcript_close(struct transcript *transcript)
{
    if (transcript->path)
        fd_close(&transcript->fd);
    free(TAKE(transcript->path));
}

int transcript_copy(const char *from_folder, const char *to_folder, struct error *err)
{
    AUTO_FREE char *from = path_join(from_folder, TRANSCRIPT_NAME);
    AUTO_FREE char *to = path_join(to_folder, TRANSCRIPT_NAME);
    AUTO_FD source = open(from, O_RDONLY | O_CLOEXEC);
    AUTO_FD target = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (target < 0 || fd_copy(source, target) < 0)
        return error_sys(err, "cannot copy %s to %s", from, to);
    return 0;
}
