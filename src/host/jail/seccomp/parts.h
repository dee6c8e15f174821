/* What the files behind filter.h share. A program is a buffer of struct sock_filter. */
#pragma once

#include "common/base/strv.h"
#include "common/base/table.h"
#include "host/jail/seccomp/filter.h"

#include <seccomp.h>

enum { FILTER_MAX_ARGS = 6 };

static inline bool filter_lets_through(uint32_t action)
{
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

/* fixed.c */

/* Adds the refusals that no profile lifts. Other calls run off their end. */
void filter_add_fixed(struct buf *program);

/* calls.c: this architecture's system calls */

/* Every call's number lies in this many from filter_first_call(). */
enum { FILTER_CALL_SPAN = 1024 };
uint32_t filter_first_call(void);
/* NULL for a number with no known name; else the caller frees it. */
char *filter_call_name(uint32_t number);
/* Fills a table for filter_call_number(). */
void filter_list_calls(struct table *calls);
/* -1 if this architecture has no such call. */
int filter_call_number(const struct table *calls, const char *name);

/* profile.c */

struct filter_rule {
    uint32_t call;
    uint32_t action;
    unsigned arg_count; /* all of these must hold */
    struct scmp_arg_cmp args[FILTER_MAX_ARGS];
};

/* The rules that apply to a process without capabilities on this machine. */
struct filter_profile {
    uint32_t default_action;
    uint32_t newest_call; /* the highest number that the profile names */
    struct filter_rule *rules;
    size_t rule_count;
};

#define AUTO_FILTER_PROFILE CLEANUP(filter_profile_free) struct filter_profile

/* `kernel` is a release such as "6.1.0-13". */
int filter_profile_parse(const char *text, size_t len, const char *kernel,
                         struct filter_profile *out, struct error *err);
void filter_profile_free(struct filter_profile *profile);

/* compile.c */

/* Adds a program that answers every call of this architecture. It reorders the rules. */
int filter_compile(struct filter_profile *profile, struct buf *program, struct error *err);

/* cache.c: `key` is everything that the program was made from. */

bool filter_cache_get(const char *folder, const char *profile, const struct buf *key,
                      struct buf *program);
void filter_cache_put(const char *folder, const char *profile, const struct buf *key,
                      const struct buf *program);
