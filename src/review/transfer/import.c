#include "common/base/fd.h"
#include "common/base/json_check.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/git/id.h"
#include "host/box/project.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"
#include "host/options/print.h"
#include "review/transfer/bundle.h"
#include "review/transfer/hidden.h"
#include "review/transfer/task.h"
#include "review/transfer/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_BUNDLE = 1 << 30, MAX_REFS = 1000, SHOWN_COMMANDS = 10 };

static int check_id(const char *text, struct error *err)
{
    return git_is_object_id(text, strlen(text)) ? 0 : error_set(err, "expected a commit's id");
}

static int check_ref(const char *text, struct error *err)
{
    return streq(text, "HEAD") || text_after(text, "refs/heads/") || text_after(text, "refs/tags/")
               ? 0
               : error_set(err, "expected a branch or a tag");
}

static int check_folder(const char *text, struct error *err)
{
    AUTO_FREE char *path = text_unescape_path(text);
    return !*path || path_is_plain(path) ? 0 : error_set(err, "it leads outside");
}

static const struct json_member members[] = {
    {"format", JSON_REQUIRED | JSON_NUMBER},
    {"base_commit", .check_text = check_id},
    {"image"},
    {"as_root", JSON_BOOL},
    {"head", .check_text = check_ref},
    {"refs", JSON_LIST,
     .members = (const struct json_member[]){{"name", JSON_REQUIRED, check_ref},
                                             {"old", 0, check_id},
                                             {"new", JSON_REQUIRED, check_id},
                                             {"current", JSON_BOOL},
                                             {0}}},
    {"task", .members = (const struct json_member[]){{"instructions", JSON_REQUIRED | JSON_LIST},
                                                     {"cwd", JSON_REQUIRED, check_folder},
                                                     {"summary"},
                                                     {"tried", JSON_LIST},
                                                     {"steps", JSON_NUMBER},
                                                     {0}}},
    {"verdict",
     .members = (const struct json_member[]){{"outcome"}, {"reason"}, {"proof", JSON_BOOL}, {0}}},
    {"checks", .members = (const struct json_member[]){{"verify", JSON_LIST},
                                                       {"setup", JSON_LIST},
                                                       {"service", JSON_LIST},
                                                       {"ready", JSON_LIST},
                                                       {"protect", JSON_LIST},
                                                       {0}}},
    {0},
};

struct arrival {
    struct workspace workspace;
    struct policy policy;
    const char *name;
    cJSON *manifest;
    struct box *draft; /* a throwaway, until all has been read */
    int files;
};

static void free_arrival(struct arrival *arrival)
{
    box_close(&arrival->draft);
    json_free(&arrival->manifest);
    policy_free(&arrival->policy);
    workspace_free(&arrival->workspace);
}

static int read_manifest(struct transfer_archive *archive, cJSON **out, struct error *err)
{
    AUTO_BUF text = {0};
    if (!archive->name || !streq(archive->name, TRANSFER_MANIFEST))
        return error_set(err, "it is no box's archive: it does not start with " TRANSFER_MANIFEST);
    if (transfer_read_whole(archive, TRANSFER_MAX_JSON, &text, err) < 0)
        return -1;
    if (json_parse(buf_str(&text), text.len, 0, out, err) < 0)
        return error_wrap(err, TRANSFER_MANIFEST);
    if (json_get_int(*out, "format", TRANSFER_FORMAT) != TRANSFER_FORMAT)
        return error_set(err, "it has a format that this version of cordon does not know");
    if (json_check(*out, members, err) < 0)
        return error_wrap(err, TRANSFER_MANIFEST);
    if (cJSON_GetArraySize(json_get(*out, "refs")) > MAX_REFS)
        return error_set(err, "it is too large: it has over %d branches and tags", MAX_REFS);
    return 0;
}

static int take_commits(struct arrival *arrival, struct transfer_archive *archive,
                        struct error *err)
{
    AUTO_BUF bundle = {0};
    AUTO_FREE char *aside = xasprintf("refs/heads/imported/%s", arrival->name);
    if (archive->name && streq(archive->name, TRANSFER_BUNDLE) &&
        transfer_read_whole(archive, MAX_BUNDLE, &bundle, err) < 0)
        return -1;
    return transfer_take_bundle(arrival->draft, &arrival->policy, arrival->manifest, &bundle, aside,
                                err);
}

static int read_archive(struct arrival *arrival, const char *file, struct error *err)
{
    const struct workspace *workspace = &arrival->workspace;
    AUTO_FD own = streq(file, "-") ? -1 : open(file, O_RDONLY | O_CLOEXEC);
    AUTO_TRANSFER_ARCHIVE archive = {0};
    AUTO_TABLE hidden = {0};
    if (own < 0 && !streq(file, "-"))
        return error_code(err, errno, "%s", strerror(errno));
    if (transfer_read_open(own < 0 ? STDIN_FILENO : own, &archive, err) < 0 ||
        read_manifest(&archive, &arrival->manifest, err) < 0 ||
        transfer_check_base(workspace, arrival->manifest, err) < 0 ||
        transfer_find_hidden(workspace, &arrival->policy, &hidden, err) < 0 ||
        box_project_claim(workspace, true, err) < 0 || cli_settle_apply(workspace->root, err) < 0 ||
        box_open_empty(workspace, &arrival->draft, err) < 0 ||
        take_commits(arrival, &archive, err) < 0 ||
        transfer_read_task(arrival->draft, arrival->manifest, &archive, err) < 0)
        return -1;
    const struct box_step step = {"command", "import"};
    arrival->files = transfer_unpack(&archive, arrival->draft, &hidden, &step, err);
    return arrival->files < 0 ? -1 : 0;
}

/* A box in which nothing has happened is as good as none. */
static int open_target(const struct arrival *arrival, int flags, struct box **out,
                       struct error *err)
{
    if (box_open(&arrival->workspace, arrival->name, flags, out, err) < 0)
        return -1;
    AUTO_FREE char *agent = path_join(box_folder(*out), "agent");
    if (box_head(*out) == BOX_BASE && access(agent, F_OK) < 0)
        return 0;
    error_set(err, "the box '%s' is in use", arrival->name);
    return error_hint(err, "import into a new one with -b NAME");
}

static int publish(const struct arrival *arrival, const char *file, struct error *err)
{
    AUTO_BOX *box = NULL;
    AUTO_FREE char *label = xasprintf("import %s", path_name(file));
    if (open_target(arrival, BOX_CREATE | BOX_OWN, &box, err) < 0)
        return -1;
    AUTO_FREE char *from = path_join(box_folder(arrival->draft), "agent");
    AUTO_FREE char *to = path_join(box_folder(box), "agent");
    /* First, so that no kill leaves a stranger's work without the mark that says so. */
    if (rename(from, to) < 0)
        return error_sys(err, "cannot make %s", to);
    return box_adopt(box, arrival->draft, &(struct box_step){"command", label}, err);
}

static void tell(const struct arrival *arrival)
{
    static const char *const kinds[] = {"setup", "service", "ready", "verify"};
    const cJSON *checks = json_get(arrival->manifest, "checks");
    const char *outcome = json_get_string(json_get(arrival->manifest, "verdict"), "outcome");
    AUTO_FREE char *claim = text_printable_name(outcome ?: "");
    remark("imported %d changed file%s into the box '%s'", arrival->files,
           text_plural((uint64_t)arrival->files), arrival->name);
    AUTO_FREE char *image = text_printable_name(json_get_string(arrival->manifest, "image") ?: "");
    bool as_root = json_get_bool(arrival->manifest, "as_root", false);
    if (*image || as_root)
        remark("it ran with%s%.300s%s, which holds here only if you give it",
               *image ? " --image " : "", image, as_root ? " --as-root" : "");
    int shown = 0;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        for (const cJSON *item = json_first(checks, kinds[i]); item && shown++ < SHOWN_COMMANDS;
             item = item->next) {
            AUTO_FREE char *command = text_printable_name(item->valuestring);
            remark("it came with --%s %.300s", kinds[i], command);
        }
    if (outcome)
        remark("its verdict, %.20s, counts only once 'cordon verify' has given it here", claim);
}

static int run(const struct cli_args *args, struct error *err)
{
    const char *file = args->operands.items[0];
    CLEANUP(free_arrival) struct arrival arrival = {.name = cli_box_name(args)};
    if (cli_find_workspace(args, &arrival.workspace, err) < 0 ||
        cli_load_policy(args, &arrival.workspace, "default", &arrival.policy, err) < 0)
        return -1;
    AUTO_BOX *present = NULL;
    AUTO_ERROR cause = {0};
    if (open_target(&arrival, 0, &present, &cause) < 0 && cause.code != ENOENT)
        return error_move(err, &cause);
    if (read_archive(&arrival, file, err) < 0) {
        err->usage = false;
        return error_wrap(err, "cannot import %s", file);
    }
    if (publish(&arrival, file, err) < 0)
        return -1;
    tell(&arrival);
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_string(report, "box", arrival.name);
        json_add_int(report, "files", arrival.files);
        json_add_string(report, "base_commit", json_get_string(arrival.manifest, "base_commit"));
        cli_print_json(report);
    }
    return 0;
}

const struct cli_command cli_import = {
    .name = "import",
    .operands = "FILE",
    .summary = "Make a box of a file from 'cordon export'. It grants nothing, and its verdict\n"
               "counts only once 'cordon verify' has given it here. '-' is standard input.",
    .min_operands = 1,
    .max_operands = 1,
    .json = true,
    .run = run,
};
