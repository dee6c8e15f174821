#include "host/sandbox/sandbox.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/live.h"
#include "host/box/store.h"
#include "host/box/upper.h"
#include "host/box/view.h"
#include "host/egress/network.h"
#include "host/sandbox/git_sync.h"
#include "host/sandbox/image.h"
#include "host/sandbox/share.h"
#include "host/sandbox/tools.h"
#include "host/sandbox/watch.h"
#include "host/tier/tier.h"

#include <errno.h>

/* A mount goes on showing host files as they were when first read, and a new one starts with a cold
 * cache. This is long enough for a burst of commands, and shorter than a person's edit or a model's
 * reply. */
enum { FRESH_FOR_MS = 1000 };

struct sandbox {
    struct box *box;
    struct image *image; /* or NULL */
    struct jail_plan plan;
    struct plan_builder *builder;
    const struct tier *tier;
    struct tier_jail site;
    struct workspace seen; /* see sandbox_workspace() */
    struct host_watch *watch;
    struct box_upper *top;
    struct jail *jail;
    struct network *network;
    struct jail_stack *stacks; /* borrows from the top, but for the lists of lowers */
    struct box_step step;      /* borrows from `step_text` */
    struct strv step_text;
    int64_t mounted_at;
    bool is_started; /* commands may have written to the upper layer */
    bool is_running;
    bool has_tools;
    bool is_shared;
    struct share share; /* if the jail is another cordon's, which leaves no upper or watch */
    const struct policy *follows; /* for git_sync(); NULL if the box is to be as stored */
};

static int make_plan(const struct workspace *workspace, const char *state,
                     const struct image *image, const struct policy *policy, struct jail_plan *out,
                     struct plan_builder **kept, struct error *err)
{
    const struct jail_site site = {
        .workspace = workspace->root,
        .cwd = workspace->cwd,
        .git_dir = workspace->git_dir,
        .common_dir = workspace->common_dir,
        .state_dir = state,
        .image = sandbox_describe_image(image),
    };
    return jail_plan_build(policy, &site, out, kept, err);
}

int sandbox_make_plan(const struct workspace *workspace, const struct box *box,
                      const struct policy *policy, struct jail_plan *out, struct error *err)
{
    AUTO_FREE char *state = NULL;
    AUTO_JAIL_PLAN plan = {0};
    AUTO_NETWORK *network = NULL;
    AUTO_IMAGE *image = NULL;
    if (box_state_folder(false, &state, err) < 0 ||
        sandbox_peek_image(box, policy, &image, err) < 0 ||
        make_plan(workspace, state, image, policy, &plan, NULL, err) < 0 ||
        network_prepare(policy, NULL, false, &plan, &network, err) < 0)
        return -1;
    *out = plan;
    plan = (struct jail_plan){0};
    return 0;
}

char *sandbox_cache(const struct sandbox *sandbox, const char *kind)
{
    return sandbox_tools_cache(sandbox->box, &sandbox->plan, kind);
}

static const char *keep_text(struct strv *texts, const char *text)
{
    if (!text)
        return NULL;
    strv_add(texts, text);
    return texts->items[texts->len - 1];
}

/* A live snapshot and the seal that follows it are one step to undo, so every run gets a group. */
static void keep_step(struct sandbox *sandbox, const struct box_step *step)
{
    AUTO_FREE char *unique = step->group ? NULL : fs_random_name(8);
    sandbox->step = (struct box_step){
        .kind = keep_text(&sandbox->step_text, step->kind),
        .label = keep_text(&sandbox->step_text, step->label),
        .group = keep_text(&sandbox->step_text, step->group ? step->group : unique),
    };
}

static struct box_step complete_step(const struct sandbox *sandbox, const struct box_step *step)
{
    return (struct box_step){step->kind, step->label,
                             step->group ? step->group : sandbox->step.group};
}

static void list_hidden(const struct jail_volume *volume, struct strv *hidden)
{
    for (size_t i = 0; i < volume->generated_count; i++)
        if (volume->generated[i].kind != JAIL_GENERATED_FOLDER &&
            volume->generated[i].kind != JAIL_GENERATED_OWN)
            strv_add(hidden, volume->generated[i].path);
}

static void make_top(struct sandbox *sandbox)
{
    const struct jail_plan *plan = &sandbox->plan;
    const char *repository = box_workspace(sandbox->box)->common_dir;
    AUTO_FREE char *stored = git_state_volume(sandbox->box);
    AUTO_FREE struct box_upper_volume *volumes = xcalloc(plan->volume_count, sizeof(*volumes));
    AUTO_FREE struct strv *hidden = xcalloc(plan->volume_count, sizeof(*hidden));
    for (size_t i = 0; i < plan->volume_count; i++) {
        const struct jail_volume *volume = &plan->volumes[i];
        bool records_bases = streq(volume->name, BOX_WORKSPACE) ||
                             (repository && volume->source && streq(volume->source, repository));
        /* A linked worktree's repository keeps its layers when it is moved. */
        const char *name = records_bases && i && stored ? stored : volume->name;
        if (records_bases)
            list_hidden(volume, &hidden[i]);
        /* An image's root takes its mode from there. */
        const char *source = volume->base.len ? volume->base.items[0] : volume->source;
        volumes[i] = (struct box_upper_volume){name, source, records_bases, &hidden[i]};
    }
    sandbox->top = box_upper_new(sandbox->box, volumes, plan->volume_count, &sandbox->step);
    sandbox->stacks = xcalloc(plan->volume_count, sizeof(*sandbox->stacks));
    for (size_t i = 0; i < plan->volume_count; i++)
        strv_free(&hidden[i]);
}

static int prepare_stacks(struct sandbox *sandbox, struct error *err)
{
    const struct box_upper_paths *paths = NULL;
    if ((sandbox->follows && git_sync(sandbox->box, sandbox->follows, GIT_SYNC_FOLLOW, err) < 0) ||
        box_upper_prepare(sandbox->top, &paths, err) < 0)
        return -1;
    for (size_t i = 0; i < sandbox->plan.volume_count; i++) {
        struct jail_stack *stack = &sandbox->stacks[i];
        strv_free(&stack->lowers);
        *stack = (struct jail_stack){paths[i].upper, paths[i].work};
        strv_extend(&stack->lowers, &paths[i].lowers);
        char *git_layer = git_state_lower(sandbox->box, &sandbox->plan.volumes[i]);
        if (git_layer)
            strv_add_owned(&stack->lowers, git_layer);
    }
    host_watch_set_stacks(sandbox->watch, sandbox->stacks, sandbox->plan.volume_count);
    return 0;
}

static void note_mount(struct sandbox *sandbox)
{
    sandbox->is_started = true;
    sandbox->mounted_at = clock_ms();
}

static int start_network(struct sandbox *sandbox, struct error *err)
{
    AUTO_FD user_ns = -1;
    AUTO_FD net_ns = -1;
    if (jail_open_network(sandbox->jail, &user_ns, &net_ns, err) < 0)
        return -1;
    return network_start(sandbox->network, jail_pid(sandbox->jail), user_ns, net_ns,
                         box_folder(sandbox->box), err);
}

static int start_watch(struct sandbox *sandbox, const struct sandbox_options *options,
                       struct error *err)
{
    AUTO_FD covers = jail_open_covers(sandbox->jail, err);
    const struct host_watch_config config = {
        sandbox->builder, &sandbox->plan,
        sandbox->network, box_upper_store(sandbox->top),
        covers,           options->shared || options->takes_saves ? sandbox->box : NULL,
        options->policy};
    if (covers < 0 || host_watch_start(&config, &sandbox->watch, err) < 0)
        return -1;
    host_watch_set_stacks(sandbox->watch, sandbox->stacks, sandbox->plan.volume_count);
    return 0;
}

/* The box must know what the jail no longer sees, or it would take that for a base. */
static void take_covered(struct sandbox *sandbox)
{
    AUTO_STRV paths = {0};
    host_watch_take_covered(sandbox->watch, &paths);
    for (size_t i = 0; i < paths.len; i++) {
        const struct jail_mount *mount = jail_plan_mount_at(&sandbox->plan, paths.items[i]);
        if (mount && mount->kind == JAIL_MOUNT_VOLUME)
            box_upper_hide(sandbox->top, sandbox->plan.volumes[mount->volume].name,
                           path_below(paths.items[i], mount->target));
    }
}

static int start_jail(struct sandbox *sandbox, const struct sandbox_options *options,
                      struct error *err)
{
    AUTO_FREE char *cache = path_join(box_state_path(sandbox->box), "cache");
    if (prepare_stacks(sandbox, err) < 0)
        return -1;
    struct jail_config config = {
        .policy = options->policy,
        .plan = &sandbox->plan,
        .store = box_upper_store(sandbox->top),
        .stacks = sandbox->stacks,
        .cache_dir = cache,
        .lock_fd = box_upper_lock_fd(sandbox->top),
    };
    sandbox->site.top = sandbox->top;
    sandbox->site.stacks = sandbox->stacks;
    if (sandbox->tier->start(&sandbox->site, &config, &sandbox->jail, err) < 0)
        return -1;
    note_mount(sandbox);
    if ((sandbox->network && start_network(sandbox, err) < 0) ||
        start_watch(sandbox, options, err) < 0)
        return -1;
    host_watch_merge_missed(sandbox->watch);
    const struct share_offer offer = {sandbox->box, &sandbox->plan, options->policy,
                                      options->tools};
    return options->shared ? share_offer(&offer, sandbox->jail, err) : 0;
}

static int start_own_jail(struct sandbox *sandbox, const struct sandbox_options *options,
                          struct error *err)
{
    struct box *box = sandbox->box;
    if (sandbox_tools_add(box, sandbox->image, options, &sandbox->plan, &sandbox->plan, err) < 0 ||
        network_prepare(options->policy, box_workspace_folder(box), box_is_throwaway(box),
                        &sandbox->plan, &sandbox->network, err) < 0)
        return -1;
    sandbox->site = (struct tier_jail){options->policy, box, &sandbox->plan, sandbox->builder,
                                       network_has_proxy(options->policy)};
    if (sandbox->tier->prepare && sandbox->tier->prepare(&sandbox->site, err) < 0)
        return -1;
    make_top(sandbox);
    return start_jail(sandbox, options, err);
}

static int own_box(void *box, struct error *err)
{
    return box_own(box, err);
}

/* The plan only tells what such a jail is like. */
static int use_joined_jail(struct sandbox *sandbox, const struct sandbox_options *options,
                           struct error *err)
{
    const char *root = json_get_string(sandbox->share.greeting, "root");
    sandbox->jail = sandbox->share.jail;
    sandbox->network = network_follow(box_folder(sandbox->box));
    sandbox->plan.root = root ? text_unescape_path(root) : NULL;
    if (sandbox_tools_show(sandbox->image, options, &sandbox->plan, &sandbox->share, err) < 0)
        return error_wrap(err, "box '%s' is busy", box_name(sandbox->box));
    /* What the others have written so far is no step of this one's. */
    host_watch_catch_up(sandbox->box, GIT_SYNC_FOLLOW);
    if (box_take_present(sandbox->box, NULL, err) < 0)
        return -1;
    sandbox->is_started = true;
    return 0;
}

int sandbox_open(struct box *box, const struct sandbox_options *options, struct sandbox **out,
                 struct error *err)
{
    AUTO_SANDBOX *sandbox = xcalloc(1, sizeof(*sandbox));
    const struct workspace *workspace = box_workspace(box);
    sandbox->box = box;
    sandbox->follows = options->as_stored ? NULL : options->policy;
    sandbox->is_shared = options->shared;
    sandbox->has_tools = options->tools;
    sandbox->tier = tier_of(options->policy);
    if (sandbox->tier->check && sandbox->tier->check(options->policy, err) < 0)
        return -1;
    keep_step(sandbox, &options->step);
    const struct share_request request = {workspace, box_name(box), options->policy, own_box, box};
    int joined = options->shared && !box_is_owned(box) ? share_enter(&request, &sandbox->share, err)
                                                       : box_own(box, err);
    if (joined < 0 ||
        (joined ? sandbox_peek_image(box, &(struct policy){0}, &sandbox->image, err)
         : options->on_host
             ? 0
             : sandbox_choose_image(box, options->policy, &sandbox->image, err)) < 0 ||
        (!joined && sandbox->tier->launch &&
         sandbox->tier->launch(options->policy, &sandbox->jail, err) < 0) ||
        make_plan(workspace, box_state_path(box), sandbox->image, options->policy, &sandbox->plan,
                  &sandbox->builder, err) < 0 ||
        (joined ? use_joined_jail : start_own_jail)(sandbox, options, err) < 0)
        return -1;
    sandbox->seen.root = jail_plan_locate(&sandbox->plan, workspace->root);
    sandbox->seen.cwd = jail_plan_locate(&sandbox->plan, workspace->cwd);
    *out = TAKE(sandbox);
    return 0;
}

static int seal(struct sandbox *sandbox, const struct box_step *step, struct error *err)
{
    sandbox->is_started = false;
    take_covered(sandbox);
    return box_upper_seal(sandbox->top, step, err);
}

/* Saves stay out until mount_again(), since the box may follow the host's repository in between. */
static int unmount_and_seal(struct sandbox *sandbox, const struct box_step *step, struct error *err)
{
    if (sandbox->share.jail)
        return error_code(err, EBUSY, "cannot unmount the box: its jail is in use");
    if (jail_unmount_volumes(sandbox->jail, err) < 0)
        return -1;
    box_hold_arrivals(sandbox->box, true);
    return seal(sandbox, step, err);
}

static int mount_again(struct sandbox *sandbox, struct error *err)
{
    if (prepare_stacks(sandbox, err) < 0 ||
        sandbox->tier->mount(&sandbox->site, sandbox->jail, err) < 0)
        return -1;
    note_mount(sandbox);
    box_release_arrivals(sandbox->box);
    if (sandbox->is_shared)
        host_watch_note_mount(sandbox->box);
    return jail_listen_again(sandbox->jail, err);
}

/* Seals the upper layer and mounts a new one, unless the jail is in use, which sets `*is_in_use`.
 * Returns 1 if that made a snapshot. */
static int restack_if_idle(struct sandbox *sandbox, const struct box_step *step, bool *is_in_use,
                           struct error *err)
{
    AUTO_ERROR cause = {0};
    int made = unmount_and_seal(sandbox, step, &cause);
    *is_in_use = made < 0 && cause.code == EBUSY && sandbox->is_started;
    if (made < 0)
        return *is_in_use ? 0 : error_move(err, &cause);
    return mount_again(sandbox, err) < 0 ? -1 : made;
}

static int check_usable(const struct sandbox *sandbox, struct error *err)
{
    return sandbox->is_started ? 0
                               : error_set(err, "the jail has stopped after an earlier failure");
}

static int refresh(struct sandbox *sandbox, struct error *err)
{
    bool is_in_use = false, is_old = clock_ms() - sandbox->mounted_at >= FRESH_FOR_MS;
    if (check_usable(sandbox, err) < 0 ||
        (is_old && sandbox->top && !box_upper_is_touched(sandbox->top) &&
         restack_if_idle(sandbox, &sandbox->step, &is_in_use, err) < 0))
        return -1;
    /* A single short command is over before the host needs watching. */
    if (sandbox->has_tools && sandbox->is_shared)
        host_watch_catch_up(sandbox->box, GIT_SYNC_FOLLOW);
    return 0;
}

int sandbox_run(struct sandbox *sandbox, const struct jail_command *command,
                struct jail_result *result, struct error *err)
{
    if (refresh(sandbox, err) < 0)
        return -1;
    sandbox->is_running = true;
    int outcome = jail_run(sandbox->jail, command, result, err);
    sandbox->is_running = false;
    return outcome;
}

struct capture {
    struct buf *streams[2];
    size_t max;
    bool overflowed;
};

static void capture_output(void *context, int stream, const char *bytes, size_t len)
{
    struct capture *capture = context;
    struct buf *sink = capture->streams[stream - 1];
    if (sink && sink->len + len > capture->max)
        capture->overflowed = true;
    else if (sink && !capture->overflowed)
        buf_add(sink, bytes, len);
}

static bool capture_has_room(void *context)
{
    return !((const struct capture *)context)->overflowed;
}

int sandbox_capture(struct sandbox *sandbox, const struct jail_command *command, size_t max,
                    struct buf *output, struct buf *errors, struct error *err)
{
    struct capture capture = {{output, errors}, max, false};
    struct jail_command captured = *command;
    captured.io = JAIL_IO_CAPTURE;
    captured.output = capture_output;
    captured.tick = capture_has_room;
    captured.tick_ms = 250;
    captured.context = &capture;
    struct jail_result result = {0};
    if (sandbox_run(sandbox, &captured, &result, err) < 0)
        return -1;
    free(result.reason);
    if (capture.overflowed)
        return error_code(err, EFBIG, "%s printed more than %zu bytes", command->argv[0], max);
    return result.status;
}

static int copy_live(struct sandbox *sandbox, const struct box_step *step, struct error *err)
{
    uint64_t before = box_upper_copied_bytes(sandbox->top);
    int made = box_upper_copy(sandbox->top, step, err);
    jail_add_disk_use(sandbox->jail, (int64_t)(box_upper_copied_bytes(sandbox->top) - before));
    return made;
}

int sandbox_snapshot(struct sandbox *sandbox, const struct box_step *step, struct error *err)
{
    if (check_usable(sandbox, err) < 0)
        return -1;
    struct box_step whole = complete_step(sandbox, step);
    if (sandbox->share.jail) {
        host_watch_catch_up(sandbox->box, GIT_SYNC_FOLLOW);
        return box_take_present(sandbox->box, &whole, err);
    }
    if (!box_upper_is_touched(sandbox->top))
        return 0;
    bool is_in_use = sandbox->is_running;
    int made = is_in_use ? 0 : restack_if_idle(sandbox, &whole, &is_in_use, err);
    if (!is_in_use)
        return made;
    host_watch_catch_up(sandbox->box, GIT_SYNC_FOLLOW);
    take_covered(sandbox);
    return copy_live(sandbox, &whole, err);
}

int sandbox_check_alone(struct sandbox *sandbox, struct error *err)
{
    int others = check_usable(sandbox, err) < 0 ? -1 : jail_count_others(sandbox->jail, false, err);
    if (others > 0)
        return error_code(err, EBUSY, "%d other command%s working in box '%s'", others,
                          others == 1 ? " is" : "s are", box_name(sandbox->box));
    return others;
}

bool sandbox_was_shared(struct sandbox *sandbox)
{
    return sandbox->share.jail || jail_count_others(sandbox->jail, true, NULL) > 0;
}

int sandbox_rollback(struct sandbox *sandbox, int snapshot, struct error *err)
{
    int ended = sandbox_check_alone(sandbox, err) < 0 ? -1 : jail_end_processes(sandbox->jail, err);
    if (ended < 0 || unmount_and_seal(sandbox, &sandbox->step, err) < 0)
        return -1;
    /* A snapshot that does not exist must not cost the jail its workspace. */
    int moved = box_rollback(sandbox->box, snapshot, err);
    if (mount_again(sandbox, err) < 0 || moved < 0)
        return -1;
    host_watch_merge_missed(sandbox->watch);
    return ended;
}

static int graft(struct sandbox *sandbox, const char *volume, const struct box_view *from,
                 const struct strv *paths, const struct strv *rebased, const struct box_step *step,
                 struct error *err)
{
    if (check_usable(sandbox, err) < 0 || unmount_and_seal(sandbox, step, err) < 0)
        return -1;
    int grafted = box_rewrite_and_rebase(sandbox->box, volume, from, paths, rebased, step, err);
    return mount_again(sandbox, err) < 0 ? -1 : grafted;
}

int sandbox_forget(struct sandbox *sandbox, const char *volume, const struct strv *paths,
                   const struct box_step *step, struct error *err)
{
    return graft(sandbox, volume, NULL, paths, &(struct strv){0}, step, err);
}

int sandbox_rebase(struct sandbox *sandbox, const struct box_view *from, const struct strv *paths,
                   const struct box_step *step, struct error *err)
{
    return graft(sandbox, BOX_WORKSPACE, from, &(struct strv){0}, paths, step, err);
}

void sandbox_take_refused(struct sandbox *sandbox, struct strv *hosts)
{
    network_take_refused(sandbox->network, hosts);
}

char *sandbox_explain(struct sandbox *sandbox, const char *const *argv, const char *output,
                      bool for_user)
{
    return jail_plan_explain(sandbox->builder, argv, output, for_user);
}

struct jail *sandbox_jail(struct sandbox *sandbox)
{
    return sandbox->jail;
}

const struct jail_plan *sandbox_plan(const struct sandbox *sandbox)
{
    return &sandbox->plan;
}

const struct workspace *sandbox_workspace(const struct sandbox *sandbox)
{
    return &sandbox->seen;
}

static void stop(struct sandbox *sandbox)
{
    jail_stop(TAKE(sandbox->jail));
    host_watch_stop(&sandbox->watch);
    network_stop(&sandbox->network);
    if (sandbox->tier->release)
        sandbox->tier->release(&sandbox->site);
}

static int leave_joined_jail(struct sandbox *sandbox, struct error *err)
{
    int made = sandbox->is_started ? sandbox_snapshot(sandbox, &sandbox->step, err) : 0;
    sandbox->is_started = false;
    sandbox->jail = NULL;
    network_stop(&sandbox->network);
    int closed = share_close(&sandbox->share, made < 0 ? NULL : err);
    share_free(&sandbox->share);
    if (made < 0 || closed < 0)
        return -1;
    return box_is_busy(sandbox->box) ? 0 : box_own(sandbox->box, err);
}

static int leave_own_jail(struct sandbox *sandbox, struct error *err)
{
    sandbox->is_started = false;
    host_watch_let_go(sandbox->watch);
    network_let_go(sandbox->network);
    stop(sandbox);
    return box_leave_to_jail(sandbox->box, err);
}

int sandbox_close(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->share.jail)
        return leave_joined_jail(sandbox, err);
    if (sandbox->is_shared && sandbox->is_started && jail_leave(sandbox->jail, NULL) > 0)
        return leave_own_jail(sandbox, err);
    jail_halt(sandbox->jail);
    int sealed = sandbox->is_started ? seal(sandbox, &sandbox->step, err) : 0;
    stop(sandbox);
    if (sealed < 0)
        return error_hint(err, "the work is kept, and the next command on this box tries again");
    return 0;
}

void sandbox_free(struct sandbox **sandbox)
{
    struct sandbox *ending = TAKE(*sandbox);
    if (!ending)
        return;
    if (box_is_throwaway(ending->box) && !ending->share.jail)
        stop(ending);
    else
        sandbox_close(ending, NULL);
    share_free(&ending->share);
    box_release_arrivals(ending->box);
    box_upper_free(ending->top);
    for (size_t i = 0; ending->stacks && i < ending->plan.volume_count; i++)
        strv_free(&ending->stacks[i].lowers);
    plan_builder_free(&ending->builder);
    jail_plan_free(&ending->plan);
    workspace_free(&ending->seen);
    image_free(&ending->image);
    strv_free(&ending->step_text);
    free(ending->stacks);
    free(ending);
}
