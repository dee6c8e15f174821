/* Classic BPF: writing it, and running the part of it that cordon and libseccomp write. */
#pragma once

#include "common/base/buf.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>

/* Plain bytes, so that it can cross a fork or a channel. */
struct filter {
    struct buf program; /* an array of struct sock_filter */
};

#define AUTO_FILTER CLEANUP(filter_free) struct filter

void filter_free(struct filter *filter);

size_t filter_length(const struct buf *program);
void filter_emit(struct buf *program, uint16_t code, uint32_t k, uint8_t if_true, uint8_t if_false);
/* Turns each return for which `matches` holds into a jump to the program's end. */
void filter_fall_through(struct buf *program, bool (*matches)(uint32_t action));
/* What the kernel would return for the call. */
uint32_t filter_run(const struct buf *program, const struct seccomp_data *call);

/* The errno that an action returns. 0 feigns success, which is no refusal. */
int filter_errno(uint32_t action);
/* For the listener: the errno with which this call must fail, or 0 if it may go on. */
int filter_refusal(const struct filter *filter, const struct seccomp_data *call);
