#include "common/wire/json.h"

#include "common/wire/channel.h"

#include <errno.h>

enum { MAX_MESSAGE = 16 << 20 };

static int fail(struct error *err)
{
    return errno == EPIPE ? error_set(err, "it has ended") : error_sys(err, "it does not answer");
}

int channel_send_json(int channel, const cJSON *value, struct error *err)
{
    AUTO_BUF text = {0};
    json_print(&text, value);
    return channel_send(channel, CHANNEL_JSON, &text, NULL, 0, 0) < 0 ? fail(err) : 0;
}

int channel_receive_json(int channel, int64_t deadline, cJSON **out, struct error *err)
{
    AUTO_MESSAGE message = {0};
    if (channel_receive(channel, MAX_MESSAGE, deadline, &message) < 0)
        return fail(err);
    return json_parse(buf_str(&message.body), message.body.len, 0, out, err);
}
