#include "common/netrules/protocol.h"

#include "common/base/clock.h"
#include "common/base/fd.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LINE_MAX_LEN = 16 << 20, READ_SIZE = 16 * 1024 };

int network_receive(int fd, int64_t deadline, cJSON **out, struct error *err)
{
    AUTO_BUF line = {0};
    while (!line.len || line.data[line.len - 1] != '\n') {
        struct pollfd wait = {.fd = fd, .events = POLLIN};
        if (TEMP_FAILURE_RETRY(poll(&wait, 1, clock_left(deadline))) == 0)
            return error_code(err, ETIMEDOUT, "it does not answer");
        if (fd_read_some(fd, &line, READ_SIZE) <= 0)
            return error_code(err, ENODATA, "it has ended");
        if (line.len > LINE_MAX_LEN)
            return error_set(err, "its message is too long");
    }
    return json_parse(line.data, line.len, 0, out, err);
}

int network_send(int fd, const cJSON *message, struct error *err)
{
    AUTO_BUF line = {0};
    json_print(&line, message);
    buf_add_char(&line, '\n');
    for (size_t at = 0; at < line.len;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(fd, line.data + at, line.len - at, MSG_NOSIGNAL));
        if (sent < 0)
            return error_code(err, ENODATA, "it has ended");
        at += (size_t)sent;
    }
    return 0;
}

void network_add_refusal(cJSON *refusals, const cJSON *refusal)
{
    int count = 0;
    const cJSON *known = NULL;
    cJSON_ArrayForEach(known, refusals)
        if (++count == NETWORK_REFUSALS_MAX || cJSON_Compare(known, refusal, true))
            return;
    json_add(refusals, NULL, cJSON_Duplicate(refusal, true));
}
