#include "host/sandbox/share.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/wire/channel.h"
#include "host/box/run.h"
#include "host/box/store.h"
#include "host/sandbox/image.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { GREETING_MAX = 16 << 20 };

static int open_folder(const struct box *box)
{
    return open(box_folder(box), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Through a descriptor, since the folder's path may be too long for an address. */
static int open_socket(int folder, bool listens)
{
    AUTO_FD fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (listens ? SOCK_NONBLOCK : 0), 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" CHANNEL_SOCKET_NAME,
             folder);
    bool is_open =
        listens ? bind(fd, (void *)&address, sizeof(address)) == 0 && listen(fd, SOMAXCONN) == 0
                : connect(fd, (void *)&address, sizeof(address)) == 0;
    return is_open ? fd_take(&fd) : -1;
}

int share_offer(const struct box *box, struct jail *jail, const struct jail_plan *plan,
                const struct policy *policy, struct error *err)
{
    AUTO_JSON *greeting = cJSON_CreateObject();
    json_add_string(greeting, "version", PACKAGE_VERSION);
    json_add_int(greeting, "pid", jail_pid(jail));
    json_add(greeting, "policy", policy_to_json(policy));
    cJSON *env = json_add(greeting, "env", cJSON_CreateArray());
    for (size_t i = 0; i < plan->env.len; i++)
        json_add_path(env, NULL, plan->env.items[i]);
    /* In memory, since a variable may hold a key. */
    AUTO_FD file = memfd_create("greeting", MFD_CLOEXEC);
    AUTO_FD folder = open_folder(box);
    /* An init that was killed leaves it behind. */
    unlinkat(folder, CHANNEL_SOCKET_NAME, 0);
    AUTO_FD door = file < 0 || json_write_line(file, greeting) < 0 ? -1 : open_socket(folder, true);
    return door < 0 ? 0 : jail_listen(jail, door, folder, file, err);
}

/* The cordon that started the jail may now go first, and nobody must take that for its end. */
static int record_sharing(const struct share *share, struct error *err)
{
    AUTO_BOX_RUN run = {0};
    int found = box_run_read(share->box, &run, err);
    if (found <= 0 || run.is_shared)
        return found;
    run.pid = (pid_t)json_get_int(share->greeting, "pid", 0);
    run.is_shared = true;
    return box_run_write(share->box, &run, err);
}

int share_join(const struct workspace *workspace, const char *name, struct share *out,
               struct error *err)
{
    AUTO_FREE char *path = xasprintf("boxes/%s/" CHANNEL_SOCKET_NAME, name);
    if (!box_store_has(workspace->root, path) || box_open(workspace, name, 0, &out->box, NULL) < 0)
        return 0;
    /* A jail that is ending refuses, or hangs up. */
    AUTO_FD folder = open_folder(out->box);
    int connection = open_socket(folder, false);
    AUTO_FD file = connection < 0 ? -1 : jail_join(connection, &out->plan, &out->jail, NULL);
    if (file < 0) {
        box_close(&out->box);
        return 0;
    }
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", file);
    if (json_read_file(AT_FDCWD, link, GREETING_MAX, &out->greeting, err) < 0)
        return -1;
    const char *version = json_get_string(out->greeting, "version");
    if (!version || !streq(version, PACKAGE_VERSION))
        return error_set(err, "the jail on box '%s' belongs to another version of cordon", name);
    return record_sharing(out, err) < 0 ? -1 : 1;
}

bool share_may_open(const struct workspace *workspace, const char *name)
{
    AUTO_BOX *box = NULL;
    AUTO_BOX_RUN run = {0};
    return box_open(workspace, name, 0, &box, NULL) == 0 && box_run_read(box, &run, NULL) >= 0 &&
           (!run.kind || streq(run.kind, "command"));
}

static bool has_all(const cJSON *list, const cJSON *wanted)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, wanted) {
        const cJSON *other = list ? list->child : NULL;
        while (other && !cJSON_Compare(item, other, true))
            other = other->next;
        if (!other)
            return false;
    }
    return true;
}

static void compare(const cJSON *running, const cJSON *wanted, struct strv *keys)
{
    /* These say nothing of what the jail is. */
    static const char *const ignored[] = {"description", "agent",      "held",
                                          "noted",       "timeout",    "best_effort",
                                          "image_env",   "image_size", NULL};
    const cJSON *const sides[] = {running, wanted};
    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        const cJSON *member = NULL;
        cJSON_ArrayForEach(member, sides[i]) {
            const char *key = member->string;
            const cJSON *has = json_get(running, key), *wants = json_get(wanted, key);
            if (streq(key, "limits"))
                compare(has, wants, keys);
            else if (!text_is_among(key, ignored) &&
                     !(streq(key, "publish") ? has_all(has, wants)
                                             : cJSON_Compare(has, wants, true)))
                strv_add_unique(keys, key);
        }
    }
}

void share_compare(const struct share *share, const struct policy *policy, struct strv *keys)
{
    AUTO_JSON *wanted = policy_to_json(policy);
    const cJSON *running = json_get(share->greeting, "policy");
    /* The jail is in the image that the box remembers. */
    cJSON_DeleteItemFromObjectCaseSensitive(wanted, "image");
    if (json_get(running, "image"))
        json_add_copy(wanted, "image", json_get(running, "image"));
    if (!sandbox_keeps_image(share->box, policy))
        strv_add(keys, "image");
    compare(running, wanted, keys);
}

void share_prepare(struct share *share, const struct jail_plan *own)
{
    const char *cwd = box_workspace(share->box)->cwd;
    share->plan.cwd = xstrdup(cwd);
    if (own) {
        strv_extend(&share->plan.env, &own->env);
        return;
    }
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, json_get(share->greeting, "env"))
        strv_add_owned(&share->plan.env, text_unescape_path(entry->valuestring));
    jail_plan_set_env(&share->plan, "PWD", cwd);
    jail_plan_set_env(&share->plan, "TERM", getenv("TERM"));
    jail_plan_set_env(&share->plan, "COLORTERM", getenv("COLORTERM"));
}

int share_close(struct share *share, struct error *err)
{
    if (!share->jail)
        return 0;
    int others_stay = jail_leave(share->jail, err);
    jail_stop(TAKE(share->jail));
    if (others_stay)
        return others_stay < 0 ? -1 : 0;
    /* Opening a box seals what a jail has left. */
    AUTO_BOX *sealed = NULL;
    return box_open(box_workspace(share->box), box_name(share->box), 0, &sealed, err);
}

void share_free(struct share *share)
{
    share_close(share, NULL);
    jail_plan_free(&share->plan);
    json_free(&share->greeting);
    box_close(&share->box);
}
