#include "common/base/units.h"

#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

struct unit {
    const char *name;
    double factor;
};

static const struct unit sizes[] = {
    {"B", 1}, {"K", 0x1p10}, {"M", 0x1p20}, {"G", 0x1p30}, {"T", 0x1p40},
};
static const struct unit durations[] = {
    {"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3},
};

/* Sums and products of values up to this stay exact in a double and safe in 64 bits. */
static const double LARGEST = 0x1p52;

int units_parse_int(const char *text, int64_t min, int64_t max, int64_t *out, struct error *err)
{
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || end == text || *end || isspace((unsigned char)*text) || value < min || value > max)
        return error_usage(err, "'%s' is not a whole number from %" PRId64 " to %" PRId64, text,
                           min, max);
    *out = value;
    return 0;
}

/* Digits with an optional fraction and nothing else that strtod takes. Returns what follows. */
static const char *read_number(const char *text, double *value)
{
    size_t len = strspn(text, "0123456789.");
    AUTO_FREE char *digits = xstrndup(text, len);
    char *end = NULL;
    *value = strtod(digits, &end);
    return end == digits || *end ? NULL : text + len;
}

int units_parse_decimal(const char *text, double *out, struct error *err)
{
    double value = 0;
    const char *rest = read_number(text, &value);
    if (!rest || *rest || value <= 0 || value > LARGEST)
        return error_usage(err, "'%s' is not a positive number", text);
    *out = value;
    return 0;
}

static double size_factor(const char *suffix)
{
    if (!*suffix)
        return 1;
    suffix += *suffix == ' ';
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
        if (toupper((unsigned char)*suffix) != *sizes[i].name)
            continue;
        const char *rest = suffix + 1;
        if (!*rest ||
            (i && (!strcasecmp(rest, "b") || !strcasecmp(rest, "ib") || !strcasecmp(rest, "i"))))
            return sizes[i].factor;
    }
    return 0;
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    double value = 0;
    const char *suffix = read_number(text, &value);
    double factor = suffix ? size_factor(suffix) : 0;
    if (factor == 0 || value * factor > LARGEST)
        return error_usage(err, "'%s' is not a size such as 512M or 2G", text);
    *bytes = (uint64_t)(value * factor);
    return 0;
}

int units_parse_duration(const char *text, int64_t *ms, struct error *err)
{
    double total = 0;
    const char *at = text;
    do {
        double value = 0;
        const char *suffix = read_number(at, &value);
        double factor = suffix && !*suffix && at == text ? 1e3 : 0;
        at = suffix;
        for (size_t i = 0; suffix && factor == 0 && i < ARRAY_LEN(durations); i++) {
            at = text_after(suffix, durations[i].name);
            factor = at ? durations[i].factor : 0;
        }
        total += value * factor;
        if (!at || total > LARGEST)
            return error_usage(err, "'%s' is not a duration such as 30s, 5m or 1h30m", text);
    } while (*at);
    /* 0 means "no limit" to callers, so a tiny duration must not round to it. */
    *ms = total > 0 && total < 1 ? 1 : (int64_t)total;
    return 0;
}

static char *format(double value, const struct unit *units, size_t count)
{
    while (count > 1 && value < units[count - 1].factor)
        count--;
    AUTO_FREE char *number = xasprintf("%.1f", value / units[count - 1].factor);
    if (text_ends_with(number, ".0"))
        number[strlen(number) - 2] = '\0';
    return xasprintf("%s%s", number, units[count - 1].name);
}

char *units_format_size(uint64_t bytes)
{
    return format((double)bytes, sizes, ARRAY_LEN(sizes));
}

char *units_format_duration(int64_t ms)
{
    return format((double)ms, durations, ARRAY_LEN(durations));
}
