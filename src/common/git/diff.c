#include "common/git/diff.h"

#include "common/base/path.h"
#include "common/git/id.h"

#include <string.h>

static const char *id_or_nothing(const char *id)
{
    return id[strspn(id, "0")] ? id : "";
}

bool git_diff_next(struct buf *text, size_t *at, struct git_diff_row *row)
{
    while (*at < text->len && (text->data[*at] == '\n' || !text->data[*at]))
        (*at)++;
    if (*at >= text->len || text->data[*at] != ':')
        return false;
    char *rest = text->data + *at + 1;
    size_t path_at = *at + strlen(text->data + *at) + 1;
    if (path_at >= text->len)
        return false;
    const char *fields[5];
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (!(fields[i] = strsep(&rest, " ")))
            return false;
    const char *path = text->data + path_at;
    if (!git_is_object_id(fields[2], strlen(fields[2])) ||
        !git_is_object_id(fields[3], strlen(fields[3])) || !path_is_plain(path))
        return false;
    *row = (struct git_diff_row){
        fields[0], fields[1], id_or_nothing(fields[2]), id_or_nothing(fields[3]), *fields[4], path};
    *at = path_at + strlen(path) + 1;
    return true;
}
