/* One system call that a command's filter has handed to init, and the code that answers each kind.
 *
 * Another thread of the command can rewrite the call's memory and descriptors at any moment. So
 * whatever is allowed because of them, init does itself, on its own copy. A call goes on in the
 * kernel only if its registers allow it, or if Landlock is what judges it. */
#pragma once

#include "init/landlock/broker.h"

#include <errno.h>
#include <linux/seccomp.h>

struct call {
    struct broker *broker;
    int listener;
    struct seccomp_notif notice;
    int process; /* the caller's folder in /proc; -1 until it is needed */
    int memory;  /* likewise */
};

/* A handler returns the call's result, a negative errno, or one of these. */
enum { CALL_GOES_ON = -5000, CALL_ANSWERED };

typedef long call_handler(struct call *call);

static inline uint64_t call_arg(const struct call *call, int index)
{
    return call->notice.data.args[index];
}

/* The kernel drops the high half of an int. */
static inline int call_int(const struct call *call, int index)
{
    return (int)call_arg(call, index);
}

/* The result of a system call that init has made. */
static inline long call_result(long result)
{
    return result < 0 ? -errno : result;
}

void call_answer(const struct call *call, long result);
/* Answers with a copy of `fd`, which stays the caller's to close. */
long call_answer_fd(const struct call *call, int fd, bool close_on_exec);
/* Gives the caller a copy of `fd`, and returns its number there. */
long call_give_fd(const struct call *call, int fd, bool close_on_exec);
void call_close(struct call *call);

/* The rest return -1, or NULL, and set errno. */

int call_read(struct call *call, uint64_t address, void *out, size_t len);
int call_write(struct call *call, uint64_t address, const void *bytes, size_t len);
/* The caller frees it. */
char *call_read_text(struct call *call, uint64_t address);
/* Opens something in the caller's folder in /proc. */
int call_open_own(struct call *call, int flags, const char *format, ...) PRINTF(3, 4);
/* A number from the caller's status file, such as "Tgid", in the given base. */
long call_status(struct call *call, const char *key, int base);
/* As an O_PATH open by the caller, from its descriptor `dir`. "" is that descriptor itself. */
int call_resolve(struct call *call, int dir, const char *path, bool follow);
/* The same, but fails with EPERM unless the jail may write to the file. */
int call_resolve_own(struct call *call, int dir, const char *path, bool follow);

/* metadata.c */
call_handler call_change_metadata;

/* processes.c */
call_handler call_kill, call_signal_thread, call_tkill, call_sigqueue, call_prlimit, call_on_first,
    call_on_second, call_set_owner;

/* segments.c */
call_handler call_segment;

/* sockets.c */
call_handler call_socket, call_socketpair, call_bind, call_listen, call_connect, call_getsockname;

/* devices.c */
call_handler call_open_device, call_open_peer, call_link_shared, call_unlink_shared;
