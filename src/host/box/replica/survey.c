/* Finding the folders in which nothing has changed, which on most starts is all of them. It lists
 * none: a folder whose stamp is the same has the same names. */
#include "common/base/fs.h"
#include "common/base/parallel.h"
#include "common/base/path.h"
#include "host/box/replica/internal.h"

#include <fcntl.h>

enum { FOLDERS_PER_TASK = 8 };

struct survey {
    const struct table *folders;
    int top;
    const char *below;
    bool of_host;
};

static bool is_as_listed(const struct survey *survey, int dir, const struct manifest_entry *entry)
{
    const struct manifest_facts *facts = &entry->facts;
    struct stat st;
    if (fstatat(dir, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (!survey->of_host)
        return !(facts->flags & MANIFEST_LIVE) && manifest_is_current(facts, &st);
    return S_ISDIR(st.st_mode) ? st.st_mode == facts->mode : manifest_stamp(&st) == facts->source;
}

static bool is_unchanged(const struct survey *survey, const char *path,
                         const struct manifest_folder *folder)
{
    uint64_t stamp = survey->of_host ? folder->stamps.source : folder->stamps.copy;
    if (!stamp)
        return false;
    AUTO_FD dir = fs_open_beneath(survey->top, path, O_PATH | O_DIRECTORY, 0);
    struct stat st;
    if (dir < 0 || fstat(dir, &st) < 0 || manifest_stamp(&st) != stamp)
        return false;
    FOR_EACH(entry, folder->entries, folder->count)
        if (!is_as_listed(survey, dir, entry))
            return false;
    return true;
}

static void survey_some(void *context, size_t task, size_t worker)
{
    const struct survey *survey = context;
    const struct table *folders = survey->folders;
    (void)worker;
    for (size_t i = task * FOLDERS_PER_TASK; i < (task + 1) * FOLDERS_PER_TASK && i < folders->cap;
         i++) {
        struct manifest_folder *folder = folders->slots[i].value;
        if (folder && path_below(folders->slots[i].key, survey->below))
            folder->is_unchanged = is_unchanged(survey, folders->slots[i].key, folder);
    }
}

void replica_survey(struct replica_job *job, const char *below, bool of_host)
{
    AUTO_FD host = of_host ? open("/", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    struct survey survey = {&job->manifest.folders, of_host ? host : job->tree, below, of_host};
    parallel_for_each(survey.folders->cap / FOLDERS_PER_TASK + 1, survey_some, &survey);
}
