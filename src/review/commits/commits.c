#include "review/commits/commits.h"

#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/git/id.h"
#include "review/commits/host_git.h"

enum { MAX_TIPS = 1000, MAX_SHOWN = 20, MAX_LOG = 64 << 20 };

enum state_kind { NOT_STATE, STATE_REF, STATE_OTHER };

static enum state_kind classify(const struct box_repo *repo, const char *path)
{
    static const struct {
        const char *name;
        bool is_common;
        enum state_kind kind;
    } places[] = {
        {"HEAD", false, STATE_REF},        {"refs/heads", true, STATE_REF},
        {"packed-refs", true, STATE_REF},  {"reftable", true, STATE_REF},
        {"index", false, STATE_OTHER},     {"ORIG_HEAD", false, STATE_OTHER},
        {"logs/HEAD", false, STATE_OTHER}, {"logs/refs/heads", true, STATE_OTHER},
    };
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        const char *rest =
            path_below(path, places[i].is_common ? repo->common_path : repo->git_path);
        if (rest && path_below(rest, places[i].name))
            return places[i].kind;
    }
    return NOT_STATE;
}

bool review_commits_list_state(const struct box_view *view, const struct box_repo *repo,
                               struct strv *paths)
{
    bool has_ref = false;
    for (size_t i = 0; i < view->count; i++) {
        const struct box_entry *entry = &view->entries[i];
        enum state_kind kind = classify(repo, entry->path);
        if (kind != NOT_STATE)
            strv_add(paths, entry->path);
        has_ref = has_ref || (kind == STATE_REF && entry->now.type == BOX_FILE);
    }
    return has_ref;
}

int review_commits_list_known(const struct workspace *workspace, const struct box_repo *repo,
                              struct buf *out, struct error *err)
{
    if (review_host_git(workspace, repo, REVIEW_ARGS("for-each-ref", "--format=^%(objectname)"),
                        NULL, out, err) < 0)
        return -1;
    AUTO_FREE char *head = review_host_git_line(
        workspace, repo, REVIEW_ARGS("rev-parse", "-q", "--verify", "HEAD"), NULL);
    if (head)
        buf_printf(out, "^%s\n", head);
    return 0;
}

/* `line` is "ID REF", as the jail printed it. */
static int add_tip(struct review_commits *commits, const struct box_repo *repo, const char *line,
                   const struct buf *known, struct error *err)
{
    size_t len = strcspn(line, " ");
    if (!git_is_object_id(line, len) || !line[len] ||
        (!streq(line + len + 1, "HEAD") && !text_after(line + len + 1, "refs/heads/")))
        return 0;
    AUTO_FREE char *id = xstrndup(line, len);
    if (strstr(buf_str(known), id))
        return 0;
    AUTO_BUF input = {0};
    AUTO_BUF log = {0};
    buf_printf(&input, "%s\n%s", id, buf_str(known));
    const struct review_git_call call = {
        .args = REVIEW_ARGS("log", "--no-show-signature", "--format=%H %s", "--ignore-missing",
                            "--stdin"),
        .folder = repo->folder,
        .input = &input,
        .output = &log,
        .max_output = MAX_LOG,
        .may_fail = true,
    };
    int status = review_git_run(commits->git, &call, err);
    if (status > 0) {
        AUTO_FREE char *name = text_printable_name(line + len + 1);
        remark("warning: git cannot read the box's commits on %s, so they are neither listed nor "
               "applied; the host may have pruned a commit that they rest on",
               name);
    }
    if (status != 0 || !log.len)
        return status < 0 ? -1 : 0;
    if (commits->count == MAX_TIPS) {
        error_set(err, "it has more than %d branches with new commits", MAX_TIPS);
        return error_hint(err, "delete some with 'cordon run -- git branch -D NAME...'");
    }
    struct review_tip *tip = PUSH(commits->tips, commits->count);
    *tip = (struct review_tip){.repo = repo, .ref = xstrdup(line + len + 1), .id = TAKE(id)};
    strv_split(&tip->commits, log.data, log.len, '\n');
    return 0;
}

static int find_tips(struct review_commits *commits, const struct workspace *workspace,
                     const struct box_repo *repo, struct error *err)
{
    AUTO_BUF refs = {0};
    const struct review_git_call call = {
        .script = "git for-each-ref --format='%(objectname) %(refname)' refs/heads || exit\n"
                  "git symbolic-ref -q HEAD >/dev/null || echo \"$(git rev-parse HEAD) HEAD\"",
        .folder = repo->folder,
        .output = &refs,
        .max_output = MAX_LOG,
        .may_fail = true,
    };
    int status = review_git_run(commits->git, &call, err);
    if (status > 0)
        remark("git cannot read the box's copy of %s, so no commit in it is listed or applied",
               repo->git_dir);
    if (status != 0)
        return status < 0 ? -1 : 0;
    AUTO_BUF known = {0};
    AUTO_STRV lines = {0};
    if (review_commits_list_known(workspace, repo, &known, err) < 0)
        return -1;
    strv_split(&lines, refs.data, refs.len, '\n');
    for (size_t i = 0; i < lines.len; i++)
        if (add_tip(commits, repo, lines.items[i], &known, err) < 0)
            return -1;
    return 0;
}

int review_commits_find(struct box *box, const struct policy *policy, struct review_commits *out,
                        struct error *err)
{
    AUTO_REVIEW_COMMITS found = {.repos = box_repos_find(box_workspace(box))};
    const struct box_repo *top = found.repos.count ? &found.repos.items[0] : NULL;
    AUTO_VIEW view = {0};
    if (top && (box_is_busy(box) || box_has_path(box, top->volume, top->common_path)) &&
        box_view_open(box, BOX_PRESENT, top->volume, &view, err) < 0)
        return -1;
    for (size_t i = 0; i < found.repos.count; i++) {
        AUTO_STRV paths = {0};
        if (!review_commits_list_state(&view, &found.repos.items[i], &paths))
            continue;
        if ((!found.git && review_git_open(box, BOX_PRESENT, policy, &found.git, err) < 0) ||
            find_tips(&found, box_workspace(box), &found.repos.items[i], err) < 0)
            return error_wrap(err, "cannot list the commits in box '%s'", box_name(box));
    }
    *out = found;
    found = (struct review_commits){0};
    return 0;
}

static const char *subject_of(const char *commit)
{
    const char *space = strchr(commit, ' ');
    return space ? space + 1 : "";
}

void review_commits_write(const struct review_commits *commits, FILE *out)
{
    for (size_t i = 0; i < commits->count; i++) {
        const struct review_tip *tip = &commits->tips[i];
        const char *branch = text_after(tip->ref, "refs/heads/");
        AUTO_STRV lines = {0};
        strv_printf(&lines, "%zu commit%s on %s%s%s:", tip->commits.len,
                    text_plural(tip->commits.len), branch ? branch : "a detached HEAD",
                    *tip->repo->folder ? " in " : "", tip->repo->folder);
        for (size_t j = 0; j < tip->commits.len && j < MAX_SHOWN; j++)
            strv_printf(&lines, "  %.7s %.200s", tip->commits.items[j],
                        subject_of(tip->commits.items[j]));
        if (tip->commits.len > MAX_SHOWN)
            strv_printf(&lines, "  and %zu more", tip->commits.len - MAX_SHOWN);
        for (size_t j = 0; j < lines.len; j++) {
            AUTO_FREE char *shown = text_printable_name(lines.items[j]);
            fprintf(out, "%s\n", shown);
        }
    }
}

void review_commits_json(const struct review_commits *commits, cJSON *report)
{
    cJSON *list = json_add(report, "commits", cJSON_CreateArray());
    for (size_t i = 0; i < commits->count; i++) {
        const struct review_tip *tip = &commits->tips[i];
        for (size_t j = 0; j < tip->commits.len; j++) {
            const char *commit = tip->commits.items[j];
            cJSON *item = json_add(list, NULL, cJSON_CreateObject());
            json_add_bytes(item, "id", commit, strcspn(commit, " "));
            json_add_string(item, "subject", subject_of(commit));
            json_add_path(item, "ref", tip->ref);
            json_add_path(item, "repository", tip->repo->folder);
        }
    }
}

void review_commits_free(struct review_commits *commits)
{
    for (size_t i = 0; i < commits->count; i++) {
        free(commits->tips[i].ref);
        free(commits->tips[i].id);
        strv_free(&commits->tips[i].commits);
    }
    free(commits->tips);
    review_git_close(&commits->git);
    box_repos_free(&commits->repos);
    *commits = (struct review_commits){0};
}
