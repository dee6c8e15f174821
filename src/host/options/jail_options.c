#include "host/options/jail_options.h"

/* Each sets the policy key of its name, if there is one. */
const struct cli_option cli_jail_options[] = {
    {"policy", 0, "NAME|FILE", "use this policy"},
    {"ro", 0, "PATH", "show a path of the host, read-only"},
    {"cow", 0, "PATH", "show a path of the host, with its changes kept in the box"},
    {"hide", 0, "GLOB", "hide the matching paths"},
    {"show", 0, "GLOB", "show the matching paths that the policy hides"},
    {"env", 0, "NAME[=VALUE]", "pass or set an environment variable"},
    {"allow", 0, "HOST[:PORT]", "let the jail reach a host"},
    {"forward", 0, "PORT", "let the jail reach a port on the host's loopback"},
    {"publish", 0, "PORT", "show a port of the jail on the host's loopback"},
    {"memory", 0, "SIZE", "limit memory"},
    {"cpus", 0, "N", "limit processor time to that of N CPUs"},
    {"pids", 0, "N", "limit the number of processes and threads"},
    {"disk", 0, "SIZE", "limit what is written to the box"},
    {"tmp", 0, "SIZE", "limit each of /tmp, /var/tmp and /dev/shm"},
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

int cli_load_policy(const struct cli_args *args, const struct workspace *workspace,
                    const char *fallback, struct policy *out, struct error *err)
{
    AUTO_JSON *flags = cJSON_CreateObject();
    for (size_t i = 0; i < args->given_count; i++)
        if (is_jail_option(args->given[i].option))
            policy_add_option(flags, args->given[i].option->name, args->given[i].value);
    struct policy_request request = {cli_value(args, "policy"), fallback, workspace->root,
                                     workspace->cwd, flags};
    return policy_load(&request, out, err);
}
