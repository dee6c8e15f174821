#include "host/sandbox/share.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/wire/channel.h"
#include "host/box/run.h"
#include "host/box/store.h"
#include "host/sandbox/image.h"
#include "host/sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    GREETING_MAX = 16 << 20,
    /* For a jail that another cordon is starting or ending. */
    ENTER_WAIT_MS = 15000,
    VISIT_WAIT_MS = 1000,
    PAUSE_MS = 5,
};

static int open_folder(const struct box *box)
{
    return open(box_folder(box), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Through a descriptor, since the folder's path may be too long for an address. */
int share_open_socket(const struct box *box, const char *name, int type, bool binds)
{
    AUTO_FD folder = open_folder(box);
    AUTO_FD fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", folder, name);
    /* An init that was killed leaves it behind. */
    if (binds)
        unlinkat(folder, name, 0);
    bool is_open = (binds ? bind(fd, (void *)&address, sizeof(address))
                          : connect(fd, (void *)&address, sizeof(address))) == 0;
    return is_open ? fd_take(&fd) : -1;
}

static char *hash_variables(const struct policy *policy)
{
    return xasprintf("%" PRIx64, jail_plan_hash_variables(policy));
}

int share_offer(const struct share_offer *offer, struct jail *jail, struct error *err)
{
    const struct jail_plan *plan = offer->plan;
    AUTO_FREE char *variables = hash_variables(offer->policy);
    AUTO_JSON *greeting = cJSON_CreateObject();
    json_add_string(greeting, "version", PACKAGE_VERSION);
    json_add_int(greeting, "pid", jail_pid(jail));
    json_add(greeting, "policy", policy_to_json(offer->policy));
    json_add_string(greeting, "variables", variables);
    json_add_bool(greeting, "tools", offer->has_tools);
    AUTO_FREE char *mark = xasprintf("%" PRIu64, jail_mark(jail));
    json_add_string(greeting, "mark", mark);
    json_add_path(greeting, "root", plan->root);
    cJSON *env = json_add(greeting, "env", cJSON_CreateArray());
    for (size_t i = 0; i < plan->env.len; i++)
        json_add_path(env, NULL, plan->env.items[i]);
    /* In memory, since a variable may hold a key. */
    AUTO_FD file = memfd_create("greeting", MFD_CLOEXEC);
    AUTO_FD folder = open_folder(offer->box);
    AUTO_FD door =
        file < 0 || json_write_line(file, greeting) < 0
            ? -1
            : share_open_socket(offer->box, CHANNEL_SOCKET_NAME, SOCK_STREAM | SOCK_NONBLOCK, true);
    return door < 0 || listen(door, SOMAXCONN) < 0 ? 0 : jail_listen(jail, door, folder, file, err);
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

static int join(const struct workspace *workspace, const char *name, struct share *out,
                struct error *err)
{
    AUTO_FREE char *path = xasprintf("boxes/%s/" CHANNEL_SOCKET_NAME, name);
    if (!box_store_has(workspace->root, path) || box_open(workspace, name, 0, &out->box, NULL) < 0)
        return 0;
    /* A jail that is ending refuses, or hangs up. */
    int connection = share_open_socket(out->box, CHANNEL_SOCKET_NAME, SOCK_STREAM, false);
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

int share_visit(const struct workspace *workspace, const char *name, struct share *out,
                struct error *err)
{
    for (int64_t deadline = clock_deadline(VISIT_WAIT_MS);; poll(NULL, 0, PAUSE_MS)) {
        AUTO_BOX *box = NULL;
        int joined = join(workspace, name, out, err);
        if (joined || !clock_left(deadline) || box_open(workspace, name, 0, &box, NULL) < 0 ||
            !box_is_busy(box))
            return joined;
    }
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

/* Adds the keys in which a policy asks for another jail than the running one. */
static void compare_policies(const struct share *share, const struct policy *policy,
                             struct strv *keys)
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

/* Making a plan takes longer than the rest of joining, so the running jail's variables serve if
 * they came from the same ones. */
static int choose_variables(struct share *share, const struct policy *policy, struct error *err)
{
    const struct workspace *workspace = box_workspace(share->box);
    AUTO_FREE char *variables = policy ? hash_variables(policy) : NULL;
    share->plan.cwd = xstrdup(workspace->cwd);
    if (variables && (policy->workspace_at || !json_is(share->greeting, "variables", variables))) {
        AUTO_JAIL_PLAN own = {0};
        if (sandbox_make_plan(workspace, share->box, policy, &own, err) < 0)
            return -1;
        strv_extend(&share->plan.env, &own.env);
        return 0;
    }
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, json_get(share->greeting, "env"))
        strv_add_owned(&share->plan.env, text_unescape_path(entry->valuestring));
    jail_plan_set_env(&share->plan, "PWD", workspace->cwd);
    static const char *const own[] = {"TERM", "COLORTERM"};
    FOR_EACH(name, own, ARRAY_LEN(own))
        if (!policy || policy_list_matches(&policy->env, *name, 0))
            jail_plan_set_env(&share->plan, *name, getenv(*name));
    return 0;
}

/* Returns 1, or 0 if an idle MCP server has made way and the box is owned. */
static int take_place(const struct share_request *request, struct share *share, struct error *err)
{
    AUTO_STRV keys = {0};
    compare_policies(share, request->policy, &keys);
    if (!keys.len || request->policy->joins_any)
        return choose_variables(share, keys.len ? NULL : request->policy, err) < 0 ? -1 : 1;
    bool is_idle = jail_count_processes(share->jail, NULL) == 0;
    share_free(share);
    if (is_idle && request->own(request->context, NULL) == 0)
        return 0;
    AUTO_FREE char *names = strv_join(&keys, ", ");
    error_code(err, EBUSY, "box '%s' is busy, and its jail differs in: %s", request->name, names);
    return error_hint(
        err, "give the options that it was started with, or only --join to take it as it is;\n"
             "or end it with 'cordon stop', or use another box with -b NAME");
}

/* For a busy box that could not be joined: whether its jail may be only starting or ending. */
static bool may_open(const struct share_request *request)
{
    AUTO_BOX *box = NULL;
    AUTO_BOX_RUN run = {0};
    return box_open(request->workspace, request->name, 0, &box, NULL) == 0 &&
           box_run_read(box, &run, NULL) >= 0 &&
           (!run.kind || streq(run.kind, "command") || streq(run.kind, "agent"));
}

int share_enter(const struct share_request *request, struct share *out, struct error *err)
{
    for (int64_t deadline = clock_deadline(ENTER_WAIT_MS);;) {
        AUTO_ERROR cause = {0};
        int joined = join(request->workspace, request->name, out, err);
        if (joined)
            return joined < 0 ? -1 : take_place(request, out, err);
        if (request->own(request->context, &cause) == 0)
            return 0;
        if (cause.code != EBUSY || !clock_left(deadline) || !may_open(request))
            return error_move(err, &cause);
    }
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
    *share = (struct share){0};
}
