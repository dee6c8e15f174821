/* The reasoning on machines that no test can build: the facts are given. */
#include "host/jail/diagnose/facts.h"

#include "common/base/kernel.h"

#include <setjmp.h>

#include <cmocka.h>
#include <errno.h>
#include <string.h>

#define MACHINE(...)                                                                               \
    {                                                                                              \
        .kernel = KERNEL_VERSION_OF(6, 8), .has_user_namespaces = true, __VA_ARGS__                \
    }

static const struct {
    enum diagnose_step step;
    int code;
    struct diagnose_facts facts;
    const char *cause; /* NULL: none may be claimed */
    const char *fix;
} cases[] = {
    {DIAGNOSE_ID_MAP, EPERM, MACHINE(.apparmor_restricts = true), "AppArmor restricts",
     "apparmor_parser -r"},
    {DIAGNOSE_MOUNT, EACCES, MACHINE(.apparmor_restricts = true), "AppArmor restricts",
     "--apparmor-profile"},
    {DIAGNOSE_NETWORK, EPERM, MACHINE(.apparmor_restricts = true), "AppArmor restricts",
     "root once"},
    {DIAGNOSE_MOUNT, ENOENT, MACHINE(.apparmor_restricts = true)},
    /* Whoever gets as far as an overlay has the capabilities. */
    {DIAGNOSE_OVERLAY, EACCES, MACHINE(.apparmor_restricts = true)},
    {DIAGNOSE_MOUNT, EACCES,
     MACHINE(.apparmor_restricts = true, .apparmor_profile = (char[]){"docker-default"},
             .in_container = true),
     "docker-default", "apparmor=unconfined"},
    {DIAGNOSE_PROC, EACCES, MACHINE(.selinux_confines = true, .in_container = true), "SELinux",
     "label=disable"},
    {DIAGNOSE_NAMESPACES, EPERM,
     MACHINE(.filtered_call = "new namespaces", .apparmor_restricts = true), "seccomp filter",
     "seccomp=unconfined"},
    {DIAGNOSE_NAMESPACES, ENOSPC, MACHINE(), "used up", "sysctl user"},
    {DIAGNOSE_NAMESPACES,
     EINVAL,
     {.kernel = KERNEL_VERSION_OF(6, 8)},
     "built without",
     "CONFIG_USER_NS"},
    {DIAGNOSE_OVERLAY, EPERM, {.kernel = KERNEL_VERSION_OF(5, 10)}, "too old", "5.11"},
    {DIAGNOSE_OVERLAY, ENODEV, MACHINE(), "no overlay file system", "modprobe overlay"},
    {DIAGNOSE_PIVOT, EINVAL, MACHINE(.on_initramfs = true), "initial RAM", "switch_root"},
    {DIAGNOSE_FILTER, EINVAL, MACHINE(), "not available", "CONFIG_SECCOMP_FILTER"},
    {DIAGNOSE_NAMESPACES, EPERM, MACHINE()},
};

static void each_failure_gets_its_own_cause(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_ERROR err = {0};
        error_code(&err, cases[i].code, "cannot");
        bool found = diagnose_with_facts(cases[i].step, "/state", &cases[i].facts, &err);
        if (found != (cases[i].cause != NULL) ||
            (found && !(strstr(err.message, cases[i].cause) && strstr(err.hint, cases[i].fix))))
            fail_msg("case %zu gave: %s", i, err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_failure_gets_its_own_cause)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
