#include "common/wire/setup.h"

#include "common/base/clock.h"
#include "common/base/fd.h"

#include <setjmp.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

static int errno_after_receiving(const uint32_t *words, size_t len, bool hang_up)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    AUTO_FD reader = ends[0];
    AUTO_FD writer = ends[1];
    assert_int_equal(fd_write_all(writer, words, len), 0);
    if (hang_up)
        fd_close(&writer);
    AUTO_MESSAGE message = {0};
    return channel_receive(reader, CHANNEL_MAX_TO_HOST, clock_deadline(5), &message) < 0 ? errno
                                                                                         : 0;
}

static void bad_frames_are_refused(void **state)
{
    (void)state;
    assert_int_equal(errno_after_receiving((uint32_t[]){CHANNEL_DONE, 4, 0}, 12, true), 0);
    assert_int_equal(errno_after_receiving((uint32_t[]){CHANNEL_TYPE_COUNT, 0}, 8, true), EBADMSG);
    assert_int_equal(errno_after_receiving((uint32_t[]){0, CHANNEL_MAX_TO_HOST + 1}, 8, true),
                     EBADMSG);
    assert_int_equal(errno_after_receiving((uint32_t[]){CHANNEL_DONE, 8, 0}, 12, true), EPIPE);
    assert_int_equal(errno_after_receiving((uint32_t[]){CHANNEL_DONE, 8, 0}, 12, false), ETIMEDOUT);
    assert_int_equal(errno_after_receiving((uint32_t[]){CHANNEL_DONE}, 2, false), ETIMEDOUT);
}

static void a_field_out_of_bounds_breaks_the_message(void **state)
{
    (void)state;
    AUTO_MESSAGE number = {0};
    channel_put_number(&number.body, 2);
    assert_int_equal(channel_get_number(&number, 1), 0);
    assert_false(channel_is_whole(&number));

    AUTO_MESSAGE list = {0};
    AUTO_STRV items = {0};
    channel_put_number(&list.body, UINT64_MAX);
    channel_get_list(&list, &items);
    assert_int_equal(items.len, 0);
    assert_false(channel_is_whole(&list));

    AUTO_MESSAGE text = {0};
    channel_put_bytes(&text.body, "a\0b", 3);
    free(channel_get_string(&text));
    assert_false(channel_is_whole(&text));
}

static void a_command_is_whole_only_at_its_own_length(void **state)
{
    (void)state;
    CLEANUP(setup_free_command)
    struct setup_command sent = {
        .cwd = xstrdup("/w"),
        .flags = SETUP_JOB,
        .streams = {-1, -1, -1},
        .report = open("/dev/null", O_RDONLY),
    };
    strv_add_all(&sent.argv, (const char *[]){"echo", "", "\xff", NULL});
    AUTO_BUF body = {0};
    int fds[CHANNEL_MAX_FDS];
    assert_int_equal(setup_put_command(&body, &sent, fds), 1);
    size_t whole = body.len;
    buf_add_char(&body, 0);
    for (size_t len = 1; len <= body.len; len++) {
        AUTO_MESSAGE message = {.fds = {fcntl(fds[0], F_DUPFD, 0)}, .fd_count = 1};
        buf_add(&message.body, body.data, len);
        CLEANUP(setup_free_command) struct setup_command got = {0};
        setup_get_command(&message, &got);
        assert_int_equal(channel_is_whole(&message), len == whole);
        for (size_t i = 0; len == whole && i < sent.argv.len; i++)
            assert_string_equal(got.argv.items[i], sent.argv.items[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_frames_are_refused),
        cmocka_unit_test(a_field_out_of_bounds_breaks_the_message),
        cmocka_unit_test(a_command_is_whole_only_at_its_own_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
