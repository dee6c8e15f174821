/* It polls, since the scan's cache makes a look cheap, and inotify misses network file systems,
 * runs out of watches and takes milliseconds to close. */
#include "host/sandbox/watch.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/wire/cover.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAUSE_MS = 250, PAUSE_MAX_MS = 600, LOG_READ_MAX = 1 << 20 };

/* Strings from one process to the other. Unlike a pipe, it never makes the writer wait. */
struct log {
    int fd;
    off_t read;
};

struct host_watch {
    struct host_watch_config config;
    pid_t pid;
    struct log covered;
    struct log stacks;  /* "VOLUME PATH" for each layer; "-" starts the list anew */
    struct strv layers; /* the child's copy of that list */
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

__attribute__((noreturn)) static void run(struct host_watch *watch)
{
    const struct host_watch_config *config = &watch->config;
    int kept[] = {config->covers, watch->covered.fd, watch->stacks.fd,
                  network_control(config->network)};
    setsid();
    signal(SIGPIPE, SIG_IGN);
    fd_close_from(0, kept, ARRAY_LEN(kept) - !config->network);
    fd_fill_standard();
    const struct plan_listener listener = {cover, watch};
    struct error err = {0};
    /* Init writes nothing, so the socket stirs only when the jail has ended. */
    for (int64_t pause = PAUSE_MS;
         poll(&(struct pollfd){config->covers, POLLIN}, 1, (int)pause) <= 0;) {
        int64_t start = clock_ms();
        if (jail_plan_update(config->builder, &listener, &err) < 0) {
            struct jail_cover end = {0};
            buf_add_str(&end.content, err.message);
            cover_send(config->covers, &end);
            break;
        }
        network_renew_logins(config->network, config->plan);
        /* A huge tree is looked at less often. */
        pause = PAUSE_MS + 4 * (clock_ms() - start);
        pause = pause < PAUSE_MAX_MS ? pause : PAUSE_MAX_MS;
    }
    _exit(EXIT_SUCCESS);
}

int host_watch_start(const struct host_watch_config *config, struct host_watch **out,
                     struct error *err)
{
    CLEANUP(host_watch_stop) struct host_watch *watch = xmalloc(sizeof(*watch));
    *watch = (struct host_watch){*config, .covered = {memfd_create("covered", MFD_CLOEXEC)},
                                 .stacks = {memfd_create("stacks", MFD_CLOEXEC)}};
    if (watch->covered.fd < 0 || watch->stacks.fd < 0 || (watch->pid = fork()) < 0)
        return error_sys(err, "cannot watch the host for new credentials");
    if (!watch->pid)
        run(watch);
    *out = TAKE(watch);
    return 0;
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
}
