/* The keys of a policy. One table drives reading, merging, printing and freeing, so a new key is a
 * row in keys.c and a field in `struct policy`. */
#pragma once

#include "host/policy/policy.h"
#include "host/policy/source.h"

struct policy_key;

/* How one type of value is held in a field. */
struct policy_kind {
    int (*merge)(const struct policy_key *key, const struct policy_source *source,
                 const cJSON *value, void *field, struct error *err);
    /* NULL for a value that is not set. */
    cJSON *(*describe)(const struct policy_key *key, const void *field);
    void (*clear)(void *field); /* or NULL */
    bool is_list;
};

struct policy_key {
    const char *section; /* the object that holds it; "" for the top level */
    const char *name;
    const struct policy_kind *kind;
    size_t offset;
    const char *variable; /* that sets it, or NULL */
    /* Optional checks: of a text or each string in a list, and of an object. */
    int (*check)(const char *text, struct error *err);
    int (*check_object)(const cJSON *object, struct error *err);
    bool is_personal; /* it could send the user's keys elsewhere, so no project may set it */
};

/* A list grows with each source, and "!ENTRY" or "!*" takes from what it has so far. In the lists
 * of rules, "!GLOB" also stays as an exception. */
extern const struct policy_kind policy_kind_words, policy_kind_rules, policy_kind_paths,
    policy_kind_globs;
/* An object is merged member by member, and null removes one. */
extern const struct policy_kind policy_kind_object;
/* The rest are replaced. */
extern const struct policy_kind policy_kind_text, policy_kind_file, policy_kind_switch,
    policy_kind_size, policy_kind_cpus, policy_kind_count, policy_kind_duration;
/* These are kept under their name in an object. */
extern const struct policy_kind policy_kind_text_member, policy_kind_count_member,
    policy_kind_number_member, policy_kind_amount_member, policy_kind_switch_member,
    policy_kind_commands_member, policy_kind_headers_member, policy_kind_servers_member;

/* Merges an object of keys into the policy. Members named in `foreign`, which ends in NULL, are the
 * caller's to read. */
int policy_merge(struct policy *policy, const struct policy_source *source, const cJSON *object,
                 const char *const *foreign, struct error *err);
int policy_merge_environment(struct policy *policy, const char *cwd, struct error *err);
