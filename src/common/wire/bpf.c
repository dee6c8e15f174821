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
