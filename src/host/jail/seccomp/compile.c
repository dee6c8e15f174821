/* From rules to BPF. libseccomp compiles the tests of arguments, one call and action at a time:
 * given more, it drops a refusal wherever the same call is also allowed outright. The pieces hang
 * from a search over runs of numbers with the same answer, which keeps the program short. */
#include "host/jail/seccomp/parts.h"

#include "common/base/fd.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Stands for "no rule matched" in a piece. No profile can ask for it. */
#define NO_MATCH SCMP_ACT_NOTIFY
#define UNKNOWN_CALL (SECCOMP_RET_ERRNO | ENOSYS)

/* The program for the calls from `first` up to the next run. */
struct run {
    uint32_t first;
    struct buf answer;
};

struct runs {
    struct run *items;
    size_t count;
};

static void runs_free(struct runs *runs)
{
    for (size_t i = 0; i < runs->count; i++)
        buf_free(&runs->items[i].answer);
    free(runs->items);
}

static void add_run(struct runs *runs, uint32_t first, const struct buf *answer)
{
    if (runs->count && buf_equal(&runs->items[runs->count - 1].answer, answer))
        return;
    struct run *run = PUSH(runs->items, runs->count);
    run->first = first;
    buf_add(&run->answer, answer->data, answer->len);
}

static void add_plain_run(struct runs *runs, uint32_t first, uint32_t action)
{
    AUTO_BUF answer = {0};
    filter_emit(&answer, BPF_RET | BPF_K, action, 0, 0);
    add_run(runs, first, &answer);
}

/* By call, then strictest action first, as the kernel ranks them. Among errors, the narrower rule
 * decides which one it is. */
static int compare_rules(const void *left, const void *right)
{
    const struct filter_rule *a = left, *b = right;
    int32_t rank_a = a->action & SECCOMP_RET_ACTION_FULL;
    int32_t rank_b = b->action & SECCOMP_RET_ACTION_FULL;
    if (a->call != b->call)
        return a->call < b->call ? -1 : 1;
    if (rank_a != rank_b)
        return rank_a < rank_b ? -1 : 1;
    if (!a->arg_count != !b->arg_count)
        return a->arg_count ? -1 : 1;
    return (a->action > b->action) - (a->action < b->action);
}

static void release_context(scmp_filter_ctx *context)
{
    seccomp_release(*context);
}

static bool is_no_match(uint32_t action)
{
    return action == NO_MATCH;
}

/* Adds code that returns the rules' one action if any of them matches, and else runs off its end.
 */
static int add_piece(const struct filter_rule *rules, size_t count, struct buf *answer,
                     struct error *err)
{
    CLEANUP(release_context) scmp_filter_ctx context = seccomp_init(NO_MATCH);
    AUTO_FD file = memfd_create("filter", MFD_CLOEXEC);
    AUTO_BUF piece = {0};
    int code = !context ? EOPNOTSUPP : file < 0 ? errno : 0;
    for (size_t i = 0; !code && i < count; i++)
        code = -seccomp_rule_add_array(context, rules[i].action, rules[i].call, rules[i].arg_count,
                                       rules[i].args);
    if (!code)
        code = -seccomp_export_bpf(context, file);
    if (!code && (lseek(file, 0, SEEK_SET) < 0 || fd_read_all(file, &piece, 1 << 20) < 0))
        code = errno;
    if (code) {
        AUTO_FREE char *name = filter_call_name(rules->call);
        return error_code(err, code, "libseccomp cannot compile the rules for %s: %s", name,
                          strerror(code));
    }
    filter_fall_through(&piece, is_no_match);
    buf_add(answer, piece.data, piece.len);
    return 0;
}

/* `rules` are one call's, in order. */
static int answer_call(const struct filter_rule *rules, size_t count, uint32_t otherwise,
                       struct buf *answer, struct error *err)
{
    size_t at = 0;
    while (at < count && rules[at].arg_count) {
        size_t end = at + 1;
        while (end < count && rules[end].arg_count && rules[end].action == rules[at].action)
            end++;
        if (add_piece(rules + at, end - at, answer, err) < 0)
            return -1;
        at = end;
    }
    filter_emit(answer, BPF_RET | BPF_K, at < count ? rules[at].action : otherwise, 0, 0);
    return 0;
}

/* A call that the profile's author cannot have known must look as if the kernel lacked it: only
 * then do libraries fall back to an older one. */
static uint32_t unnamed_action(const struct filter_profile *profile, uint32_t call)
{
    uint32_t action = profile->default_action;
    if (filter_lets_through(action))
        return action;
    AUTO_FREE char *name = call <= profile->newest_call ? filter_call_name(call) : NULL;
    return name ? action : UNKNOWN_CALL;
}

static int find_runs(const struct filter_profile *profile, struct runs *runs, struct error *err)
{
    uint32_t call = filter_first_call(), span_end = call + FILTER_CALL_SPAN;
    if (call > 0)
        add_plain_run(runs, 0, UNKNOWN_CALL);
    for (size_t at = 0; call < span_end || at < profile->rule_count; call++) {
        if (call >= span_end && call < profile->rules[at].call) {
            add_plain_run(runs, call, UNKNOWN_CALL);
            call = profile->rules[at].call;
        }
        size_t count = 0;
        while (at + count < profile->rule_count && profile->rules[at + count].call == call)
            count++;
        AUTO_BUF answer = {0};
        if (count == 0)
            filter_emit(&answer, BPF_RET | BPF_K, unnamed_action(profile, call), 0, 0);
        else if (answer_call(profile->rules + at, count, profile->default_action, &answer, err) < 0)
            return -1;
        add_run(runs, call, &answer);
        at += count;
    }
    add_plain_run(runs, call, UNKNOWN_CALL);
    return 0;
}

static void add_search(const struct run *runs, size_t count, struct buf *program)
{
    if (count == 1) {
        buf_add(program, runs->answer.data, runs->answer.len);
        return;
    }
    size_t half = count / 2;
    AUTO_BUF lower = {0};
    add_search(runs, half, &lower);
    size_t skip = filter_length(&lower);
    if (skip <= UINT8_MAX) {
        filter_emit(program, BPF_JMP | BPF_JGE | BPF_K, runs[half].first, skip, 0);
    } else {
        filter_emit(program, BPF_JMP | BPF_JGE | BPF_K, runs[half].first, 0, 1);
        filter_emit(program, BPF_JMP | BPF_JA, skip, 0, 0);
    }
    buf_add(program, lower.data, lower.len);
    add_search(runs + half, count - half, program);
}

int filter_compile(struct filter_profile *profile, struct buf *program, struct error *err)
{
    CLEANUP(runs_free) struct runs runs = {0};
    if (profile->rule_count)
        qsort(profile->rules, profile->rule_count, sizeof(*profile->rules), compare_rules);
    if (find_runs(profile, &runs, err) < 0)
        return -1;
    filter_emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
    add_search(runs.items, runs.count, program);
    return 0;
}
