/* Where cordon-tool and its files lie in a jail. */
#pragma once

#define SANDBOX_TOOL "/run/cordon/cordon-tool"
#define SANDBOX_TOOL_QUERIES "/run/cordon/queries"
#define SANDBOX_TOOL_GRAMMARS "/run/cordon/grammars"
/* Writable, kept for the workspace, and no part of any snapshot. */
#define SANDBOX_TOOL_CACHE "/run/cordon/cache"
