/* Where cordon-tool and its files lie in a jail. */
#pragma once

/* A jail without mounts has these paths, and its /tmp, below the folder that this variable names.
 * Init sees to a command's folder, its variables and arguments such as these; the second macro goes
 * before a path in a script. */
#define JAIL_ROOT_VARIABLE "CORDON_ROOT"
#define JAIL_SH_ROOT "\"${" JAIL_ROOT_VARIABLE "-}\""
/* The same for a program in the jail. The caller frees it. */
char *tool_path(const char *path);
/* The reverse, within the same string, for a path that goes to another jail. */
const char *tool_plain_path(const char *path);
/* Lets the host's name for a file of the workspace `root` stand for the jail's. The caller frees
 * it.
 */
char *tool_workspace_path(const char *root, const char *path);

#define JAIL_OWN_FOLDER "/run/cordon"

#define SANDBOX_TOOL "/run/cordon/cordon-tool"
#define SANDBOX_TOOL_QUERIES "/run/cordon/queries"
#define SANDBOX_TOOL_GRAMMARS "/run/cordon/grammars"
/* These are kept for the workspace, and are no part of any snapshot. */
#define SANDBOX_TOOL_CACHE "/run/cordon/cache"
#define SANDBOX_TOOL_VECTORS "/run/cordon/vectors"
/* In an image: the host's loader, and the programs and libraries that it loads. */
#define SANDBOX_LENT "/run/cordon/lib"
#define SANDBOX_LOADER SANDBOX_LENT "/ld.so"
/* data/runners */
#define SANDBOX_RUNNERS "/run/cordon/runners"

/* The logs of the services. The folder is there once they have been started. */
#define SANDBOX_SERVICES "/tmp/.cordon-services"

/* Ends the output of `cordon-tool detach` if the command goes on. */
#define DETACHED_END " will have the rest, and the exit status]"

/* In the results that `cordon-tool check` writes. An error is a file, class or package whose tests
 * could not be loaded or run. */
enum test_status { TEST_ABSENT, TEST_SKIPPED, TEST_PASSED, TEST_FAILED, TEST_ERROR };
enum { TEST_MAX_RESULTS = 1000000 };
/* Their last line. */
#define TEST_RESULTS_END "end"
