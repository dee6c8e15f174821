#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/box/changed.h"
#include "host/box/history.h"
#include "host/box/project.h"
#include "host/box/replica/replica.h"
#include "host/box/sweep.h"
#include "host/options/open_box.h"
#include "host/options/print.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

/* As long as git keeps an unreachable object. */
enum { ONLY_COPY_S = 14 * 24 * 60 * 60 };

static const struct cli_option options[] = {
    {"all", 'a', NULL, "work on every workspace"},
    {"older-than", 0, "DURATION", "also forget the unnamed snapshots that are older than this"},
    {"gone", 0, NULL, "also delete the boxes of workspaces that no longer exist"},
    {0},
};

struct collection {
    int64_t before; /* 0: forget no snapshot */
    const char *only_box;
    bool deletes_gone;
    uint64_t freed;
    int64_t forgotten;
};

static int collect_box(struct collection *collection, const char *root, const char *name,
                       struct error *err)
{
    const struct workspace workspace = {.root = (char *)root, .cwd = (char *)root};
    AUTO_BOX *box = NULL;
    if (box_open(&workspace, name, BOX_OWN, &box, err) < 0) {
        remark("left alone: %s", err->message);
        return 0;
    }
    int forgotten = box_history_prune(box, collection->before, err);
    collection->forgotten += forgotten;
    return forgotten < 0 ? -1 : 0;
}

static int collect_store(struct collection *collection, const struct box_store *store,
                         const char *root, bool is_gone, struct error *err)
{
    AUTO_STRV names = {0};
    if (box_list(store, &names, err) < 0)
        return -1;
    if (is_gone && names.len)
        remark("%s no longer exists; --gone deletes its boxes", root);
    /* An interrupted apply needs the snapshots that it started from. */
    bool is_applying = box_store_has(root, CLI_APPLY_MARKER);
    for (size_t i = 0; collection->before && !is_applying && i < names.len; i++)
        if ((!collection->only_box || streq(collection->only_box, names.items[i])) &&
            collect_box(collection, root, names.items[i], err) < 0)
            return -1;
    if (box_sweep(store, err) < 0 || replica_remove(store->folder, NULL, err) < 0 ||
        (!names.len && fs_remove_tree(store->fd, "cache", err) < 0))
        return -1;
    /* A damaged box must not keep the rest from being collected. */
    AUTO_ERROR cause = {0};
    if (box_free_hidden_files(store, 1, &cause) < 0)
        remark("warning: %s", cause.message);
    if (is_gone || is_applying || !box_store_has(root, CLI_APPLY_RECORDS))
        return 0;
    AUTO_FREE char *prune = xasprintf(
        "--prune=%" PRId64, collection->before ?: clock_wall_ns() / 1000000000 - ONLY_COPY_S);
    cli_tend_applies(root, prune, NULL);
    return 0;
}

/* Without its workspace, a box can only be compared with what it started from. The caller frees the
 * result, which is NULL if there is no work. */
static char *describe_work(const char *root, const char *name)
{
    const struct workspace workspace = {.root = (char *)root, .cwd = (char *)root};
    AUTO_BOX *box = NULL;
    AUTO_STRV paths = {0};
    if (box_open(&workspace, name, 0, &box, NULL) < 0 ||
        box_changed_files(box, BOX_BASE, box_head(box), &paths, NULL) < 0)
        return xstrdup("work that could not be listed");
    if (paths.len)
        return box_changed_names(&paths);
    return box_has_path(box, BOX_WORKSPACE, ".git/objects") ? xstrdup("work in git") : NULL;
}

/* The project may only have been moved, or be on a disk that is not mounted. */
static int may_go(const struct box_store *store, const char *root, struct error *err)
{
    AUTO_STRV names = {0};
    bool has_work = false;
    if (box_list(store, &names, err) < 0)
        return -1;
    FOR_EACH(name, names.items, names.len) {
        AUTO_FREE char *work = describe_work(root, *name);
        if (work)
            remark("box '%s' of %s holds work that was not applied: %s", *name, root, work);
        has_work = has_work || work;
    }
    if (!has_work || !isatty(STDIN_FILENO) || cli_confirm("Delete the boxes of that project?"))
        return 1;
    remark("kept them; if the project was moved, a cordon command in it finds them again");
    return 0;
}

static int delete_store(const struct box_store *store, const char *root, struct error *err)
{
    int is_busy = box_any_is_busy(store, err);
    if (is_busy == 1)
        remark("left alone: a box of %s is running", root);
    int goes = is_busy ? MIN(is_busy, 0) : may_go(store, root, err);
    return goes <= 0 ? goes : fs_remove_tree(AT_FDCWD, store->folder, err);
}

static int collect_workspace(struct collection *collection, const char *root, struct error *err)
{
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    bool is_gone = access(root, F_OK) < 0 && errno == ENOENT;
    int has_moved = is_gone ? box_project_follow(root, err) : 0;
    if (has_moved)
        return MIN(has_moved, 0);
    /* An apply that is stuck on a full disk must not bar the way to free some. */
    cli_settle_apply(root, NULL);
    if (box_store_open(root, false, &store, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    uint64_t before = fs_measure_tree(store.fd, "", 0);
    if ((is_gone && collection->deletes_gone
             ? delete_store(&store, root, err)
             : collect_store(collection, &store, root, is_gone, err)) < 0)
        return -1;
    uint64_t after = fs_measure_tree(store.fd, "", 0);
    collection->freed += before > after ? before - after : 0;
    return 0;
}

static int run(const struct cli_args *args, struct error *err)
{
    struct collection collection = {.only_box = cli_value(args, "box"),
                                    .deletes_gone = cli_flag(args, "gone")};
    const char *age = cli_value(args, "older-than");
    int64_t age_ms = 0;
    if (age && units_parse_duration(age, &age_ms, err) < 0)
        return error_wrap(err, "--older-than");
    if (age)
        collection.before = (clock_wall_ns() / 1000000 - age_ms) / 1000 + (age_ms == 0);
    AUTO_STRV roots = {0};
    if ((collection.deletes_gone ? box_store_list(&roots, err)
                                 : cli_find_roots(args, &roots, err)) < 0)
        return -1;
    if (collection.deletes_gone && age && !cli_flag(args, "all"))
        return error_usage(err, "--gone works on every workspace, so --older-than needs --all too");
    AUTO_BOX *named = NULL;
    if (collection.only_box && !cli_flag(args, "all") && cli_open_box(args, 0, &named, err) < 0)
        return -1;
    for (size_t i = 0; i < roots.len; i++)
        if (collect_workspace(&collection, roots.items[i], err) < 0)
            return -1;
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_int(report, "freed_bytes", (int64_t)collection.freed);
        json_add_int(report, "forgotten_snapshots", collection.forgotten);
        cli_print_json(report);
        return 0;
    }
    AUTO_FREE char *size = units_format_size(collection.freed);
    if (age)
        printf("forgot %" PRId64 " snapshot%s, ", collection.forgotten,
               text_plural((uint64_t)collection.forgotten));
    printf("freed %s\n", size);
    return 0;
}

const struct cli_command cli_gc = {
    .name = "gc",
    .summary = "Remove stored data that no kept snapshot needs.",
    .options = options,
    .json = true,
    .run = run,
};
