#include "common/base/fs.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/options/jail_options.h"
#include "host/options/print.h"
#include "host/sandbox/image.h"
#include "review/options.h"
#include "review/transfer/bundle.h"
#include "review/transfer/hidden.h"
#include "review/transfer/task.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct departure {
    struct cli_review state;
    struct table hidden;
    cJSON *manifest;
    struct buf bundle;
    int64_t files;
};

static void free_departure(struct departure *departure)
{
    cli_review_free(&departure->state);
    table_free(&departure->hidden);
    json_free(&departure->manifest);
    buf_free(&departure->bundle);
}

static bool is_hidden(const struct departure *departure, const struct review_change *change)
{
    const struct box_entry *entry = change->base.entry;
    return (entry && entry->base.state == BOX_BASE_HIDDEN) ||
           transfer_is_hidden(&departure->hidden, change->path);
}

/* Work on another branch travels too. A new folder needs no member unless it is empty. */
static int choose(struct departure *departure, struct error *err)
{
    const struct review *review = &departure->state.review;
    FOR_EACH(change, review->changes, review->count) {
        change->selected = !change->ignored && change->conflict != REVIEW_HOST_ADDED &&
                           change->before.node.type != BOX_SPECIAL &&
                           !(change->implied && change->after.node.type == BOX_FOLDER);
        if (change->selected && change->conflict == REVIEW_TORN)
            return error_set(err, "a power cut damaged %s in the box", change->path);
        if (change->selected && is_hidden(departure, change)) {
            remark("left out %s, which is hidden from the jail", change->path);
            change->selected = false;
        }
        departure->files += change->selected && !change->implied;
    }
    return 0;
}

/* The merge bases lie in one file, which is quicker to read than each of the host's. */
static bool is_as_base(const struct review_change *change)
{
    const struct box_base *base =
        change->base.origin == REVIEW_IN_BASE ? &change->base.entry->base : NULL;
    return base && base->inode == change->stamp.inode && base->ctime_ns == change->stamp.ctime_ns &&
           base->inode;
}

/* In a conflict, the box's version was not made from the host's. */
static int write_change(struct transfer_archive *archive, const struct review_change *change,
                        struct error *err)
{
    const struct review_version *before =
        change->conflict || is_as_base(change) ? &change->base : &change->before;
    const struct review_version lost = {
        {BOX_FILE, before->node.mode}, REVIEW_IN_MEMORY, .text = ""};
    if (review_version_is_blob(before) && before->origin < REVIEW_IN_MEMORY)
        before = &lost;
    if (before->node.type != BOX_ABSENT && before->node.type != BOX_SPECIAL &&
        transfer_write_version(archive, TRANSFER_BEFORE, change->path, before, err) < 0)
        return -1;
    return change->after.node.type == BOX_ABSENT
               ? 0
               : transfer_write_version(archive, TRANSFER_AFTER, change->path, &change->after, err);
}

static int write_archive(const struct departure *departure, int fd, struct error *err)
{
    const struct review *review = &departure->state.review;
    AUTO_TRANSFER_ARCHIVE archive = {0};
    AUTO_BUF manifest = {0};
    json_print(&manifest, departure->manifest);
    buf_add_char(&manifest, '\n');
    if (transfer_write_open(fd, &archive, err) < 0 ||
        transfer_write_bytes(&archive, TRANSFER_MANIFEST, &manifest, err) < 0 ||
        (departure->bundle.len &&
         transfer_write_bytes(&archive, TRANSFER_BUNDLE, &departure->bundle, err) < 0) ||
        (json_get(departure->manifest, "task") &&
         transfer_write_task(departure->state.box, &departure->state.policy, &archive, err) < 0))
        return -1;
    FOR_EACH(change, review->changes, review->count)
        if (change->selected && write_change(&archive, change, err) < 0)
            return -1;
    return transfer_write_finish(&archive, err);
}

/* What was there stays until the new file is whole. */
static int write_file(const struct departure *departure, const char *file, struct error *err)
{
    struct stat st;
    if (streq(file, "-"))
        return write_archive(departure, STDOUT_FILENO, err);
    bool is_special = stat(file, &st) == 0 && !S_ISREG(st.st_mode);
    AUTO_FREE char *unique = fs_random_name(8);
    AUTO_FREE char *draft = is_special ? NULL : xasprintf("%s.%s", file, unique);
    AUTO_FD fd = open(draft ?: file, O_WRONLY | O_CLOEXEC | (draft ? O_CREAT | O_EXCL : 0), 0666);
    if (fd < 0)
        return error_sys(err, "cannot write there");
    int written = write_archive(departure, fd, err);
    if (written == 0 && draft && rename(draft, file) < 0)
        written = error_sys(err, "cannot write there");
    if (written < 0 && draft)
        unlink(draft);
    return written;
}

static int gather(const struct cli_args *args, struct departure *departure, struct error *err)
{
    struct cli_review *state = &departure->state;
    struct cli_args bare = *args;
    bare.operands = (struct strv){0};
    if (cli_review_parse(&bare, state, err) < 0 || cli_review_open_box(args, 0, state, err) < 0 ||
        cli_load_policy(args, &state->workspace, "default", &state->policy, err) < 0)
        return -1;
    if (!state->box)
        return error_set(err, "there is nothing to export: nothing has run in this box yet");
    /* The importer's policy says what is held. */
    strv_free(&state->policy.held);
    strv_free(&state->policy.noted);
    if (review_commits_open(state->box, false, &state->request, &state->review, &state->commits,
                            err) < 0)
        return -1;
    departure->manifest = cJSON_CreateObject();
    json_add_int(departure->manifest, "format", TRANSFER_FORMAT);
    if (transfer_find_hidden(&state->workspace, &state->policy, &departure->hidden, err) < 0 ||
        choose(departure, err) < 0 ||
        transfer_make_bundle(state->commits, &departure->hidden, departure->manifest,
                             &departure->bundle, err) < 0)
        return -1;
    AUTO_FREE char *image = sandbox_last_image(state->box);
    if (!streq(image, IMAGE_NONE))
        json_add_path(departure->manifest, "image", image);
    transfer_describe_task(state->box, departure->manifest);
    return 0;
}

static int run(const struct cli_args *args, struct error *err)
{
    const char *file = args->operands.items[0];
    if (streq(file, "-") && (isatty(STDOUT_FILENO) || cli_flag(args, "json")))
        return error_usage(err, "the archive cannot share a terminal or --json; name a file");
    CLEANUP(free_departure) struct departure departure = {CLI_REVIEW_INIT};
    if (gather(args, &departure, err) < 0)
        return -1;
    if (write_file(&departure, file, err) < 0)
        return error_wrap(err, "cannot export to %s", file);
    int refs = cJSON_GetArraySize(json_get(departure.manifest, "refs"));
    bool has_task = json_get(departure.manifest, "task");
    remark("exported %lld changed file%s%s%s", (long long)departure.files,
           text_plural((uint64_t)departure.files),
           !refs      ? ""
           : has_task ? ", the commits"
                      : " and the commits",
           has_task ? " and the task with its transcript" : "");
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_string(report, "box", box_name(departure.state.box));
        json_add_path(report, "file", file);
        json_add_int(report, "files", departure.files);
        json_add_copy(report, "base_commit", json_get(departure.manifest, "base_commit"));
        cli_print_json(report);
    }
    return 0;
}

const struct cli_command cli_export = {
    .name = "export",
    .operands = "FILE",
    .summary = "Write the box's changes, commits, checks and transcript to one .tar.gz file,\n"
               "for 'cordon import' beside another clone. '-' is standard output.",
    .min_operands = 1,
    .max_operands = 1,
    .json = true,
    .run = run,
};
