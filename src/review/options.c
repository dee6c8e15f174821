#include "review/options.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"
#include "review/changes/held.h"

#include <errno.h>

static const struct {
    const char *option;
    enum review_choice choice;
} choices[] = {
    {"keep-host", REVIEW_KEEP_HOST}, {"take-box", REVIEW_TAKE_BOX}, {"markers", REVIEW_MARKERS}};

/* An absolute path may reach the workspace through a link, as /home does on some systems. */
static char *follow_to_workspace(const char *path, const char *root)
{
    for (const char *end = path; *end;) {
        end += 1 + strcspn(end + 1, "/");
        AUTO_FREE char *start = xstrndup(path, (size_t)(end - path));
        AUTO_FREE char *real = realpath(start, NULL);
        if (real && path_below(real, root))
            return path_join(path_below(real, root), end + (*end == '/'));
    }
    return NULL;
}

static int add_path(const struct workspace *workspace, const char *operand, struct strv *paths,
                    struct error *err)
{
    if (!*operand)
        return error_usage(err, "an empty string is not a path");
    AUTO_FREE char *path = path_absolute(workspace->cwd, operand);
    const char *below = path_below(path, workspace->root);
    char *relative = below ? xstrdup(below) : follow_to_workspace(path, workspace->root);
    if (!relative)
        return error_usage(err, "%s is outside the workspace %s", operand, workspace->root);
    strv_add_owned(paths, relative);
    return 0;
}

int cli_review_parse(const struct cli_args *args, struct cli_review *out, struct error *err)
{
    struct review_request *request = &out->request;
    *request = (struct review_request){
        .from = REVIEW_HOST,
        .to = BOX_PRESENT,
        .ignored = cli_flag(args, "ignored"),
        .held = cli_flag(args, "held"),
        .policy = &out->policy,
    };
    for (size_t i = 0; i < ARRAY_LEN(choices); i++) {
        if (!cli_flag(args, choices[i].option))
            continue;
        if (request->choice)
            return error_usage(err, "give only one of --keep-host, --take-box and --markers");
        request->choice = choices[i].choice;
    }
    if (cli_find_workspace(args, &out->workspace, err) < 0)
        return -1;
    for (size_t i = 0; i < args->operands.len; i++)
        if (add_path(&out->workspace, args->operands.items[i], &request->paths, err) < 0)
            return -1;
    AUTO_STRV excluded = {0};
    cli_values(args, "exclude", &excluded);
    for (size_t i = 0; i < excluded.len; i++) {
        /* As in a .gitignore, a bare name matches at any depth. */
        const char *glob = excluded.items[i];
        size_t len = strcspn(glob, "/");
        if (len && (!glob[len] || !glob[len + 1]) && strspn(glob, ".") != len)
            strv_printf(&request->excluded, "**/%.*s", (int)len, glob);
        else if (add_path(&out->workspace, glob, &request->excluded, err) < 0)
            return -1;
    }
    /* A commit cannot be taken in part, and naming paths leaves the commits in the box. */
    if (!request->paths.len && (excluded.len || cli_flag(args, "patch")))
        strv_add(&request->paths, "");
    return 0;
}

int cli_review_open_box(const struct cli_args *args, int flags, struct cli_review *out,
                        struct error *err)
{
    AUTO_ERROR failure = {0};
    out->owns_box = flags & BOX_OWN;
    if (cli_open_box(args, flags, &out->box, &failure) == 0)
        return 0;
    return failure.code == ENOENT && cli_box_is_default(args) ? 0 : error_move(err, &failure);
}

static int find_snapshot(const struct cli_args *args, const char *option, struct box *box, int *id,
                         struct error *err)
{
    const char *name = cli_value(args, option);
    if (!name || (!box && streq(name, "base")))
        return 0;
    if (!box)
        return error_set(err, "there is no snapshot %s: nothing has run in this box yet", name);
    return box_find_snapshot(box, name, id, err);
}

int cli_review_check_paths(const struct cli_args *args, const struct cli_review *state,
                           struct error *err)
{
    for (size_t i = 0; i < args->operands.len; i++) {
        const char *name = state->request.paths.items[i];
        AUTO_FREE char *path = path_join(state->workspace.root, name);
        if (lstat(path, &(struct stat){0}) == 0 || review_has_match(&state->review, name))
            continue;
        error_set(err, "%s matches nothing on the host or in the box", args->operands.items[i]);
        const char *branch = cli_value(args, "branch");
        return branch && !*branch ? error_hint(err, "a branch is named as --branch=NAME") : -1;
    }
    return 0;
}

int cli_review_list(const struct cli_args *args, struct cli_review *out, struct error *err)
{
    const char *other = cli_value(args, "against");
    if (other && !out->box)
        return error_set(err, "nothing has run in this box yet");
    if (other) {
        out->request.from = BOX_PRESENT;
        if (box_open(&out->workspace, other, 0, &out->request.from_box, err) < 0)
            return -1;
    }
    if (find_snapshot(args, "from", other ? out->request.from_box : out->box, &out->request.from,
                      err) < 0 ||
        find_snapshot(args, "to", out->box, &out->request.to, err) < 0)
        return -1;
    if (!out->box)
        return cli_review_check_paths(args, out, err);
    if (cli_load_policy(args, &out->workspace, "default", &out->policy, err) < 0 ||
        review_commits_open(out->box, out->owns_box, &out->request, &out->review, &out->commits,
                            err) < 0)
        return -1;
    if (box_is_torn(out->box))
        remark("warning: a power cut may have damaged files in this box; read the diff with care");
    const char *git_folder = review_describe_git_folder(&out->review);
    if (git_folder)
        remark("%s", git_folder);
    return cli_review_check_paths(args, out, err);
}

int cli_review_read(const struct cli_args *args, struct cli_review *out, struct error *err)
{
    if (cli_review_parse(args, out, err) < 0 || cli_review_open_box(args, 0, out, err) < 0)
        return -1;
    return cli_review_list(args, out, err);
}

void cli_review_free(struct cli_review *state)
{
    review_close(&state->review);
    review_commits_close(&state->commits);
    box_close(&state->box);
    box_close(&state->request.from_box);
    strv_free(&state->request.paths);
    strv_free(&state->request.excluded);
    policy_free(&state->policy);
    workspace_free(&state->workspace);
}

cJSON *cli_review_report(const struct cli_args *args, const struct cli_review *state)
{
    cJSON *report = cJSON_CreateObject();
    json_add_string(report, "box", state->box ? box_name(state->box) : cli_box_name(args));
    json_add_bool(report, "torn", state->box && box_is_torn(state->box));
    return report;
}
