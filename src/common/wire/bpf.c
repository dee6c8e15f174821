#include "common/wire/bpf.h"

#include <string.h>

void filter_free(struct filter *filter)
{
    buf_free(&filter->program);
}

size_t filter_length(const struct buf *program)
{
    return program->len / sizeof(struct sock_filter);
}

void filter_emit(struct buf *program, uint16_t code, uint32_t k, uint8_t if_true, uint8_t if_false)
{
    struct sock_filter step = {.code = code, .jt = if_true, .jf = if_false, .k = k};
    buf_add(program, &step, sizeof(step));
}

void filter_fall_through(struct buf *program, bool (*matches)(uint32_t action))
{
    struct sock_filter *steps = (void *)program->data;
    size_t length = filter_length(program);
    for (size_t i = 0; i < length; i++)
        if (steps[i].code == (BPF_RET | BPF_K) && matches(steps[i].k))
            steps[i] = (struct sock_filter){.code = BPF_JMP | BPF_JA, .k = length - i - 1};
}

/* Where a jump from `from` may as well land as on `to`: the last return like it that is in reach.
 */
static size_t shared_target(const struct sock_filter *steps, size_t length, size_t from, size_t to)
{
    size_t reach = from + 1 + UINT8_MAX < length ? from + 1 + UINT8_MAX : length - 1;
    for (size_t i = reach; steps[to].code == (BPF_RET | BPF_K) && i > to; i--)
        if (steps[i].code == steps[to].code && steps[i].k == steps[to].k)
            return i;
    return to;
}

void filter_share_returns(struct buf *program)
{
    struct sock_filter *steps = (void *)program->data;
    size_t length = filter_length(program);
    /* Jumps go only forwards, so one pass finds what is still reached, and where it will be. */
    AUTO_FREE bool *reached = xcalloc(length, sizeof(*reached));
    AUTO_FREE size_t *place = xcalloc(length, sizeof(*place));
    size_t kept = 0;
    reached[0] = true;
    for (size_t i = 0; i < length; i++) {
        struct sock_filter *step = &steps[i];
        if (!reached[i])
            continue;
        place[i] = kept++;
        if (step->code == (BPF_JMP | BPF_JA)) {
            reached[i + 1 + step->k] = true;
        } else if (BPF_CLASS(step->code) == BPF_JMP) {
            step->jt = shared_target(steps, length, i, i + 1 + step->jt) - i - 1;
            step->jf = shared_target(steps, length, i, i + 1 + step->jf) - i - 1;
            reached[i + 1 + step->jt] = reached[i + 1 + step->jf] = true;
        } else if (BPF_CLASS(step->code) != BPF_RET) {
            reached[i + 1] = true;
        }
    }
    for (size_t i = 0; i < length; i++) {
        struct sock_filter step = steps[i];
        if (!reached[i])
            continue;
        if (step.code == (BPF_JMP | BPF_JA)) {
            step.k = place[i + 1 + step.k] - place[i] - 1;
        } else if (BPF_CLASS(step.code) == BPF_JMP) {
            step.jt = place[i + 1 + step.jt] - place[i] - 1;
            step.jf = place[i + 1 + step.jf] - place[i] - 1;
        }
        steps[place[i]] = step;
    }
    buf_truncate(program, kept * sizeof(*steps));
}

uint32_t filter_run(const struct buf *program, const struct seccomp_data *call)
{
    const struct sock_filter *steps = (const void *)program->data;
    uint32_t value = 0;
    for (uint64_t at = 0; at < filter_length(program); at++) {
        struct sock_filter step = steps[at];
        switch (step.code) {
        case BPF_LD | BPF_W | BPF_ABS:
            if (step.k > sizeof(*call) - sizeof(value))
                return SECCOMP_RET_KILL_PROCESS;
            memcpy(&value, (const char *)call + step.k, sizeof(value));
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            value &= step.k;
            break;
        case BPF_JMP | BPF_JA:
            at += step.k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            at += value == step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += value > step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += value >= step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JSET | BPF_K:
            at += value & step.k ? step.jt : step.jf;
            break;
        case BPF_RET | BPF_K:
            return step.k;
        default:
            return SECCOMP_RET_KILL_PROCESS;
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}

int filter_errno(uint32_t action)
{
    return (action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO ? action & SECCOMP_RET_DATA : 0;
}

int filter_refusal(const struct filter *filter, const struct seccomp_data *call)
{
    return filter_errno(filter_run(&filter->program, call));
}
