/* What cordon-net can no longer do once it has confined itself. Each attempt is also made without
 * the confinement, where it must succeed. */
#include "common/base/fs.h"
#include "common/base/process.h"
#include "proxy/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

enum way { FREE, CONFINED, WITHOUT_LANDLOCK };

static const struct sockaddr_un bus = {AF_UNIX, "bus"};
static int open_log;

static int run_program(void)
{
    return execl("/bin/sh", "sh", "-c", "", NULL);
}

static int write_file(void)
{
    return open("file", O_WRONLY);
}

static int make_file(void)
{
    return open("new", O_RDONLY | O_CREAT, 0600);
}

static int empty_file(void)
{
    return open("file", O_RDONLY | O_TRUNC) < 0 ? truncate("file", 0) : 0;
}

static int rename_file(void)
{
    return rename("file", "new");
}

static int remove_file(void)
{
    return unlink("file");
}

static int change_mode(void)
{
    return chmod("file", 0700);
}

static int reach_unix_socket(void)
{
    int ends[2] = {socket(AF_UNIX, SOCK_DGRAM, 0)};
    if (ends[0] < 0 && socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) < 0)
        return -1;
    return connect(ends[0], (const void *)&bus, sizeof(bus));
}

static int signal_others(void)
{
    return kill(0, 0);
}

static int read_file(void)
{
    return open("file", O_RDONLY);
}

static int do_its_work(void)
{
    bool done = write(open_log, "x", 1) == 1 && open("/etc/passwd", O_RDONLY) >= 0;
    return done ? socket(AF_INET, SOCK_STREAM, 0) : -1;
}

static int hide_landlock(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_landlock_create_ruleset, 0);
    return seccomp_load(filter);
}

static int prepare(const char *folder, enum way way)
{
    struct strv readable = {0};
    net_confine_add_system(&readable);
    if (chdir(folder) < 0 || (open_log = creat("file", 0600)) < 0 ||
        bind(socket(AF_UNIX, SOCK_DGRAM, 0), (const void *)&bus, sizeof(bus)) < 0 ||
        (way == WITHOUT_LANDLOCK && hide_landlock() < 0))
        return -1;
    return way == FREE ? 0 : net_confine(&readable, NULL);
}

static bool succeeds(int (*attempt)(void), enum way way)
{
    char folder[] = "/tmp/cordon-confine-XXXXXX";
    assert_non_null(mkdtemp(folder));
    pid_t pid = fork();
    if (pid == 0)
        _exit(prepare(folder, way) < 0 ? 2 : attempt() < 0);
    int status = process_wait(pid);
    fs_remove_tree(AT_FDCWD, folder, NULL);
    assert_in_range(status, 0, 1);
    return status == 0;
}

static void it_starts_no_program_and_changes_no_file(void **state)
{
    (void)state;
    int (*const attempts[])(void) = {run_program, write_file,        make_file,
                                     empty_file,  rename_file,       remove_file,
                                     change_mode, reach_unix_socket, signal_others};
    for (size_t i = 0; i < ARRAY_LEN(attempts); i++) {
        assert_true(succeeds(attempts[i], FREE));
        assert_false(succeeds(attempts[i], CONFINED));
        assert_false(succeeds(attempts[i], WITHOUT_LANDLOCK));
    }
    assert_true(succeeds(do_its_work, CONFINED));
}

static void with_landlock_it_reads_none_of_the_users_files(void **state)
{
    (void)state;
    bool has_landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, 1) > 0;
    assert_true(succeeds(read_file, WITHOUT_LANDLOCK));
    assert_int_equal(succeeds(read_file, CONFINED), !has_landlock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_starts_no_program_and_changes_no_file),
        cmocka_unit_test(with_landlock_it_reads_none_of_the_users_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
