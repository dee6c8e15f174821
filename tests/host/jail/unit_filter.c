#include "host/jail/seccomp/parts.h"
#include "init/seccomp.h"

#include "common/base/fd.h"

#include <setjmp.h>

#include <cmocka.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW SECCOMP_RET_ALLOW
#define FAIL(code) (SECCOMP_RET_ERRNO | (code))
#define HIGH (UINT64_C(1) << 32)

/* Profiles here are written with ' for ". */
static int compile(const char *profile, struct buf *program, struct error *err)
{
    AUTO_FREE char *text = xstrdup(profile);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    AUTO_FILTER_PROFILE rules = {0};
    filter_add_fixed(program);
    if (filter_profile_parse(text, strlen(text), "6.1.0-13", &rules, err) < 0)
        return -1;
    return filter_compile(&rules, program, err);
}

static struct buf compiled(const char *fallback, const char *rules)
{
    AUTO_FREE char *text =
        xasprintf("{'defaultAction':'SCMP_ACT_%s','syscalls':[%s]}", fallback, rules);
    AUTO_ERROR err = {0};
    struct buf program = {0};
    if (compile(text, &program, &err) < 0)
        fail_msg("%s", err.message);
    return program;
}

#define ANSWER(program, call, ...)                                                                 \
    filter_run(&(program), &(struct seccomp_data){.nr = (call),                                    \
                                                  .arch = seccomp_arch_native(),                   \
                                                  .args = {__VA_ARGS__}})

static void fixed_refusals_hold_under_any_profile(void **state)
{
    (void)state;
    AUTO_BUF program = compiled("ALLOW", "");
    assert_int_equal(ANSWER(program, SYS_ioctl, 0, TIOCSTI), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_ioctl, 0, HIGH | TIOCSTI), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_ioctl, 0, HIGH | TIOCLINUX), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_ioctl, 0, TIOCGWINSZ), ALLOW);
    assert_int_equal(ANSWER(program, SYS_socket, HIGH | AF_VSOCK), FAIL(EAFNOSUPPORT));
    assert_int_equal(ANSWER(program, SYS_socket, AF_UNIX), ALLOW);
    assert_int_equal(ANSWER(program, SYS_unshare, CLONE_NEWUSER | CLONE_FS), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_unshare, CLONE_FS), ALLOW);
    assert_int_equal(ANSWER(program, SYS_clone, CLONE_NEWUSER, CLONE_NEWUSER), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_clone, CLONE_VM, CLONE_VM), ALLOW);
    assert_int_equal(ANSWER(program, SYS_prlimit64, 1, 0, 8), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_prlimit64, HIGH | 1, 0, HIGH), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_prlimit64, 1, 0, 0, 8), ALLOW);
    assert_int_equal(ANSWER(program, SYS_prlimit64, 0, 0, 8), ALLOW);
    assert_int_equal(ANSWER(program, 0x40000000 | SYS_getpid, 0), FAIL(ENOSYS));
    assert_int_equal(ANSWER(program, -1, 0), FAIL(ENOSYS));
    assert_int_equal(filter_run(&program, &(struct seccomp_data){.arch = SCMP_ARCH_PARISC}),
                     SECCOMP_RET_KILL_PROCESS);
}

static void the_strictest_matching_rule_wins_in_either_order(void **state)
{
    (void)state;
#define ALL(action) "{'names':['ioctl'],'action':'SCMP_ACT_" action "'}"
#define ONE(action)                                                                                \
    "{'names':['ioctl'],'action':'SCMP_ACT_" action                                                \
    "','args':[{'index':1,'value':7,'op':'SCMP_CMP_EQ'}]}"
    const char *orders[] = {ALL("ALLOW") "," ONE("ERRNO"), ONE("ERRNO") "," ALL("ALLOW")};
    for (size_t i = 0; i < ARRAY_LEN(orders); i++) {
        AUTO_BUF program = compiled("ERRNO", orders[i]);
        assert_int_equal(ANSWER(program, SYS_ioctl, 0, 7), FAIL(EPERM));
        assert_int_equal(ANSWER(program, SYS_ioctl, 0, 8), ALLOW);
    }
    AUTO_BUF program = compiled("ALLOW", ONE("ALLOW") "," ALL("TRAP"));
    assert_int_equal(ANSWER(program, SYS_ioctl, 0, 7), SECCOMP_RET_TRAP);
}

static void comparisons_all_hold_unless_an_argument_repeats(void **state)
{
    (void)state;
    AUTO_BUF program = compiled(
        "ERRNO",
        "{'names':['read'],'action':'SCMP_ACT_ALLOW','args':["
        "{'index':0,'value':1,'op':'SCMP_CMP_EQ'},{'index':2,'value':9,'op':'SCMP_CMP_LT'}]},"
        "{'names':['write'],'action':'SCMP_ACT_ALLOW','args':["
        "{'index':0,'value':1,'op':'SCMP_CMP_EQ'},{'index':0,'value':2,'op':'SCMP_CMP_EQ'}]},"
        "{'comment':'a \\'1234567890123456789','names':['close'],'action':'SCMP_ACT_ALLOW','args':["
        "{'index':0,'value':18446744073709551613,'op':'SCMP_CMP_EQ'}]}");
    assert_int_equal(ANSWER(program, SYS_read, 1, 0, 8), ALLOW);
    assert_int_equal(ANSWER(program, SYS_read, 1, 0, 9), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_read, 2, 0, 8), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_write, 1), ALLOW);
    assert_int_equal(ANSWER(program, SYS_write, 2), ALLOW);
    assert_int_equal(ANSWER(program, SYS_write, 3), FAIL(EPERM));
    assert_int_equal(ANSWER(program, SYS_close, UINT64_MAX - 2), ALLOW);
    assert_int_equal(ANSWER(program, SYS_close, UINT64_MAX - 1), FAIL(EPERM));
}

static void conditions_are_those_of_a_process_without_capabilities(void **state)
{
    (void)state;
#define ARCHES "['amd64','arm64','arm','386','ppc64le','s390x','riscv64','mips64le','loong64']"
    static const struct {
        const char *condition;
        bool applies;
    } cases[] = {
        {"'includes':{},'excludes':null", true},
        {"'includes':{'caps':['CAP_SYS_ADMIN']}", false},
        {"'excludes':{'caps':['CAP_SYS_ADMIN']}", true},
        {"'includes':{'arches':" ARCHES "}", true},
        {"'excludes':{'arches':" ARCHES "}", false},
        {"'includes':{'arches':['parisc']}", false},
        {"'includes':{'minKernel':'5.19'}", true},
        {"'includes':{'minKernel':'6.10'}", false},
        {"'excludes':{'minKernel':'6.1'}", false},
        {"'includes':{'minKernel':'4.8','caps':['CAP_BPF']}", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *rule = xasprintf(
            "{'name':'read','action':'SCMP_ACT_ERRNO','errno':'EIO',%s}", cases[i].condition);
        AUTO_BUF program = compiled("ALLOW", rule);
        if (ANSWER(program, SYS_read, 0) != (cases[i].applies ? FAIL(EIO) : ALLOW))
            fail_msg("%s", cases[i].condition);
    }
}

static void calls_newer_than_the_profile_give_enosys(void **state)
{
    (void)state;
    enum { FCHMODAT2 = SYS_clone3 + 17, MSEAL = SYS_clone3 + 27 };
    AUTO_BUF program =
        compiled("ERRNO", "{'names':['fchmodat2','no_such_call'],'action':'SCMP_ACT_ALLOW'}");
    assert_int_equal(ANSWER(program, FCHMODAT2, 0), ALLOW);
    assert_int_equal(ANSWER(program, SYS_openat2, 0), FAIL(EPERM));
    assert_int_equal(ANSWER(program, MSEAL, 0), FAIL(ENOSYS));
}

static void mistakes_are_named_with_their_place(void **state)
{
    (void)state;
#define RULE(text) "{'defaultAction':'SCMP_ACT_ALLOW','syscalls':[{'names':['read']," text "}]}"
#define LOG "'action':'SCMP_ACT_LOG',"
    static const char *const cases[][2] = {
        {"[]", "expected an object"},
        {"{}", "'defaultAction' must be"},
        {"{'defaultAction':'SCMP_ACT_ALOW'}", "unknown defaultAction 'SCMP_ACT_ALOW'"},
        {"{'defaultAction':'SCMP_ACT_ALLOW','syscall':[]}", "unknown key \"syscall\""},
        {"{'defaultAction':'SCMP_ACT_ALLOW','syscalls':{}}", "'syscalls' must be a list"},
        {RULE("'action':'SCMP_ACT_NOTIFY'"), "syscalls[0]: SCMP_ACT_NOTIFY is not supported"},
        {RULE("'action':'SCMP_ACT_KILL','name':'ptarce'"), "unknown system call 'ptarce'"},
        {RULE(LOG "'errnoRet':4096"), "from 0 to 4095"},
        {RULE(LOG "'errno':'EWHAT'"), "must name an error"},
        {RULE(LOG "'args':[{'index':6,'op':'SCMP_CMP_EQ'}]"), "args[0]: 'index' must be"},
        {RULE(LOG "'args':[{'value':-1,'op':'SCMP_CMP_EQ'}]"), "'value' must be"},
        {RULE(LOG "'args':[{'value':18446744073709551616,'op':'SCMP_CMP_EQ'}]"), "'value' must be"},
        {RULE(LOG "'includes':{'minKernel':'new'}"), "includes: 'minKernel' must be"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_ERROR err = {0};
        AUTO_BUF program = {0};
        assert_int_equal(compile(cases[i][0], &program, &err), -1);
        if (!strstr(err.message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], err.message);
    }
}

static uint64_t random_value(unsigned *seed)
{
    uint64_t high = rand_r(seed) % 3;
    return high << 32 | rand_r(seed) % 4;
}

/* With one rule for each call, libseccomp on its own has no trap to fall into. The profiles are
 * large enough to need long jumps. */
static void random_profiles_agree_with_libseccomp_alone(void **state)
{
    (void)state;
    enum { CALLS = 180 };
    uint32_t first = filter_first_call();
    for (unsigned round = 1; round <= 8; round++) {
        unsigned seed = round;
        AUTO_FILTER_PROFILE profile = {.default_action = FAIL(ENOSYS)};
        scmp_filter_ctx context = seccomp_init(FAIL(ENOSYS));
        for (uint32_t call = first; call < first + CALLS; call += 1 + rand_r(&seed) % 2) {
            struct filter_rule *rule = PUSH(profile.rules, profile.rule_count);
            *rule = (struct filter_rule){call, rand_r(&seed) % 3 ? ALLOW : FAIL(EPERM),
                                         rand_r(&seed) % 3};
            for (unsigned i = 0; i < rule->arg_count; i++)
                rule->args[i] = (struct scmp_arg_cmp){i, SCMP_CMP_NE + rand_r(&seed) % 7,
                                                      random_value(&seed), random_value(&seed)};
            assert_int_equal(
                seccomp_rule_add_array(context, rule->action, call, rule->arg_count, rule->args),
                0);
        }
        AUTO_FD file = memfd_create("reference", 0);
        AUTO_BUF reference = {0};
        AUTO_BUF program = {0};
        assert_int_equal(seccomp_export_bpf(context, file), 0);
        seccomp_release(context);
        lseek(file, 0, SEEK_SET);
        assert_int_equal(fd_read_all(file, &reference, 1 << 20), 0);
        assert_int_equal(filter_compile(&profile, &program, NULL), 0);
        assert_true(filter_length(&program) > 2 * UINT8_MAX);
        for (int i = 0; i < 20000; i++) {
            uint32_t call = first + rand_r(&seed) % (CALLS + 20);
            uint64_t a = random_value(&seed), b = random_value(&seed);
            assert_int_equal(ANSWER(program, call, a, b), ANSWER(reference, call, a, b));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixed_refusals_hold_under_any_profile),
        cmocka_unit_test(the_strictest_matching_rule_wins_in_either_order),
        cmocka_unit_test(comparisons_all_hold_unless_an_argument_repeats),
        cmocka_unit_test(conditions_are_those_of_a_process_without_capabilities),
        cmocka_unit_test(calls_newer_than_the_profile_give_enosys),
        cmocka_unit_test(mistakes_are_named_with_their_place),
        cmocka_unit_test(random_profiles_agree_with_libseccomp_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
