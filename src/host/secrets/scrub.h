/* Copies of configuration files without their credentials. Each function adds the copy to `out`;
 * one that equals the text means that nothing was found. */
#pragma once

#include "common/base/buf.h"
#include "common/git/config.h"
#include "host/policy/policy.h"

/* Takes the login out of every URL. An SSH URL keeps the user's name. */
void scrub_urls(const char *text, size_t len, struct buf *out);

/* Chooses the format by how the file's name ends: git's, XML, or lines that set names. */
void scrub_file(const struct policy *policy, const char *name, const struct buf *text,
                struct buf *out);
void scrub_git_config(const struct policy *policy, const struct buf *text, struct buf *out);

/* Adds the setting unless the policy drops it. Returns whether it went in unchanged. */
bool scrub_git_setting(const struct policy *policy, const struct git_setting *setting,
                       struct git_settings *out);
