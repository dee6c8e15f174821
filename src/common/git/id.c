#include "common/git/id.h"

#include <string.h>

bool git_is_object_id(const char *text, size_t len)
{
    return (len == 40 || len == 64) && strspn(text, "0123456789abcdef") >= len;
}
