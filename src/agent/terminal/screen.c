#include "agent/terminal/screen.h"

#include "common/base/fs.h"
#include "common/base/json.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PASTE_ON "\033[?2004h"
#define PASTE_OFF "\033[?2004l"
/* A terminal that knows these shows a frame only once it is whole. */
#define FRAME_BEGIN "\033[?2026h"
#define FRAME_END "\033[?2026l"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
#define ERASE_RIGHT "\033[K"
#define ERASE_BELOW "\033[J"

enum { MAX_EDITED = 16 << 20 };

/* A terminal that has gone is noticed when it is read. */
static void put(const char *text)
{
    fd_write_all(STDOUT_FILENO, text, strlen(text));
}

void screen_measure(struct screen *screen)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    screen->columns = size.ws_col ?: 80;
    screen->height = size.ws_row ?: 24;
}

int screen_take(struct screen *screen, struct error *err)
{
    /* In the background this stops the process, so the modes that are read are not a shell's. */
    tcdrain(STDIN_FILENO);
    if (!screen->is_taken && tcgetattr(STDIN_FILENO, &screen->found) < 0)
        return error_sys(err, "cannot read the terminal's modes");
    struct termios raw = screen->found;
    raw.c_iflag &= ~(tcflag_t)(ICRNL | INLCR | IGNCR | IXON | ISTRIP);
    raw.c_lflag &= ~(tcflag_t)(ECHO | ICANON | IEXTEN | ISIG);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    guard_start(&screen->guard, STDIN_FILENO, &screen->found, &raw, PASTE_OFF);
    if (tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) < 0)
        return error_sys(err, "cannot set the terminal's modes");
    screen->is_taken = true;
    screen->colour = text_wants_colour(STDOUT_FILENO);
    screen_measure(screen);
    put(PASTE_ON);
    return 0;
}

/* A terminal that has been made narrower has folded the rows that no longer fit. */
static void go_to_top(const struct screen *screen, struct buf *out)
{
    int up = screen->cursor_column / screen->columns;
    for (size_t i = 0; i < screen->cursor_row; i++)
        up += 1 + (rows_measure(screen->live.items[i]) - 1) / screen->columns;
    if (up)
        buf_printf(out, "\033[%dA", up);
    buf_add_char(out, '\r');
}

static void forget_live(struct screen *screen)
{
    strv_free(&screen->live);
    screen->cursor_row = 0;
    screen->cursor_column = 0;
}

void screen_leave(struct screen *screen)
{
    if (!screen->is_taken)
        return;
    AUTO_BUF out = {0};
    go_to_top(screen, &out);
    buf_add_str(&out, ERASE_BELOW PASTE_OFF);
    put(out.data);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &screen->found);
    guard_stop(&screen->guard);
    screen->is_taken = false;
    forget_live(screen);
}

void screen_clear(struct screen *screen)
{
    put("\033[H\033[2J");
    forget_live(screen);
}

void screen_draw(struct screen *screen, struct rows *finished, struct rows *live, size_t row,
                 int column)
{
    AUTO_BUF out = {0};
    buf_add_str(&out, FRAME_BEGIN);
    go_to_top(screen, &out);
    /* A row that is only written over stays marked as folded, and would be joined to the next. */
    if (screen->live.len && screen->columns != screen->drawn_columns)
        buf_add_str(&out, ERASE_RIGHT ERASE_BELOW);
    screen->drawn_columns = screen->columns;
    /* Each row is written over, since a screen that is erased first can flicker. */
    FOR_EACH(line, finished->lines.items, finished->lines.len) {
        rows_print(&out, *line, screen->colour);
        buf_add_str(&out, ERASE_RIGHT "\r\n");
    }
    /* Where the terminal takes a character for wider than it is, the count of rows must hold. */
    buf_add_str(&out, WRAP_OFF);
    for (size_t i = 0; i < live->lines.len; i++) {
        rows_print(&out, live->lines.items[i], screen->colour);
        buf_add_str(&out, i + 1 < live->lines.len ? ERASE_RIGHT "\r\n" : ERASE_BELOW);
    }
    if (row + 1 < live->lines.len)
        buf_printf(&out, "\033[%zuA", live->lines.len - row - 1);
    buf_printf(&out, "\033[%dG" WRAP_ON FRAME_END, column + 1);
    put(out.data);
    rows_free(finished);
    strv_free(&screen->live);
    screen->live = live->lines;
    live->lines = (struct strv){0};
    screen->cursor_row = row;
    screen->cursor_column = column;
}

void screen_suspend(struct screen *screen)
{
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    screen_leave(screen);
    sigprocmask(SIG_UNBLOCK, &stop, &before);
    kill(0, SIGTSTP);
    sigprocmask(SIG_SETMASK, &before, NULL);
    screen_take(screen, NULL);
}

static int run_editor(const char *editor, const char *path)
{
    AUTO_FREE char *script = xasprintf("%s \"$1\"", editor);
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? -1 : process_wait(pid);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    execl("/bin/sh", "sh", "-c", script, "sh", path, NULL);
    _exit(EXIT_NOT_FOUND);
}

int screen_edit(struct screen *screen, struct buf *text, struct error *err)
{
    const char *editor = text_env("VISUAL") ?: text_env("EDITOR") ?: "vi";
    AUTO_FREE char *path = xasprintf("%s/cordon-XXXXXX.md", text_env("TMPDIR") ?: "/tmp");
    AUTO_FD fd = mkostemps(path, (int)strlen(".md"), O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "cannot make %s", path);
    int status = fd_write_all(fd, buf_str(text), text->len);
    screen_leave(screen);
    status = status ?: run_editor(editor, path);
    screen_take(screen, NULL);
    AUTO_BUF edited = {0};
    if (status)
        error_set(err, "the editor, %s, failed, so the message is as it was", editor);
    else
        status = fs_read_file(AT_FDCWD, path, MAX_EDITED, &edited, err);
    unlink(path);
    if (status)
        return -1;
    json_decode_file(&edited);
    buf_truncate(text, 0);
    text_add_utf8(text, buf_str(&edited), edited.len);
    while (text_ends_with(buf_str(text), "\n") || text_ends_with(buf_str(text), "\r"))
        buf_truncate(text, text->len - 1);
    return 0;
}
