#include "common/wire/cover.h"

int cover_send(int socket, const struct jail_cover *cover)
{
    AUTO_BUF body = {0};
    channel_put_string(&body, cover->path);
    channel_put_number(&body, cover->mode & 07777);
    channel_put_bytes(&body, cover->content.data, cover->content.len);
    channel_put_number(&body, cover->in_box);
    return channel_send(socket, CHANNEL_COVER, &body, NULL, 0, 0);
}

void cover_get(struct channel_message *message, struct jail_cover *out)
{
    out->path = channel_get_string(message);
    out->mode = channel_get_number(message, 07777);
    channel_get_bytes(message, &out->content);
    out->in_box = channel_get_number(message, 1);
    message->broken |= message->type != CHANNEL_COVER || (out->path && *out->path != '/');
}

void cover_free(struct jail_cover *cover)
{
    free(TAKE(cover->path));
    buf_free(&cover->content);
}
