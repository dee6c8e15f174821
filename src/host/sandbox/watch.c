/* Outside the workspace it polls, since the scan's cache makes a look cheap. So it does in the
 * workspace of a jail that takes no saves, which keeps many such jails from using up the user's
 * inotify watches. */
#include "host/sandbox/watch.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/interrupt.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/wire/cover.h"
#include "host/box/changed.h"
#include "host/sandbox/git_live.h"
#include "host/sandbox/share.h"
#include "host/saves/saves.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PAUSE_MS = 250, PAUSE_MAX_MS = 600, LOG_READ_MAX = 1 << 20, CATCH_UP_MS = 30000 };

/* Strings from one process to the other. Unlike a pipe, it never makes the writer wait. */
struct log {
    int fd;
    off_t read;
};

struct host_watch {
    struct host_watch_config config;
    pid_t pid;
    struct log covered;
    struct log stacks;   /* "VOLUME PATH" for each layer; "-" starts the list anew */
    struct log missed;   /* see host_watch_merge_missed() */
    struct strv layers;  /* the child's copy of that list */
    int requests;        /* or -1 */
    struct saves *saves; /* the child's; NULL for the moment that most commands take */
};

static void take_log(struct log *log, struct strv *out)
{
    AUTO_FREE char *bytes = NULL;
    struct stat st;
    while (fstat(log->fd, &st) == 0 && st.st_size > log->read) {
        bytes = bytes ? bytes : xmalloc(LOG_READ_MAX);
        ssize_t len = pread(log->fd, bytes, LOG_READ_MAX, log->read);
        const char *last = len > 0 ? memrchr(bytes, '\0', (size_t)len) : NULL;
        if (!last)
            return;
        strv_split(out, bytes, (size_t)(last - bytes), '\0');
        log->read += last + 1 - bytes;
    }
}

static void read_layers(struct host_watch *watch)
{
    AUTO_STRV news = {0};
    take_log(&watch->stacks, &news);
    for (size_t i = 0; i < news.len; i++) {
        if (*news.items[i] == '-')
            strv_free(&watch->layers);
        else
            strv_add(&watch->layers, news.items[i]);
    }
}

static bool is_in_box(struct host_watch *watch, const char *path)
{
    const struct jail_mount *mount = jail_plan_mount_at(watch->config.plan, path);
    read_layers(watch);
    for (size_t i = 0; mount && mount->kind == JAIL_MOUNT_VOLUME && i < watch->layers.len; i++) {
        char *layer = NULL;
        if (strtoul(watch->layers.items[i], &layer, 10) != mount->volume)
            continue;
        AUTO_FREE char *folder = path_join(watch->config.store, layer + 1);
        AUTO_FD top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct stat st;
        if (fs_stat_beneath(top, path_below(path, mount->target), &st) == 0)
            return !S_ISDIR(st.st_mode);
    }
    return false;
}

static void cover(void *context, const char *path, const struct buf *content, mode_t mode)
{
    struct host_watch *watch = context;
    AUTO_FREE char *copy = xstrdup(path);
    const struct jail_cover message = {copy, content ? mode | S_IRUSR : 0,
                                       content ? *content : (struct buf){0},
                                       is_in_box(watch, path)};
    if (fd_write_all(watch->covered.fd, path, strlen(path) + 1) < 0 ||
        cover_send(watch->config.covers, &message) < 0)
        _exit(EXIT_FAILURE);
}

static void hide_secrets(struct host_watch *watch, bool in_workspace)
{
    const struct plan_listener listener = {cover, watch};
    struct error err = {0};
    if (jail_plan_update(watch->config.builder, &listener, in_workspace, &err) == 0)
        return;
    struct jail_cover end = {0};
    buf_add_str(&end.content, err.message);
    cover_send(watch->config.covers, &end);
    _exit(EXIT_SUCCESS);
}

static void hide_all_secrets(void *context)
{
    hide_secrets(context, true);
}

/* Init answers in order, so every cover that was sent before is in place. */
static int open_volume(void *context, const char *target, bool renew)
{
    int covers = ((const struct host_watch *)context)->config.covers;
    AUTO_BUF body = {0};
    AUTO_MESSAGE answer = {0};
    channel_put_string(&body, target);
    channel_put_number(&body, renew);
    if (channel_send(covers, CHANNEL_VOLUME, &body, NULL, 0, 0) < 0 ||
        channel_receive(covers, CHANNEL_MAX_TO_HOST, 0, &answer) < 0)
        return -1;
    return answer.fd_count ? channel_take_fd(&answer, 0) : -1;
}

static bool follow_git(void *context, struct saves_step *step)
{
    const struct host_watch *watch = context;
    return git_live_follow(&(struct git_live){step, watch->config.policy, open_volume, context});
}

static void start_saves(struct host_watch *watch)
{
    const struct host_watch_config *config = &watch->config;
    if (config->box && !watch->saves)
        watch->saves = saves_start(
            &(struct saves_config){box_workspace(config->box),
                                   box_name(config->box),
                                   box_state_path(config->box),
                                   config->policy,
                                   config->plan,
                                   hide_all_secrets,
                                   open_volume,
                                   follow_git,
                                   watch,
                                   {config->plan, NULL, box_workspace(config->box)->common_dir,
                                    jail_plan_is_tracked, config->builder}});
}

static void serve(struct host_watch *watch)
{
    AUTO_MESSAGE request = {0};
    AUTO_BUF news = {0};
    if (channel_receive(watch->requests, 0, clock_deadline(1), &request) < 0)
        return;
    if (request.type != CHANNEL_MOUNT)
        start_saves(watch);
    AUTO_STRV missed = {0};
    if (watch->saves)
        take_log(&watch->missed, &missed);
    FOR_EACH(path, missed.items, missed.len)
        saves_add(watch->saves, *path);
    if (watch->saves && request.type == CHANNEL_MOUNT)
        saves_note_mount(watch->saves);
    else if (watch->saves)
        saves_catch_up(watch->saves, request.type == CHANNEL_PULL, &news);
    if (request.fd_count)
        fd_write_all(request.fds[0], news.data, news.len < PIPE_BUF ? news.len : PIPE_BUF);
}

/* Returns when the next look is due. */
static int64_t look_around(struct host_watch *watch)
{
    start_saves(watch);
    int64_t start = clock_ms();
    bool polls_workspace = !saves_hears_all(watch->saves);
    hide_secrets(watch, polls_workspace);
    network_renew_logins(watch->config.network, watch->config.plan);
    /* A huge tree is looked at less often. */
    int64_t pause = polls_workspace ? PAUSE_MS + 4 * (clock_ms() - start) : PAUSE_MAX_MS;
    return clock_deadline(pause < PAUSE_MAX_MS ? pause : PAUSE_MAX_MS);
}

__attribute__((noreturn)) static void run(struct host_watch *watch)
{
    enum { COVERS, REQUESTS, SAVES };
    const struct host_watch_config *config = &watch->config;
    int kept[6] = {config->covers, watch->covered.fd, watch->stacks.fd, watch->missed.fd},
        optional[] = {watch->requests, network_control(config->network)};
    size_t kept_count = 4;
    FOR_EACH(fd, optional, ARRAY_LEN(optional))
        if (*fd >= 0)
            kept[kept_count++] = *fd;
    signal(SIGPIPE, SIG_IGN);
    /* A lease that somebody waits for sends it. */
    signal(SIGIO, SIG_IGN);
    fd_close_from(0, kept, kept_count);
    fd_fill_standard();
    interrupt_forget();
    for (int64_t look_ms = clock_deadline(PAUSE_MS);;) {
        struct pollfd polled[SAVES + SAVES_FDS] = {{config->covers, POLLIN},
                                                   {watch->requests, POLLIN}};
        int timeout = clock_left(look_ms), sooner = watch->saves ? saves_timeout(watch->saves) : -1;
        if (watch->saves)
            saves_fds(watch->saves, polled + SAVES);
        poll(polled, watch->saves ? ARRAY_LEN(polled) : SAVES,
             sooner >= 0 && sooner < timeout ? sooner : timeout);
        /* Init writes nothing unasked, so the socket stirs only when the jail has ended. */
        if (polled[COVERS].revents)
            _exit(EXIT_SUCCESS);
        if (polled[REQUESTS].revents)
            serve(watch);
        else if (watch->saves)
            saves_tend(watch->saves);
        if (clock_left(look_ms) == 0)
            look_ms = look_around(watch);
    }
}

int host_watch_start(const struct host_watch_config *config, struct host_watch **out,
                     struct error *err)
{
    CLEANUP(host_watch_stop) struct host_watch *watch = xmalloc(sizeof(*watch));
    *watch = (struct host_watch){*config, .covered = {memfd_create("covered", MFD_CLOEXEC)},
                                 .stacks = {memfd_create("stacks", MFD_CLOEXEC)},
                                 .missed = {memfd_create("missed", MFD_CLOEXEC)}};
    AUTO_FD requests =
        config->box ? share_open_socket(config->box, CHANNEL_WATCH_NAME, SOCK_DGRAM, true) : -1;
    watch->requests = requests;
    if (watch->covered.fd < 0 || watch->stacks.fd < 0 || watch->missed.fd < 0 ||
        (watch->pid = process_fork_apart()) < 0)
        return error_sys(err, "cannot watch the host for new credentials");
    if (!watch->pid)
        run(watch);
    *out = TAKE(watch);
    return 0;
}

void host_watch_note_mount(const struct box *box)
{
    AUTO_FD socket = share_open_socket(box, CHANNEL_WATCH_NAME, SOCK_DGRAM, false);
    if (socket >= 0)
        channel_send(socket, CHANNEL_MOUNT, NULL, NULL, 0, clock_deadline(1));
}

void host_watch_catch_up(const struct box *box, enum git_sync_mode mode)
{
    AUTO_FD socket = share_open_socket(box, CHANNEL_WATCH_NAME, SOCK_DGRAM, false);
    int ends[2];
    if (socket < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return;
    AUTO_FD answer = ends[0];
    int64_t deadline = mode == GIT_SYNC_PULL ? 0 : clock_deadline(CATCH_UP_MS);
    channel_send(socket, mode == GIT_SYNC_PULL ? CHANNEL_PULL : CHANNEL_CATCH_UP, NULL, &ends[1], 1,
                 deadline);
    close(ends[1]);
    AUTO_BUF news = {0};
    AUTO_STRV lines = {0};
    if (poll(&(struct pollfd){answer, POLLIN}, 1, clock_left(deadline)) > 0)
        fd_read_some(answer, &news, PIPE_BUF);
    strv_split(&lines, buf_str(&news), news.len, '\n');
    FOR_EACH(line, lines.items, lines.len)
        remark("%s", *line);
}

void host_watch_set_stacks(struct host_watch *watch, const struct jail_stack *stacks, size_t count)
{
    if (!watch)
        return;
    AUTO_BUF text = {0};
    buf_add(&text, "-", 2);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j <= stacks[i].lowers.len; j++) {
            buf_printf(&text, "%zu %s", i, j ? stacks[i].lowers.items[j - 1] : stacks[i].upper);
            buf_add_char(&text, '\0');
        }
    fd_write_all(watch->stacks.fd, text.data, text.len);
}

void host_watch_merge_missed(struct host_watch *watch)
{
    struct box *box = watch ? watch->config.box : NULL;
    AUTO_STRV paths = {0};
    if (!box || box_changed_by_both(box, &paths, NULL) < 0 || !paths.len)
        return;
    /* The files of a box that stays behind must not get ahead of its HEAD. */
    AUTO_GIT_STATE state = git_state_read(box);
    FOR_EACH(repo, state.repos.items, state.repos.count)
        if (git_state_commit(&state, repo))
            return;
    FOR_EACH(path, paths.items, paths.len)
        fd_write_all(watch->missed.fd, *path, strlen(*path) + 1);
    host_watch_catch_up(box, GIT_SYNC_FOLLOW);
}

void host_watch_take_covered(struct host_watch *watch, struct strv *paths)
{
    if (watch)
        take_log(&watch->covered, paths);
}

void host_watch_let_go(struct host_watch *watch)
{
    watch->pid = 0;
}

void host_watch_stop(struct host_watch **watch)
{
    AUTO_FREE struct host_watch *ending = TAKE(*watch);
    if (!ending)
        return;
    if (ending->pid > 0 && kill(ending->pid, SIGKILL) == 0)
        process_wait(ending->pid);
    fd_close(&ending->covered.fd);
    fd_close(&ending->stacks.fd);
    fd_close(&ending->missed.fd);
}
