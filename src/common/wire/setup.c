#include "common/wire/setup.h"

#include "common/base/fd.h"

#include <limits.h>

/* A descriptor travels as its place among the message's, from 1; 0 stands for none. */
static void put_fd(struct buf *body, int fd, int *fds, size_t *count)
{
    if (fd >= 0)
        fds[(*count)++] = fd;
    channel_put_number(body, fd >= 0 ? *count : 0);
}

static int get_fd(struct channel_message *message)
{
    size_t place = channel_get_number(message, CHANNEL_MAX_FDS);
    return place ? channel_take_fd(message, place - 1) : -1;
}

static void put_volume(struct buf *body, const struct jail_volume *volume)
{
    channel_put_string(body, volume->name);
    channel_put_string(body, volume->source);
    channel_put_number(body, volume->is_toolchain);
    channel_put_list(body, &volume->base);
    channel_put_number(body, volume->generated_count);
    for (size_t i = 0; i < volume->generated_count; i++) {
        const struct jail_generated *generated = &volume->generated[i];
        channel_put_number(body, generated->kind);
        channel_put_string(body, generated->path);
        channel_put_number(body, generated->mode & 07777);
        channel_put_bytes(body, generated->content.data, generated->content.len);
    }
}

static void get_volume(struct channel_message *message, struct jail_volume *volume)
{
    volume->name = channel_get_string(message);
    volume->source = channel_get_string(message);
    volume->is_toolchain = channel_get_number(message, 1);
    channel_get_list(message, &volume->base);
    for (size_t left = channel_get_count(message); left && !message->broken; left--) {
        struct jail_generated *generated = PUSH(volume->generated, volume->generated_count);
        generated->kind = channel_get_number(message, JAIL_GENERATED_LINK);
        generated->path = channel_get_string(message);
        generated->mode = channel_get_number(message, 07777);
        channel_get_bytes(message, &generated->content);
        message->broken |= !generated->path;
    }
}

static void put_mount(struct buf *body, const struct jail_mount *mount)
{
    channel_put_number(body, mount->kind);
    channel_put_string(body, mount->target);
    channel_put_string(body, mount->source);
    channel_put_number(body, mount->volume);
    channel_put_bytes(body, mount->content.data, mount->content.len);
    channel_put_number(body, mount->mode & 07777);
    channel_put_number(body, mount->size);
    channel_put_number(body, mount->no_sockets);
}

static void get_mount(struct channel_message *message, size_t volumes, struct jail_mount *mount)
{
    mount->kind = channel_get_number(message, JAIL_MOUNT_DEV);
    mount->target = channel_get_string(message);
    mount->source = channel_get_string(message);
    mount->volume = channel_get_number(message, SIZE_MAX);
    channel_get_bytes(message, &mount->content);
    mount->mode = channel_get_number(message, 07777);
    mount->size = channel_get_number(message, UINT64_MAX);
    mount->no_sockets = channel_get_number(message, 1);
    message->broken |= !mount->target || *mount->target != '/' ||
                       (mount->kind == JAIL_MOUNT_VOLUME && mount->volume >= volumes);
}

size_t setup_put(struct buf *body, const struct setup *setup, int *fds)
{
    channel_put_number(body, setup->plan.volume_count);
    for (size_t i = 0; i < setup->plan.volume_count; i++)
        put_volume(body, &setup->plan.volumes[i]);
    channel_put_number(body, setup->plan.mount_count);
    for (size_t i = 0; i < setup->plan.mount_count; i++)
        put_mount(body, &setup->plan.mounts[i]);
    channel_put_string(body, setup->store);
    channel_put_bytes(body, setup->filter.program.data, setup->filter.program.len);
    channel_put_bytes(body, &setup->limits, sizeof(setup->limits));
    size_t count = 0;
    put_fd(body, setup->limits.cgroup, fds, &count);
    put_fd(body, setup->host, fds, &count);
    put_fd(body, setup->lock, fds, &count);
    channel_put_string(body, setup->plan.root);
    if (setup->plan.root) {
        channel_put_number(body, setup->landlock.mark);
        channel_put_string(body, setup->landlock.tmp);
        channel_put_list(body, &setup->landlock.writable);
        channel_put_list(body, &setup->landlock.env);
        put_fd(body, setup->landlock.lock, fds, &count);
    }
    return count;
}

void setup_get(struct channel_message *message, struct setup *out)
{
    struct jail_plan *plan = &out->plan;
    plan->volume_count = channel_get_count(message);
    plan->volumes = xcalloc(plan->volume_count, sizeof(*plan->volumes));
    for (size_t i = 0; i < plan->volume_count; i++)
        get_volume(message, &plan->volumes[i]);
    plan->mount_count = channel_get_count(message);
    plan->mounts = xcalloc(plan->mount_count, sizeof(*plan->mounts));
    for (size_t i = 0; i < plan->mount_count; i++)
        get_mount(message, plan->volume_count, &plan->mounts[i]);
    out->store = channel_get_string(message);
    channel_get_bytes(message, &out->filter.program);
    channel_get_struct(message, &out->limits, sizeof(out->limits));
    out->limits.cgroup = get_fd(message);
    out->host = get_fd(message);
    out->lock = get_fd(message);
    if (!(plan->root = channel_get_string(message)))
        return;
    out->landlock.mark = channel_get_number(message, UINT64_MAX);
    out->landlock.tmp = channel_get_string(message);
    channel_get_list(message, &out->landlock.writable);
    channel_get_list(message, &out->landlock.env);
    out->landlock.lock = get_fd(message);
    message->broken |= !out->landlock.mark || !out->landlock.tmp || !plan->volume_count;
}

void setup_put_grants(struct buf *body, const struct setup_grants *grants)
{
    channel_put_list(body, &grants->readable);
    channel_put_list(body, &grants->listable);
}

void setup_get_grants(struct channel_message *message, struct setup_grants *out)
{
    channel_get_list(message, &out->readable);
    channel_get_list(message, &out->listable);
}

void setup_free_grants(struct setup_grants *grants)
{
    strv_free(&grants->readable);
    strv_free(&grants->listable);
}

void setup_put_stacks(struct buf *body, const struct jail_stack *stacks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        channel_put_string(body, stacks[i].upper);
        channel_put_string(body, stacks[i].work);
        channel_put_list(body, &stacks[i].lowers);
    }
}

struct jail_stack *setup_get_stacks(struct channel_message *message, size_t count)
{
    struct jail_stack *stacks = xcalloc(count, sizeof(*stacks));
    for (size_t i = 0; i < count; i++) {
        stacks[i].upper = channel_get_string(message);
        stacks[i].work = channel_get_string(message);
        channel_get_list(message, &stacks[i].lowers);
        message->broken |= !stacks[i].upper || !stacks[i].work;
    }
    return stacks;
}

void setup_free_stacks(struct jail_stack *stacks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(stacks[i].upper);
        free(stacks[i].work);
        strv_free(&stacks[i].lowers);
    }
    free(stacks);
}

size_t setup_put_command(struct buf *body, const struct setup_command *command, int *fds)
{
    channel_put_list(body, &command->argv);
    channel_put_list(body, &command->env);
    channel_put_string(body, command->cwd);
    channel_put_number(body, (uint64_t)command->flags);
    channel_put_number(body, command->umask);
    channel_put_number(body, (uint64_t)command->timeout_ms);
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LEN(command->streams); i++)
        put_fd(body, command->streams[i], fds, &count);
    put_fd(body, command->report, fds, &count);
    return count;
}

void setup_get_command(struct channel_message *message, struct setup_command *out)
{
    channel_get_list(message, &out->argv);
    channel_get_list(message, &out->env);
    out->cwd = channel_get_string(message);
    out->flags = (int)channel_get_number(message, SETUP_ALL_FLAGS);
    out->umask = (mode_t)channel_get_number(message, 0777);
    out->timeout_ms = (int64_t)channel_get_number(message, INT64_MAX);
    for (size_t i = 0; i < ARRAY_LEN(out->streams); i++)
        out->streams[i] = get_fd(message);
    out->report = get_fd(message);
    message->broken |= !out->argv.len || !out->cwd || out->report < 0;
}

void setup_free_command(struct setup_command *command)
{
    strv_free(&command->argv);
    strv_free(&command->env);
    free(command->cwd);
    command->cwd = NULL;
    for (size_t i = 0; i < ARRAY_LEN(command->streams); i++)
        fd_close(&command->streams[i]);
    fd_close(&command->report);
}
