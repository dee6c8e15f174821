/* The user's settings: config.json, with its sections for single workspaces. */
#pragma once

#include "host/policy/policy.h"
#include "host/policy/source.h"

#define POLICY_CONFIG_NAME "config.json"

struct policy_config {
    struct policy_source source; /* its root is NULL if there is no file */
    const cJSON **sections;      /* those that count for the workspace, the weakest first */
    size_t section_count;
};

#define AUTO_POLICY_CONFIG CLEANUP(policy_config_free) struct policy_config

/* A file or folder among the user's settings, or NULL if they have no place. The caller frees it.
 */
char *policy_config_path(const char *name);

int policy_config_read(const char *workspace, struct policy_config *out, struct error *err);
/* The "policy" member that counts, or NULL. */
const cJSON *policy_config_choice(const struct policy_config *config);
/* The project's file, which may be NULL, goes between the general settings and the sections. */
int policy_config_merge(const struct policy_config *config, const struct policy_source *project,
                        struct policy *policy, struct error *err);
void policy_config_free(struct policy_config *config);

/* Validates a file as config.json, with the sections of every workspace, and adds the names of the
 * policies that it chooses. */
int policy_config_check(const char *file, struct strv *policies, struct error *err);

/* Adds hosts to the workspace's "allow" list, and keeps all else. Returns how many were new. */
int policy_config_allow(const char *workspace, const struct strv *hosts, struct error *err);
