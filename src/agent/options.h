/* From the flags and the user's settings to the options of a task. */
#pragma once

#include "agent/embedder.h"
#include "agent/loop/agent.h"
#include "host/options/cli.h"

/* clang-format off */
#define CLI_CHECK_OPTIONS \
    {"verify", 0, "CMD", "a check that must pass; repeatable (default: from the manifest)"}, \
    {"setup", 0, "CMD", "run this first, to install dependencies; repeatable"}, \
    {"setup-allow", 0, "HOST[:PORT]", "let only the set-up reach this host; repeatable"}, \
    {"service", 0, "CMD", "keep this server running beside commands and checks; repeatable"}, \
    {"ready", 0, "CMD", "try this until it succeeds, before using the services; repeatable"}, \
    {"allow-test-edits", 0, NULL, "accept changes to tests and to how they are run"}, \
    {"allow-unproven", 0, NULL, "accept a patch that no test tells from no patch"}, \
    {"allow-old-failures", 0, NULL, "accept tests that failed before and still fail"}, \
    {"protect", 0, "GLOB", "count these files as tests too; repeatable"}, \
    {"check-timeout", 0, "DURATION", "the time for one check or set-up command (default 10m)"}

#define CLI_AGENT_OPTIONS \
    CLI_CHECK_OPTIONS, \
    {"diagnostics", 0, NULL, "tell the model of a language server's new errors after its edits"}, \
    CLI_EMBED_OPTIONS, \
    {"attempts", 0, "N", "make N attempts at once and keep the best"}, \
    {"mode", 0, "MODE", "auto (the default), tools, or guided for a small model"}, \
    {"max-steps", 0, "N", "stop after N replies (default 100; guided, 1000)"}, \
    {"max-tokens", 0, "N", "stop after N tokens, in and out (default 5000000)"}, \
    {"max-cost", 0, "USD", "stop at this cost (default 5, where the price is known)"}, \
    {"provider", 0, "NAME", "openai, openai-responses, anthropic, gemini or ollama"}, \
    {"model", 0, "NAME", "the model to ask"}, \
    {"base-url", 0, "URL", "the server, as the provider's own SDK takes it"}, \
    {"context-tokens", 0, "N", "the model's window"}, \
    {"reply-tokens", 0, "N", "the longest reply"}, \
    {"effort", 0, "LEVEL", "how long the model may reason, in the provider's words"}, \
    {"temperature", 0, "T", "the sampling temperature (default: the server's)"}, \
    {"idle-timeout", 0, "DURATION", "how long the server may send nothing"}, \
    {"tries", 0, "N", "how often to send a request that fails"}
/* clang-format on */

/* Without `with_commands`, only flags give checks and set-up commands, and not the settings. */
int cli_read_check_options(const struct cli_args *args, const cJSON *settings, bool with_commands,
                           struct criteria_options *out, struct error *err);
void cli_free_check_options(struct criteria_options *options);
/* Adds those of the given options that `cordon verify` takes too. */
void cli_list_verify_options(const struct cli_args *args, struct strv *out);

/* Adds the values of --env that look like secrets. */
int cli_list_secrets(const struct cli_args *args, const struct policy *policy, struct strv *out,
                     struct error *err);

/* It borrows from the arguments and the policy, and must not move. */
struct cli_agent_options {
    struct agent_options options; /* without the task */
    struct llm_settings configured;
    char *temperature;
};

#define AUTO_AGENT_OPTIONS CLEANUP(cli_free_agent_options) struct cli_agent_options

int cli_read_agent_options(const struct cli_args *args, const struct policy *policy,
                           struct cli_agent_options *out, struct error *err);
void cli_free_agent_options(struct cli_agent_options *options);
