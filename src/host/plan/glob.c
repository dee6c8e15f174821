/* Finds what a list of globs matches, reading only the folders that a wildcard needs. */
#include "host/plan/builder.h"

#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/policy/source.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

/* Each level holds a descriptor. */
enum { DEPTH_MAX = 256 };

/* One component of a glob. The next one follows it in the array. */
struct step {
    char *name;
    enum { STEP_LITERAL, STEP_WILD, STEP_DEEP } type;
    bool last;
    size_t glob;
};

struct steps {
    struct step *items;
    size_t count;
};

/* The steps that the entries of one folder may take. */
struct states {
    const struct step **items;
    size_t count;
};

static void free_steps(struct steps *steps)
{
    for (size_t i = 0; i < steps->count; i++)
        free(steps->items[i].name);
    free(steps->items);
}

static void free_states(struct states *states)
{
    free(states->items);
}

static void add_steps(struct steps *steps, const char *text, size_t glob)
{
    AUTO_STRV names = {0};
    strv_split(&names, text, strlen(text), '/');
    /* To match a folder is to match all that it holds. */
    while (names.len && streq(names.items[names.len - 1], "**"))
        strv_remove(&names, names.len - 1);
    if (!names.len)
        strv_add(&names, "*");
    for (size_t i = 0; i < names.len; i++) {
        const char *name = names.items[i];
        *PUSH(steps->items, steps->count) = (struct step){
            xstrdup(name),
            streq(name, "**")        ? STEP_DEEP
            : strpbrk(name, "*?[\\") ? STEP_WILD
                                     : STEP_LITERAL,
            i == names.len - 1,
            glob,
        };
    }
}

static void add_state(struct states *states, const struct step *step)
{
    for (size_t i = 0; i < states->count; i++)
        if (states->items[i] == step)
            return;
    *PUSH(states->items, states->count) = step;
    if (step->type == STEP_DEEP)
        add_state(states, step + 1);
}

static bool step_matches(const struct step *step, const char *name)
{
    if (step->type == STEP_DEEP)
        return false;
    if (*step->name != *name && !strchr("*?[\\", *step->name))
        return false;
    /* A name such as "[id].js" matches itself. */
    return streq(step->name, name) || (step->type == STEP_WILD && !fnmatch(step->name, name, 0));
}

static void walk_folder(const struct plan_glob_walk *walk, int parent, const char *name,
                        const char *path, const struct states *states, int depth);

static void visit(const struct plan_glob_walk *walk, int dir, const char *folder, const char *name,
                  unsigned char type, const struct states *states, int depth)
{
    struct stat st;
    if (type == DT_UNKNOWN) {
        if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            return;
        type = IFTODT(st.st_mode);
    }
    AUTO_FREE char *path = type == DT_DIR ? path_join(folder, name) : NULL;
    bool deep = path && !streq(name, ".git") && !(walk->prune && walk->prune(walk->context, path));
    CLEANUP(free_states) struct states next = {0};
    for (size_t i = 0; i < states->count; i++) {
        const struct step *step = states->items[i];
        if (step->type == STEP_DEEP && deep)
            add_state(&next, step);
        if (!step_matches(step, name))
            continue;
        path = path ? path : path_join(folder, name);
        if (step->last)
            walk->found(walk->context, path, step->glob, type == DT_DIR);
        else if (type == DT_DIR || type == DT_LNK)
            add_state(&next, step + 1);
    }
    if (next.count && depth < DEPTH_MAX)
        walk_folder(walk, dir, name, path, &next, depth + 1);
}

static void walk_folder(const struct plan_glob_walk *walk, int parent, const char *name,
                        const char *path, const struct states *states, int depth)
{
    bool listing = false;
    for (size_t i = 0; i < states->count; i++)
        listing = listing || states->items[i]->type != STEP_LITERAL;
    AUTO_FD dir = listing ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    DIR *stream = dir < 0 ? NULL : fdopendir(dir);
    if (stream) {
        fd_take(&dir);
        for (const struct dirent *entry; (entry = readdir(stream));)
            if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
                visit(walk, dirfd(stream), path, entry->d_name, entry->d_type, states, depth);
        closedir(stream);
        return;
    }
    /* A folder that cannot be listed may still be searched. */
    fd_close(&dir);
    dir = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; dir >= 0 && i < states->count; i++)
        if (states->items[i]->type == STEP_LITERAL)
            visit(walk, dir, path, states->items[i]->name, DT_UNKNOWN, states, depth);
}

static void walk_from(const struct plan_glob_walk *walk, const char *start,
                      const struct steps *steps)
{
    CLEANUP(free_states) struct states states = {0};
    for (size_t i = 0; i < steps->count; i++)
        if (!i || steps->items[i - 1].last)
            add_state(&states, &steps->items[i]);
    if (states.count)
        walk_folder(walk, AT_FDCWD, start, start, &states, 0);
}

static void walk_alone(const struct plan_glob_walk *walk, const char *start, const char *rest,
                       size_t glob)
{
    if (strpbrk(rest, "*?[\\")) {
        CLEANUP(free_steps) struct steps steps = {0};
        add_steps(&steps, rest, glob);
        walk_from(walk, start, &steps);
        return;
    }
    AUTO_FREE char *path = path_join(start, rest);
    struct stat st;
    if (lstat(path, &st) == 0) {
        AUTO_FREE char *plain = path_absolute("/", path);
        walk->found(walk->context, plain, glob, S_ISDIR(st.st_mode));
    }
}

void plan_glob(const struct plan_builder *builder, const struct plan_glob_walk *walk)
{
    CLEANUP(free_steps) struct steps shared = {0};
    AUTO_FREE char *workspace = policy_escape_glob(builder->site->workspace);
    for (size_t i = 0; i < walk->globs->len; i++) {
        const char *glob = walk->globs->items[i], *rest = NULL;
        if (*glob == '!' || !plan_may_exist(builder, glob))
            continue;
        if (text_after(glob, "~/")) {
            if (builder->host_home)
                walk_alone(walk, builder->host_home, glob + 2, i);
            continue;
        }
        AUTO_FREE char *start = policy_split_path(glob, &rest);
        if (start && *start) {
            walk_alone(walk, start, rest, i);
        } else if (start) {
            AUTO_FREE char *whole = path_absolute(workspace, glob);
            if ((rest = path_below(whole, workspace)))
                add_steps(&shared, rest, i);
            else
                walk_alone(walk, "/", whole + 1, i);
        }
    }
    if (!builder->skips_workspace)
        walk_from(walk, builder->site->workspace, &shared);
}

static void collect(void *context, const char *path, size_t glob, bool folder)
{
    (void)glob, (void)folder;
    strv_add(context, path);
}

void plan_glob_paths(const struct plan_builder *builder, const struct strv *globs,
                     struct strv *paths)
{
    plan_glob(builder, &(struct plan_glob_walk){globs, collect, NULL, paths});
}
