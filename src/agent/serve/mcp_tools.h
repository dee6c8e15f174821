/* The tools that `cordon mcp` serves: the agent's, `snapshot`, `diff` and `verify`. Between calls
 * it gives the box up to any command that asks for it, so that the person can apply without closing
 * their client. */
#pragma once

#include "agent/tools/toolbox.h"

#define MCP_DEFINITIONS "data/prompts/mcp.json"

struct mcp_tools {
    const struct policy *policy;
    int cancel_fd;
    /* Opens the box and owns it. */
    int (*open_box)(const void *context, struct box **box, struct error *err);
    const void *context;
    struct retrieval_embedder *embedder; /* these three as in struct toolbox_options */
    bool diagnoses;
    int64_t wait_ms;
    const struct services *services;
    const cJSON *definitions;          /* the content of MCP_DEFINITIONS */
    const struct strv *verify_options; /* the user's, for `cordon verify` */

    cJSON *list; /* these two are set by mcp_tools_start() */
    const char *instructions;

    struct box *box; /* NULL while it is given up */
    struct toolbox *toolbox;
    char *group;
    struct buf verdict; /* one that came after its client had given up, and its snapshot */
    int verdict_snapshot;
    bool lost_jail; /* the model has yet to be told */
};

#define AUTO_MCP_TOOLS CLEANUP(mcp_tools_free) struct mcp_tools

int mcp_tools_start(struct mcp_tools *tools, struct error *err);
/* Adds the parts of the answer to `content`. Returns 0, or 1 if it is a failure, be it cordon's
 * own. */
int mcp_tools_call(struct mcp_tools *tools, const char *name, const cJSON *arguments,
                   cJSON *content);
/* Gives the box up if another command is waiting for it, and no process is running in the jail.
 * With services, which start again, it does so whatever is running. */
void mcp_tools_idle(struct mcp_tools *tools);
void mcp_tools_free(struct mcp_tools *tools);
