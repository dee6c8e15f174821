#include "cli/doctor.h"

#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/text.h"
#include "common/wire/landlock.h"
#include "host/box/store.h"
#include "host/jail/diagnose/facts.h"
#include "host/jail/limits/limits.h"
#include "host/jail/seccomp/filter.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"
#include "host/tier/tier.h"

#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { STATUS_WIDTH = 9, NAME_WIDTH = 12 };

static const struct {
    const char *name;
    const char *colour;
} statuses[] = {
    [DOCTOR_OK] = {"ok", "32"},
    [DOCTOR_WARNING] = {"warning", "33"},
    [DOCTOR_FAILED] = {"failed", "1;31"},
    [DOCTOR_SKIPPED] = {"skipped", "2"},
};

static const struct {
    enum diagnose_step step;
    const char *name;
    const char *success;
} steps[] = {
    {DIAGNOSE_NAMESPACES, "namespaces", "user, mount, PID, network, IPC, UTS and cgroup"},
    {DIAGNOSE_ID_MAP, "id-map", "you keep your own user and group"},
    {DIAGNOSE_MOUNT, "mounts", "tmpfs, binds and devpts"},
    {DIAGNOSE_PROC, "proc", "a fresh /proc"},
    {DIAGNOSE_PIVOT, "pivot-root", "the host's root can be left"},
    {DIAGNOSE_NETWORK, "loopback", "up, in a network of its own"},
    {DIAGNOSE_OVERLAY, "overlay", "changes, deletions and renames are kept from mount to mount"},
    {DIAGNOSE_FILTER, "seccomp", "filters can be installed"},
};

static void print_finding(const char *name, enum doctor_status status, const char *detail,
                          const char *fix)
{
    AUTO_BUF out = {0};
    if (text_wants_colour(STDOUT_FILENO))
        buf_printf(&out, "\033[%sm%-*s\033[m", statuses[status].colour, STATUS_WIDTH,
                   statuses[status].name);
    else
        buf_printf(&out, "%-*s", STATUS_WIDTH, statuses[status].name);
    AUTO_FREE char *shown = text_printable_name(detail);
    buf_printf(&out, "%-*s%s\n", NAME_WIDTH, name, shown);
    AUTO_STRV lines = {0};
    if (fix)
        strv_split(&lines, fix, strlen(fix), '\n');
    for (size_t i = 0; i < lines.len; i++) {
        AUTO_FREE char *line = text_printable_name(lines.items[i]);
        buf_printf(&out, "%*s%s\n", STATUS_WIDTH + NAME_WIDTH + 5, i ? "" : "fix: ", line);
    }
    fd_write_all(STDOUT_FILENO, out.data, out.len);
}

cJSON *doctor_note(struct doctor *doctor, const char *name, enum doctor_status status,
                   const char *fix, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *detail = xvasprintf(format, args);
    va_end(args);
    doctor->failed |= status == DOCTOR_FAILED;
    if (!doctor->report) {
        print_finding(name, status, detail, fix);
        return NULL;
    }
    cJSON *checks = cJSON_GetObjectItemCaseSensitive(doctor->report, "checks");
    cJSON *finding = json_add(checks, NULL, cJSON_CreateObject());
    json_add_string(finding, "name", name);
    json_add_string(finding, "status", statuses[status].name);
    json_add_string(finding, "detail", detail);
    json_add_string(finding, "fix", fix);
    return finding;
}

static void note_failure(struct doctor *doctor, const char *name, const struct error *problem)
{
    doctor_note(doctor, name, DOCTOR_FAILED, problem->hint, "%s", problem->message);
}

static void check_kernel(struct doctor *doctor)
{
    struct utsname machine;
    uname(&machine);
    bool recent = kernel_parse_version(machine.release) >= KERNEL_VERSION_OF(5, 11);
    /* A vendor's older kernel may have what is needed, so the trials decide. */
    doctor_note(doctor, "kernel", recent ? DOCTOR_OK : DOCTOR_WARNING,
                recent ? NULL : "use Linux 5.11 or later", "Linux %s on %s", machine.release,
                machine.machine);
}

static char *check_state(struct doctor *doctor)
{
    AUTO_ERROR problem = {0};
    char *state = NULL;
    if (box_state_folder(true, &state, &problem) < 0) {
        note_failure(doctor, "state", &problem);
        return NULL;
    }
    const struct diagnose_filesystem *fs = diagnose_filesystem_of(state);
    doctor_note(doctor, "state", DOCTOR_OK, NULL, "%s%s%s", state, fs ? ", on " : "",
                fs ? fs->name : "");
    return state;
}

/* A failure stops only the steps that need it, so that one run names every obstacle it can. */
static void check_steps(struct doctor *doctor, const char *state)
{
    unsigned passed = 1U << DIAGNOSE_OTHER;
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        enum diagnose_step step = steps[i].step;
        bool ready = passed >> diagnose_needs(step) & 1 && (state || step != DIAGNOSE_OVERLAY);
        AUTO_ERROR problem = {0};
        if ((ready ? diagnose_try : diagnose_foresee)(step, state, &problem) < 0) {
            note_failure(doctor, steps[i].name, &problem);
        } else if (!ready) {
            doctor_note(doctor, steps[i].name, DOCTOR_SKIPPED, NULL, "needs a step that failed");
        } else {
            doctor_note(doctor, steps[i].name, DOCTOR_OK, NULL, "%s", steps[i].success);
            passed |= 1U << step;
        }
    }
}

static void check_listener(struct doctor *doctor)
{
    AUTO_ERROR problem = {0};
    if (diagnose_listener(&problem) < 0)
        doctor_note(doctor, "listener", DOCTOR_WARNING, problem.hint, "%s", problem.message);
    else if (!doctor->failed)
        doctor_note(doctor, "listener", DOCTOR_OK, NULL,
                    "folders can be renamed, and refused calls named");
}

/* Where namespaces fail and no tier was chosen, Landlock is the other way out. */
static void check_landlock(struct doctor *doctor, bool is_chosen)
{
    AUTO_ERROR problem = {0};
    if (tier_landlock.probe(NULL, &problem) < 0) {
        doctor_note(doctor, "landlock", is_chosen ? DOCTOR_FAILED : DOCTOR_SKIPPED, problem.hint,
                    "%s", problem.message);
        return;
    }
    if (!is_chosen)
        tier_offer_landlock(&problem);
    doctor_note(doctor, "landlock", DOCTOR_OK, problem.hint, "ABI %d, with a seccomp listener",
                landlock_abi());
}

static void check_tier(struct doctor *doctor, const struct policy *policy, const char *state)
{
    const struct tier *tier = tier_of(policy);
    if (doctor->report)
        json_add_string(doctor->report, "tier", tier->name);
    if (tier == &tier_namespaces) {
        check_steps(doctor, state);
        check_listener(doctor);
    }
    if (tier == &tier_landlock || (doctor->failed && !policy->tier))
        check_landlock(doctor, tier == &tier_landlock);
}

/* `problem` is what loading it gave. */
static bool check_policy(struct doctor *doctor, const struct policy *policy, struct error *problem)
{
    AUTO_FILTER filter = {0};
    if (problem->message || filter_load(policy->seccomp, NULL, &filter, problem) < 0) {
        note_failure(doctor, "policy", problem);
        return false;
    }
    doctor_note(doctor, "policy", DOCTOR_OK, NULL, "%s, with the seccomp profile %s", policy->name,
                policy->seccomp);
    return true;
}

/* `told` is the problem that was already given with its fix, or NULL. */
static void note_limit(struct doctor *doctor, const struct limits_status *status, bool in_policy,
                       const char *told)
{
    AUTO_BUF detail = {0};
    if (in_policy)
        buf_printf(&detail, "%s, %s", status->value, status->how);
    else if (status->enforced)
        buf_printf(&detail, "no limit; --%s is %s", status->name, status->how);
    else
        buf_add_str(&detail, "no limit");
    bool is_news = !status->enforced && !(told && streq(told, status->problem.message));
    if (!status->enforced)
        buf_printf(&detail, "; --%s needs --best-effort", status->name);
    if (is_news)
        buf_printf(&detail, ": %s", status->problem.message);
    cJSON *finding =
        doctor_note(doctor, status->name, status->enforced ? DOCTOR_OK : DOCTOR_WARNING,
                    is_news ? status->problem.hint : NULL, "%s", detail.data);
    if (finding) {
        json_add_string(finding, "limit", in_policy ? status->value : NULL);
        json_add_string(finding, "method", status->method);
        json_add_bool(finding, "enforced", status->enforced);
    }
}

/* Every limit is really set, with a stand-in value where the policy has none. */
static void check_limits(struct doctor *doctor, const struct policy_limits *policy,
                         bool has_namespaces)
{
    enum { STAND_IN = 1 << 20 };
    struct policy_limits wanted = *policy;
    struct policy_limit *each[LIMITS_COUNT] = {&wanted.memory, &wanted.cpus, &wanted.pids,
                                               &wanted.disk};
    bool in_policy[LIMITS_COUNT];
    for (int i = 0; i < LIMITS_COUNT; i++) {
        in_policy[i] = each[i]->value || each[i]->percent;
        each[i]->value = in_policy[i] ? each[i]->value : STAND_IN;
        each[i]->asked = false;
    }
    AUTO_ERROR problem = {0};
    struct limits *limits = NULL;
    if (limits_open(&wanted, has_namespaces, &limits, &problem) < 0) {
        note_failure(doctor, "cgroup", &problem);
        return;
    }
    const struct error *absence;
    const char *origin = limits_cgroup_origin(limits, &absence);
    if (origin)
        doctor_note(doctor, "cgroup", DOCTOR_OK, NULL, "%s; live snapshots use its freezer",
                    origin);
    else
        doctor_note(doctor, "cgroup", DOCTOR_WARNING, absence->hint,
                    "%s; live snapshots are taken without the freezer", absence->message);
    for (int i = 0; i < LIMITS_COUNT; i++)
        note_limit(doctor, &limits_status(limits)[i], in_policy[i], absence->message);
    limits_close(limits);
}

static void check_jail(struct doctor *doctor, const struct policy *policy,
                       const struct workspace *workspace, const char *state)
{
    AUTO_ERROR problem = {0};
    bool is_copied = tier_of(policy) == &tier_landlock;
    if (doctor->failed)
        doctor_note(doctor, "jail", DOCTOR_SKIPPED, NULL, "needs a step that failed");
    else if ((is_copied ? doctor_try_landlock(policy, state, &problem)
                        : doctor_try_jail(policy, workspace, state, &problem)) < 0)
        note_failure(doctor, "jail", &problem);
    else if (is_copied)
        doctor_note(doctor, "jail", DOCTOR_OK, NULL, "a command ran confined by Landlock");
    else
        doctor_note(doctor, "jail", DOCTOR_OK, NULL, "a command ran confined in %s",
                    workspace->root);
}

/* In a folder that can be no workspace, such as the home, an empty one stands in. */
static int find_workspace(const struct cli_args *args, struct workspace *out, char **stand_in,
                          struct error *err)
{
    if (cli_value(args, "directory"))
        return cli_find_workspace(args, out, err);
    if (cli_find_workspace(args, out, NULL) == 0)
        return 0;
    const char *places[] = {text_env("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        AUTO_FREE char *folder = places[i] ? xasprintf("%s/cordon-doctor-XXXXXX", places[i]) : NULL;
        if (folder && mkdtemp(folder)) {
            *stand_in = TAKE(folder);
            return workspace_find(*stand_in, out, err);
        }
    }
    return cli_find_workspace(args, out, err);
}

static void remove_stand_in(char **folder)
{
    if (*folder)
        rmdir(*folder);
    free(*folder);
}

static int examine(struct doctor *doctor, const struct cli_args *args, struct error *err)
{
    CLEANUP(remove_stand_in) char *stand_in = NULL;
    AUTO_WORKSPACE workspace = {0};
    AUTO_POLICY policy = {0};
    if (find_workspace(args, &workspace, &stand_in, err) < 0)
        return -1;
    check_kernel(doctor);
    AUTO_FREE char *state = check_state(doctor);
    int hold = state ? doctor_sweep_trials(state) : -1;
    AUTO_ERROR problem = {0};
    cli_load_policy(args, &workspace, "default", &policy, &problem);
    check_tier(doctor, &policy, state);
    if (check_policy(doctor, &policy, &problem))
        check_limits(doctor, &policy.limits, tier_of(&policy) == &tier_namespaces);
    check_jail(doctor, &policy, &workspace, state);
    fd_close(&hold);
    doctor_check_retrieval(doctor, &policy);
    return 0;
}

static int run_doctor(const struct cli_args *args, struct error *err)
{
    if (cli_flag(args, "apparmor-profile")) {
        AUTO_BUF profile = {0};
        if (doctor_apparmor_profile(&profile, err) < 0)
            return -1;
        if (fd_write_all(STDOUT_FILENO, profile.data, profile.len) < 0)
            return error_sys(err, "cannot write the profile");
        return 0;
    }
    AUTO_JSON *report = cli_flag(args, "json") ? cJSON_CreateObject() : NULL;
    struct doctor doctor = {.report = report};
    if (report)
        json_add(report, "checks", cJSON_CreateArray());
    if (examine(&doctor, args, err) < 0)
        return -1;
    if (report) {
        json_add_bool(report, "ok", !doctor.failed);
        if (json_write_line(STDOUT_FILENO, report) < 0)
            return error_sys(err, "cannot write the report");
    } else {
        printf("\n%s\n", doctor.failed ? "No jail can start here until what failed is fixed."
                                       : "cordon works here.");
    }
    return doctor.failed;
}

const struct cli_command cli_doctor = {
    .name = "doctor",
    .summary = "Build a real jail, step by step, and name the cause and the fix of what fails.",
    .options =
        (const struct cli_option[]){
            {"apparmor-profile", 0, NULL, "only print the AppArmor profile for these programs"},
            {0},
        },
    .jail_options = cli_jail_options,
    .json = true,
    .run = run_doctor,
};
