#include "agent/events/journal.h"

#include "common/base/fd.h"
#include "common/base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int journal_open(const char *folder, struct error *err)
{
    AUTO_FREE char *path = path_join(folder, JOURNAL_NAME);
    AUTO_FD fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    off_t whole = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    for (char last; whole > 0 && pread(fd, &last, 1, whole - 1) == 1 && last != '\n';)
        whole--;
    if (whole < 0 || ftruncate(fd, whole) < 0)
        return error_sys(err, "cannot write %s", path);
    return fd_take(&fd);
}

int journal_read(const char *folder, const char *name, journal_reader *reader, void *context,
                 struct error *err)
{
    AUTO_FREE char *path = path_join(folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return error_sys(err, "cannot open %s", path);
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    off_t offset = 0;
    for (ssize_t len; (len = getline(&line, &room, file)) > 0; offset += len) {
        AUTO_JSON *event = NULL;
        if (json_parse(line, len, JSON_LOSSY, &event, NULL) == 0)
            reader(context, event, offset);
    }
    int status = ferror(file) ? error_sys(err, "cannot read %s", path) : 0;
    fclose(file);
    return status;
}
