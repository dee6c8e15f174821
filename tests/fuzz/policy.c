/* A policy file, and a seccomp profile. */
#include "fuzz.h"
#include "host/jail/seccomp/parts.h"
#include "host/policy/keys.h"

static void read_policy(const char *bytes, size_t len)
{
    AUTO_BUF text = {0};
    AUTO_POLICY_SOURCE source = {0};
    AUTO_POLICY policy = {0};
    AUTO_ERROR err = {0};
    buf_add(&text, bytes, len);
    if (policy_source_parse("/nonexistent/policy.json", POLICY_FROM_FILE, &text, &source, &err) < 0)
        return;
    /* Twice, since a key is merged with what it had before. */
    for (int i = 0; i < 2; i++)
        if (policy_merge(&policy, &source, source.root, (const char *[]){"extends", NULL}, &err) <
            0)
            assert(err.message);
}

static void fuzz(const char *bytes, size_t len)
{
    read_policy(bytes, len);
    AUTO_FILTER_PROFILE profile = {0};
    AUTO_ERROR err = {0};
    if (memmem(bytes, len, "defaultAction", strlen("defaultAction")) &&
        filter_profile_parse(bytes, len, "6.1.0", &profile, &err) < 0)
        assert(err.message);
}
