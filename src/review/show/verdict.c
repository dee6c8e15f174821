#include "review/show/verdict.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/git/index.h"
#include "review/show/summary.h"

#include <fcntl.h>

enum { MAX_RECORD = 16 << 20 };

char *review_digest_changes(const struct review *review, struct error *err)
{
    struct review_digest digest;
    review_digest_start(&digest, REVIEW_SHA256);
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        if (!change->selected || change->implied)
            continue;
        AUTO_FREE char *name = review_version_name(&change->after, REVIEW_SHA256, err);
        if (!name)
            return NULL;
        AUTO_FREE char *entry =
            xasprintf("%d %o %d %s %s", change->after.node.type, change->after.node.mode & 0100,
                      change->conflict != REVIEW_NO_CONFLICT, name, change->path);
        review_digest_add(&digest, entry, strlen(entry) + 1);
    }
    return review_digest_finish(&digest);
}

struct search {
    int root;
    int64_t since_ns;
    char *edited;
};

static void look_at(void *context, const struct git_index_entry *entry)
{
    struct search *search = context;
    struct stat st;
    if (!search->edited && fs_stat_beneath(search->root, entry->path, &st) == 0 &&
        !S_ISDIR(st.st_mode) && clock_ns_of(st.st_ctim) > search->since_ns)
        search->edited = text_printable_name(entry->path);
}

/* The checks saw the host's files beneath the patch. */
static char *find_host_edit(const struct review *review, int64_t since_ms)
{
    const char *git_dir = box_workspace(review->box)->git_dir;
    AUTO_FREE char *path = git_dir ? path_join(git_dir, "index") : NULL;
    AUTO_FD index = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct search search = {review->root, since_ms * 1000000};
    if (index >= 0)
        git_index_visit(index, look_at, &search);
    return search.edited;
}

int review_verdict_read(const struct review *review, cJSON **out, struct error *err)
{
    AUTO_FREE char *path =
        review->box ? path_join(box_folder(review->box), "agent/verdict.json") : NULL;
    AUTO_JSON *record = NULL;
    *out = NULL;
    if (!path || !review_tally(review).selected ||
        json_read_file(AT_FDCWD, path, MAX_RECORD, &record, NULL) < 0 ||
        json_is(record, "outcome", "interrupted"))
        return 0;
    AUTO_FREE char *digest = review_digest_changes(review, err);
    if (!digest)
        return -1;
    bool same = streq(digest, json_get_string(record, "digest") ?: "");
    AUTO_FREE char *edited =
        same ? find_host_edit(review, json_get_int(record, "time_ms", 0)) : NULL;
    AUTO_FREE char *stale =
        json_is(record, "outcome", "imported")
            ? xstrdup("the box was imported, and has not been checked here")
        : !same ? xstrdup("these are not the changes that were checked")
        : json_get_bool(record, "partial", false)
            ? xstrdup("it is of the last task alone, and the box held changes before that")
        : edited ? xasprintf("%s has changed on the host since", edited)
                 : NULL;
    *out = cJSON_CreateObject();
    json_add_string(*out, "outcome", json_get_string(record, "outcome") ?: "error");
    json_add_string(*out, "reason", json_get_string(record, "reason") ?: "");
    json_add_bool(*out, "proof", json_get_bool(record, "proof", false));
    json_add_bool(*out, "holds", !stale);
    json_add_string(*out, "stale", stale);
    return 0;
}

void review_verdict_remark(const cJSON *verdict)
{
    const char *outcome = json_get_string(verdict, "outcome");
    const char *stale = json_get_string(verdict, "stale");
    AUTO_FREE char *reason = text_printable_name(json_get_string(verdict, "reason") ?: "");
    if (json_is(verdict, "outcome", "imported"))
        remark("%s; see 'cordon verify'", stale);
    else if (stale)
        remark("the last verdict, %s, no longer holds: %s; see 'cordon verify'", outcome, stale);
    else if (outcome)
        remark("the last verdict still holds: %s: %s", outcome, reason);
}
