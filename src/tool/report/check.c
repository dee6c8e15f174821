#include "tool/report/check.h"

#include "common/base/clock.h"
#include "common/base/data.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "tool/report/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define RULES SANDBOX_RUNNERS "/reports.json"

enum { CHUNK = 64 << 10, MAX_INPUT = 16 << 20 };

struct check {
    const char *folder;
    cJSON *rules;
    struct report_sink sink;
    int64_t began_ns; /* by the file system's clock */
    struct report_lines **readers;
    size_t reader_count;
};

static void end_readers(struct check *check)
{
    while (check->reader_count)
        report_lines_end(check->readers[--check->reader_count]);
    free(TAKE(check->readers));
}

static void free_check(struct check *check)
{
    end_readers(check);
    json_free(&check->rules);
    if (check->sink.out)
        fclose(check->sink.out);
}

/* Results are compared between jails, so they name files as the host does. */
static void localize_selection(const char *root, struct buf *selection)
{
    AUTO_STRV lines = {0};
    strv_split(&lines, buf_str(selection), selection->len, '\n');
    buf_truncate(selection, 0);
    for (size_t i = 0; i < lines.len; i++) {
        const char *line = lines.items[i], *value = strstr(line, " /");
        int start = value ? (int)(value + 1 - line) : 0;
        AUTO_FREE char *rest = tool_workspace_path(root, line + start);
        buf_printf(selection, "%.*s%s\n", start, line, rest);
    }
}

static int prepare(struct check *check, const char *root, struct error *err)
{
    AUTO_BUF wanted = {0};
    AUTO_FREE char *selection = path_join(check->folder, "selection");
    AUTO_FREE char *results = path_join(check->folder, "results");
    struct stat st;
    AUTO_FREE char *rules = tool_path(RULES);
    if (json_read_file(AT_FDCWD, rules, MAX_INPUT, &check->rules, err) < 0 ||
        fs_remove_tree(AT_FDCWD, check->folder, err) < 0 ||
        fs_make_folders(AT_FDCWD, check->folder, 0700, err) < 0)
        return -1;
    if (fd_read_all(STDIN_FILENO, &wanted, MAX_INPUT) < 0)
        return error_sys(err, "cannot read which tests to run");
    localize_selection(root, &wanted);
    if (fs_replace_file(AT_FDCWD, selection, wanted.data, wanted.len, 0600, false, err) < 0)
        return -1;
    if (!(check->sink.out = fopen(results, "we")) || stat(results, &st) < 0)
        return error_sys(err, "cannot write %s", results);
    check->began_ns = clock_ns_of(st.st_ctim);
    const cJSON *rule;
    cJSON_ArrayForEach(rule, json_get(check->rules, "output")) {
        struct report_lines *reader;
        if (report_lines_new(&check->sink, rule, NULL, &reader, err) < 0)
            return error_wrap(err, RULES);
        *PUSH(check->readers, check->reader_count) = reader;
    }
    return 0;
}

static void __attribute__((noreturn))
be_command(const char *folder, const char *command, int output, const sigset_t *mask)
{
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    /* Its real path, since the hooks' options cannot hold the spaces that a home's may have. */
    char *start = fs_resolve(tool_path(SANDBOX_RUNNERS "/start.sh"));
    if (dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0 && sigprocmask(SIG_SETMASK, mask, NULL) == 0)
        execlp("sh", "sh", start, folder, command, (char *)NULL);
    perror("cannot start sh");
    _exit(EXIT_NOT_FOUND);
}

static ssize_t pass_on(struct check *check, int output, size_t max)
{
    AUTO_BUF piece = {0};
    ssize_t got = fd_read_some(output, &piece, max);
    fd_write_all(STDOUT_FILENO, piece.data, piece.len);
    for (size_t i = 0; i < check->reader_count && got > 0; i++)
        report_lines_add(check->readers[i], piece.data, piece.len);
    return got;
}

/* It does not wait for the end of the output, which a server that a test left running holds open.
 */
static int run_command(struct check *check, const char *command, int *status, struct error *err)
{
    sigset_t children, before;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, &before);
    AUTO_FD signals = signalfd(-1, &children, SFD_CLOEXEC);
    int ends[2];
    if (signals < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    AUTO_FD output = ends[0];
    pid_t child = fork();
    if (child == 0)
        be_command(check->folder, command, ends[1], &before);
    close(ends[1]);
    if (child < 0)
        return error_sys(err, "cannot start the check");
    while (waitpid(child, status, WNOHANG) == 0) {
        struct pollfd watched[] = {{output, POLLIN}, {signals, POLLIN}};
        struct signalfd_siginfo info;
        if (poll(watched, ARRAY_LEN(watched), -1) < 0 && errno != EINTR)
            return error_sys(err, "cannot wait for the check");
        if (watched[0].revents && pass_on(check, output, CHUNK) <= 0)
            fd_close(&output);
        if (watched[1].revents && read(signals, &info, sizeof(info)) < 0)
            return error_sys(err, "cannot wait for the check");
    }
    int left = 0;
    if (ioctl(output, FIONREAD, &left) == 0 && left > 0)
        pass_on(check, output, left);
    return 0;
}

static int read_text(struct check *check, const cJSON *rule, const char *path, FILE *file,
                     struct error *err)
{
    const char *name = path_below(path, check->sink.cwd) ?: path;
    AUTO_FREE char *stem = xstrndup(name, (strrchr(name, '.') ?: name) - name);
    AUTO_FREE char *chunk = xmalloc(CHUNK);
    struct report_lines *reader;
    if (report_lines_new(&check->sink, rule, stem, &reader, err) < 0)
        return -1;
    for (size_t got; (got = fread(chunk, 1, CHUNK, file));)
        report_lines_add(reader, chunk, got);
    report_lines_end(reader);
    return 0;
}

static void read_report(struct check *check, const cJSON *rule, const char *path)
{
    struct stat st;
    if (lstat(path, &st) < 0 || !S_ISREG(st.st_mode) || !st.st_size ||
        clock_ns_of(st.st_ctim) < check->began_ns)
        return;
    AUTO_ERROR err = {0};
    const char *format = json_get_string(rule, "format") ?: "";
    FILE *file = fopen(path, "re");
    if (!file)
        error_sys(&err, "cannot read it");
    else if (st.st_size > REPORT_MAX_BYTES)
        error_set(&err, "it is larger than %d MiB", REPORT_MAX_BYTES >> 20);
    else if (streq(format, "junit"))
        report_read_junit(&check->sink, rule, file, &err);
    else if (streq(format, "hook"))
        report_read_hook(&check->sink, rule, file, &err);
    else
        read_text(check, rule, path, file, &err);
    if (err.message)
        report_damaged(&check->sink, rule, err.message);
    if (file)
        fclose(file);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

/* Reads the files below `top` that a rule of this kind names. */
static void read_reports(struct check *check, const char *kind, const char *top)
{
    AUTO_FREE char *start = xstrdup(top);
    FTS *walk = fts_open((char *[]){start, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, by_name);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        const char *path = path_below(entry->fts_path, top) ?: "";
        const cJSON *rule;
        if (entry->fts_info == FTS_D && data_matches(json_get(check->rules, "passed_over"), path))
            fts_set(walk, entry, FTS_SKIP);
        cJSON_ArrayForEach(rule, json_get(check->rules, kind))
            if (data_matches(json_get(rule, "files"), path))
                read_report(check, rule, entry->fts_path);
    }
    if (walk)
        fts_close(walk);
}

int report_run_check(const char *reports, const char *root, const char *command, struct error *err)
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    AUTO_FREE char *folder = tool_path(reports);
    CLEANUP(free_check) struct check check = {folder, .sink.cwd = cwd ?: root};
    int status = 0;
    if (prepare(&check, root, err) < 0 || run_command(&check, command, &status, err) < 0)
        return -1;
    end_readers(&check);
    read_reports(&check, "asked_for", folder);
    read_reports(&check, "left_behind", root);
    fputs(TEST_RESULTS_END "\n", check.sink.out);
    if (fflush(check.sink.out) != 0)
        return error_sys(err, "cannot write the results of the tests");
    if (WIFSIGNALED(status))
        return 128 + WTERMSIG(status);
    return WEXITSTATUS(status) ?: check.sink.hidden_failure;
}
