#include "host/jail/io/command.h"

#include <string.h>

bool jail_tells_of_overflow(const char *output, size_t len)
{
    /* Go and Node write the first letter small, and musl ends the sentence differently. */
    static const char words[] = "alue too large for d";
    return len && memmem(output, len, words, sizeof(words) - 1);
}
