/* Numbers, sizes and durations as people write them. A bad one is a usage error that quotes it; the
 * caller adds which option or key it was. Formatted text belongs to the caller. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

int units_parse_int(const char *text, int64_t min, int64_t max, int64_t *out, struct error *err);
/* A positive decimal number such as "0.5". */
int units_parse_decimal(const char *text, double *out, struct error *err);
/* Bytes, or "512M", "1.5GiB": K, M, G and T are powers of 1024. */
int units_parse_size(const char *text, uint64_t *bytes, struct error *err);
/* Seconds, or "250ms", "90s", "5m", "1h30m", "2d". */
int units_parse_duration(const char *text, int64_t *ms, struct error *err);

/* "512M", "1.5G" */
char *units_format_size(uint64_t bytes);
/* "250ms", "1.5s", "5m", "3d" */
char *units_format_duration(int64_t ms);
