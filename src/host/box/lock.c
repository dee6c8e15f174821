/* Locks on bytes of the box's lock file. They belong to the open file, not to the process, so a
 * jail's init keeps the owner's for as long as it has the descriptor. */
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "host/box/internal.h"
#include "host/box/live.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum { OWNER_BYTE, JOURNAL_BYTE, WAITING_BYTE, ARRIVALS_BYTE };

enum {
    /* Long enough for another command's rollback, or for an idle MCP server to make way. */
    BRIEF_WAIT_MS = 1000,
    TEARDOWN_WAIT_MS = 10000,
};

static int set_lock(int fd, int command, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return (int)TEMP_FAILURE_RETRY(fcntl(fd, command, &lock));
}

static bool is_locked(int fd, off_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

bool box_lock_is_owned(int lock_fd)
{
    return is_locked(lock_fd, OWNER_BYTE);
}

bool box_is_wanted(const struct box *box)
{
    return is_locked(box->lock_fd, WAITING_BYTE);
}

bool box_is_busy(const struct box *box)
{
    return box_lock_is_owned(box->lock_fd);
}

static int refuse_busy(const struct box *box, const struct box_run *run, struct error *err)
{
    if (run->pid)
        error_code(err, EBUSY, "box '%s' is busy: process %d is running %s", box->name,
                   (int)run->pid, run->label ? run->label : "a command");
    else
        error_code(err, EBUSY, "box '%s' is busy: another cordon is using it", box->name);
    return error_hint(
        err, "wait for it, or end it with 'cordon stop'; or use another box with -b NAME,\n"
             "a copy made by 'cordon fork NAME', or a throwaway with 'cordon run --rm'");
}

static int wait_for_owner_lock(struct box *box, struct error *err)
{
    for (int64_t start = clock_ms();; poll(NULL, 0, 2)) {
        if (set_lock(box->lock_fd, F_OFD_SETLK, F_WRLCK, OWNER_BYTE) == 0) {
            box->is_owned = true;
            return 0;
        }
        if (errno != EAGAIN && errno != EACCES)
            return error_sys(err, "cannot lock %s/lock", box->folder);
        AUTO_BOX_RUN run = {0};
        bool was_killed =
            box_run_read(box, &run, NULL) == 1 && kill(run.pid, 0) < 0 && errno == ESRCH;
        if (clock_ms() - start > (was_killed ? TEARDOWN_WAIT_MS : BRIEF_WAIT_MS))
            return refuse_busy(box, &run, err);
    }
}

int box_lock_owner(struct box *box, struct error *err)
{
    set_lock(box->lock_fd, F_OFD_SETLK, F_RDLCK, WAITING_BYTE);
    int result = wait_for_owner_lock(box, err);
    set_lock(box->lock_fd, F_OFD_SETLK, F_UNLCK, WAITING_BYTE);
    return result;
}

void box_unlock_owner(struct box *box)
{
    set_lock(box->lock_fd, F_OFD_SETLK, F_UNLCK, OWNER_BYTE);
    box->is_owned = false;
}

int box_lock_journal(struct box *box, struct box_lock *lock, struct error *err)
{
    AUTO_FD hold = box_store_hold(&box->store, false, err);
    if (hold < 0)
        return -1;
    if (set_lock(box->lock_fd, F_OFD_SETLKW, F_WRLCK, JOURNAL_BYTE) < 0)
        return error_sys(err, "cannot lock %s/lock", box->folder);
    *lock = (struct box_lock){box, fd_take(&hold)};
    struct box_state state;
    if (box_journal_last(box->fd, &state, err) < 0)
        return error_wrap(err, "box '%s'", box->name);
    box_state_free(&box->state);
    box->state = state;
    return 0;
}

bool box_hold_arrivals(struct box *box, bool waits)
{
    return set_lock(box->lock_fd, waits ? F_OFD_SETLKW : F_OFD_SETLK, F_WRLCK, ARRIVALS_BYTE) == 0;
}

void box_release_arrivals(struct box *box)
{
    set_lock(box->lock_fd, F_OFD_SETLK, F_UNLCK, ARRIVALS_BYTE);
}

int box_lock_alone(struct box *box, struct box_lock *lock, struct error *err)
{
    return box_own(box, err) < 0 ? -1 : box_lock_journal(box, lock, err);
}

void box_unlock_journal(struct box_lock *lock)
{
    if (!lock->box)
        return;
    set_lock(lock->box->lock_fd, F_OFD_SETLK, F_UNLCK, JOURNAL_BYTE);
    fd_close(&lock->store_hold);
    lock->box = NULL;
}
