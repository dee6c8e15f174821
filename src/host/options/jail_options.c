#include "host/options/jail_options.h"

#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/options/trust.h"
#include "host/policy/project.h"
#include "host/tier/tier.h"

#include <sys/stat.h>

/* Each sets the policy key of its name, if there is one. */
const struct cli_option cli_jail_options[] = {
    {"policy", 0, "NAME|FILE", "use this policy"},
    {"image", 0, "IMAGE", "take the system from this OCI image, and not from the host"},
    {"as-root", 0, NULL, "be user 0 in the jail, so that packages can be installed in an image"},
    {"workspace-at", 0, "PATH", "let this path of the jail lead to the workspace too"},
    CLI_TIER_OPTION,
    {"ro", 0, "PATH", "show a path of the host, read-only"},
    {"cow", 0, "PATH", "show a path of the host, with its changes kept in the box"},
    {"device", 0, "PATH", "let the jail use a device"},
    {"gpu", 0, NULL, "let the jail compute and render on the GPUs"},
    {"hide", 0, "GLOB", "hide the matching paths"},
    {"show", 0, "GLOB", "show the matching paths that the policy hides"},
    {"env", 0, "NAME[=VALUE]", "pass or set an environment variable"},
    {"allow", 0, "HOST[:PORT]", "let the jail reach a host"},
    {"forward", 0, "PORT", "let the jail reach a port on the host's loopback"},
    {"publish", 0, "PORT", "show a port of the jail on the host's loopback"},
    {"credential", 0, "key|login|none", "choose what a guest agent is billed to"},
    {"memory", 0, "SIZE", "limit memory"},
    {"cpus", 0, "N", "limit processor time to that of N CPUs"},
    {"pids", 0, "N", "limit the number of processes and threads"},
    {"disk", 0, "SIZE", "limit what is written to the box"},
    {"tmp", 0, "SIZE", "limit each of /tmp, /var/tmp and /dev/shm"},
    {"image-size", 0, "SIZE", "limit what an image may unpack to"},
    {"timeout", 0, "DURATION", "end a command after this long"},
    {"best-effort", 0, NULL, "run even if a limit cannot be enforced"},
    {"cgroup", 0, "PATH", "enforce limits in this delegated cgroup"},
    {"seccomp", 0, "FILE", "use this OCI seccomp profile"},
    {0},
};

static bool is_jail_option(const struct cli_option *option)
{
    for (const struct cli_option *other = cli_jail_options; other->name; other++)
        if (other == option)
            return true;
    return false;
}

const struct cli_option *cli_first_jail_option(const struct cli_args *args)
{
    for (size_t i = 0; i < args->given_count; i++)
        if (is_jail_option(args->given[i].option))
            return args->given[i].option;
    return NULL;
}

/* Returns 1 if the workspace has a file that is trusted, and 0 if it has none. */
static int read_trusted(const struct workspace *workspace, struct policy_source *project,
                        struct error *err)
{
    AUTO_FREE char *file = path_join(workspace->root, POLICY_PROJECT_NAME);
    struct stat st;
    if (lstat(file, &st) < 0)
        return 0;
    int trusted = policy_project_read(file, project, err) ?: trust_check(workspace, project, err);
    if (trusted)
        return trusted;
    error_usage(err, "%s is new or has changed, and you have not trusted it", file);
    return error_hint(err,
                      "'cordon trust' shows what it grants; '--policy default' runs without it");
}

/* Returns 1 if a project's file counts. `*name` is the policy that the user named, if any other. */
static int find_project(const struct cli_args *args, const struct workspace *workspace,
                        const char **name, struct policy_source *project, struct error *err)
{
    *name = cli_value(args, "policy") ?: text_env("CORDON_POLICY");
    if (*name && !streq(path_name(*name), POLICY_PROJECT_NAME))
        return 0;
    if (*name) {
        AUTO_FREE char *file = NULL;
        return policy_locate_file(workspace->cwd, TAKE(*name), &file, err) < 0 ||
                       policy_project_read(file, project, err) < 0
                   ? -1
                   : 1;
    }
    AUTO_ERROR problem = {0};
    int found = read_trusted(workspace, project, &problem);
    /* An untrusted file must not keep anyone from looking at a box, or from applying it. */
    static const char *const only_look[] = {"status", "diff",   "apply",  "doctor", "policy",
                                            "map",    "export", "import", NULL};
    if (found >= 0 || !text_is_among(args->command->name, only_look))
        return found < 0 ? error_move(err, &problem) : found;
    remark("%s; going on without it (see 'cordon trust')", problem.message);
    return 0;
}

/* --join waives the settings, but nothing that was typed beside it. */
static bool joins_any(const struct cli_args *args)
{
    FOR_EACH(given, args->given, args->given_count)
        if (is_jail_option(given->option) && !streq(given->option->name, "timeout"))
            return false;
    return cli_flag(args, "join") && !args->command->guest;
}

int cli_load_policy(const struct cli_args *args, const struct workspace *workspace,
                    const char *fallback, struct policy *out, struct error *err)
{
    AUTO_JSON *flags = cJSON_CreateObject();
    for (size_t i = 0; i < args->given_count; i++)
        if (is_jail_option(args->given[i].option) || streq(args->given[i].option->name, "tier"))
            policy_add_option(flags, args->given[i].option->name, args->given[i].value);
    AUTO_POLICY_SOURCE project = {0};
    struct policy_request request = {NULL, fallback, workspace->root, workspace->cwd, flags};
    int found = find_project(args, workspace, &request.name, &project, err);
    if (found < 0)
        return -1;
    if (args->command->guest && !(request.name && cli_value(args, "policy")))
        request.name = args->command->guest;
    if (cli_value(args, "credential"))
        json_add_string(json_add(flags, "guest", cJSON_CreateObject()), "credential",
                        cli_value(args, "credential"));
    request.project = found ? &project : NULL;
    if (policy_load(&request, out, err) < 0)
        return -1;
    out->joins_any = joins_any(args);
    int is_auto = tier_resolve(out, err);
    if (is_auto > 0)
        remark("using the %s tier", out->tier);
    return is_auto < 0 ? -1 : 0;
}
