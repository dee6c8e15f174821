#include "host/secrets/scan.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/git/folder.h"
#include "host/secrets/cache.h"
#include "host/secrets/find.h"
#include "host/secrets/scrub.h"
#include "host/secrets/tracked.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    WHOLE_MAX = 64 << 20, /* of a larger file, which is data, only the start is read */
    SNIFFED = 4096,       /* bytes that tell text from the rest */
    BUILT_DEPTH = 2,      /* as in vendor/OWNER/NAME */
    OUTPUT_DEPTH = 5,     /* as in .next/standalone/apps/NAME/config */
    FEW_FOLDERS = 16,     /* in one folder; more are a tool's own, and cost every start a stat */
    TOOLCHAIN_DEPTH = 5,  /* as in envs/NAME/etc/conda/activate.d */
    PACKAGES_MIN = 200,   /* entries of a folder in a toolchain, which no person made */
    NO_INDEX = 2,         /* a stamp that no file has */
};

enum { TYPE_FOLDER, TYPE_FILE, TYPE_JUDGED /* by its name alone */ };
enum { MARK_WORK_TREE = 1, MARK_GIT = 2, MARK_BUILT = 4, MARK_PROJECT = 8, MARK_SCRUB = 16 };

static const char NAMED[] = "its name marks a credential";
static const char UNKNOWN[] = "git does not need it";
static const char UNREADABLE[] = "it could not be read";

struct work_tree {
    struct tracked tracked;
    size_t start; /* of the paths within it, in the scan's path */
    uint64_t index_stamp;
};

struct scan {
    const struct scan_request *request;
    const struct secret_rules *rules;
    int root;
    size_t start;    /* of the paths below the root */
    struct buf path; /* of the entry at hand */
    struct buf records;
    int64_t now_ns;
};

struct folder {
    enum scan_area area;
    int depth; /* within the area */
    struct work_tree *tree;
    struct dirent **names;
    int count; /* -1 until it is listed */
    int folder_count;
};

static void free_names(struct folder *folder)
{
    for (int i = 0; i < folder->count; i++)
        free(folder->names[i]);
    free(folder->names);
}

static const char *relative(const struct scan *scan, size_t start)
{
    return scan->path.len > start ? scan->path.data + start : ".";
}

static void report(const struct scan *scan, enum scan_finding finding, const char *why)
{
    scan->request->found(scan->request->context, finding, scan->path.data, why);
}

static size_t enter(struct scan *scan, const char *name)
{
    size_t before = scan->path.len;
    buf_add_char(&scan->path, '/');
    buf_add_str(&scan->path, name);
    return before;
}

/* A failure is not taken for absence. A jail can change the mode of what is the user's, and open
 * names in a folder that it cannot list. */
static const char *explain_errno(const struct scan *scan)
{
    struct stat st;
    if (errno != EACCES)
        return errno == ENOENT || errno == ENAMETOOLONG ? "" : UNREADABLE;
    bool in_reach = lstat(scan->path.data, &st) == 0 &&
                    (st.st_uid == geteuid() || access(scan->path.data, X_OK) == 0);
    return in_reach ? UNREADABLE : "";
}

void scan_scrub(const struct secret_rules *rules, const char *path, struct buf *text)
{
    /* A reflog is named after its branch. */
    bool is_log = strstr(path, "/logs/") != NULL;
    scrub_text(rules, is_log ? SECRET_CODE : secret_syntax_of(rules, path_name(path), text), text);
}

static int read_start(const struct scan *scan, bool whole, struct buf *text, bool *is_text)
{
    AUTO_FD fd = openat(scan->root, relative(scan, scan->start),
                        O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : fd_read_some(fd, text, SNIFFED);
    const char *start = buf_str(text);
    *is_text = strlen(start) == text->len || text_after(start, "\xff\xfe") ||
               text_after(start, "\xfe\xff") ||
               secret_is_listed(scan->rules->files, "holding_text", start);
    struct stat st;
    whole = whole && got == SNIFFED && fstat(fd, &st) == 0 && st.st_size <= WHOLE_MAX;
    while (got > 0 && *is_text && text->len < (whole ? WHOLE_MAX : FS_REGULAR_MAX))
        got = fd_read_some(fd, text, text->len);
    return got < 0 ? -1 : 0;
}

/* Past its start, a long text is searched only for what is quick to find. */
static char *judge_text(const struct scan *scan, enum secret_syntax syntax, const struct buf *text)
{
    struct buf start = *text;
    start.len = text->len < FS_REGULAR_MAX ? text->len : FS_REGULAR_MAX;
    struct secret_match match = {0};
    bool found = secret_find(scan->rules, syntax, &start, &match);
    if (!found && start.len < text->len) {
        match.end = start.len;
        found = secret_find(scan->rules, SECRET_OUTPUT, text, &match);
    }
    return found ? xasprintf("it holds %s", match.what) : xstrdup("");
}

static bool is_copied_settings(const struct scan *scan, const char *name)
{
    return secret_is_listed(scan->rules->files, "copied_settings", name);
}

/* A build's copy of a tracked file tells the jail nothing new. */
static bool is_copy(const struct scan *scan, struct work_tree *tree, const struct buf *text)
{
    AUTO_FREE char *root = tree ? xstrndup(scan->path.data, tree->start) : NULL;
    return root && tracked_has_original(&tree->tracked, root, path_name(scan->path.data), text);
}

/* Returns why the file is a credential, or "", for the caller to free. */
static char *judge_file(const struct scan *scan, struct work_tree *tree, struct scan_record *record)
{
    AUTO_BUF text = {0};
    bool is_text = false;
    const char *path = relative(scan, scan->start);
    const char *failure = read_start(scan, record->area == SCAN_SOURCE, &text, &is_text) < 0
                              ? explain_errno(scan)
                              : "";
    if (*failure) {
        record->stamp = 0;
        return xstrdup(failure);
    }
    if (record->area == SCAN_BUILT && is_copy(scan, tree, &text))
        return xstrdup("");
    if (is_text)
        json_decode_file(&text);
    if (record->area != SCAN_GIT_TEXT && secret_file_is_named(scan->rules, path, &text))
        return xstrdup(NAMED);
    if (!is_text)
        return xstrdup("");
    if (record->area == SCAN_BUILT && !is_copied_settings(scan, path_name(path)))
        return judge_text(scan, SECRET_OUTPUT, &text);
    if (record->area == SCAN_SOURCE || record->area == SCAN_BUILT)
        return judge_text(scan, secret_syntax_of(scan->rules, path_name(path), &text), &text);
    AUTO_BUF clean = {0};
    buf_add(&clean, buf_str(&text), text.len);
    scan_scrub(scan->rules, scan->path.data, &clean);
    record->marks = MARK_SCRUB;
    return xstrdup(buf_equal(&text, &clean) ? "" : "it holds a credential");
}

/* The cache's stamps have just been checked. */
static uint64_t find_stamp(const struct scan *scan, const struct scan_record *old)
{
    struct stat st;
    if (old && old->stamp)
        return old->stamp;
    return fstatat(scan->root, relative(scan, scan->start), &st, AT_SYMLINK_NOFOLLOW) == 0
               ? scan_stamp(&st, scan->now_ns)
               : 0;
}

static void visit_file(struct scan *scan, struct work_tree *tree, const struct scan_record *entry,
                       const struct scan_record *old)
{
    struct scan_record record = {find_stamp(scan, old), .type = TYPE_FILE, .area = entry->area};
    bool same = old && record.stamp && old->stamp == record.stamp;
    AUTO_FREE char *judged = same ? NULL : judge_file(scan, tree, &record);
    const char *why = same ? scan_record_why(old) : judged;
    record.marks = same ? old->marks : record.marks;
    scan_record_add(&scan->records, &record, entry->text, why);
    if (*why)
        report(scan, record.marks & MARK_SCRUB ? SCAN_SCRUB : SCAN_HIDE, why);
}

static bool is_tracked(const struct scan *scan, const struct folder *folder)
{
    return folder->tree && tracked_has(&folder->tree->tracked, relative(scan, folder->tree->start));
}

static int is_entry(const struct dirent *entry)
{
    return !streq(entry->d_name, ".") && !streq(entry->d_name, "..");
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int list_folder(const struct scan *scan, struct folder *folder)
{
    if (folder->count < 0)
        folder->count = scandir(scan->path.data, &folder->names, is_entry, by_name);
    folder->folder_count = 0;
    for (int i = 0; i < folder->count; i++) {
        struct dirent *entry = folder->names[i];
        struct stat st;
        AUTO_FREE char *path =
            entry->d_type == DT_UNKNOWN ? path_join(scan->path.data, entry->d_name) : NULL;
        if (path)
            entry->d_type = lstat(path, &st) == 0 ? IFTODT(st.st_mode) : DT_REG;
        folder->folder_count += entry->d_type == DT_DIR;
    }
    return folder->count;
}

static bool has_name(const struct folder *folder, const char *name)
{
    for (int i = 0; i < folder->count; i++)
        if (streq(folder->names[i]->d_name, name))
            return true;
    return false;
}

static bool has_listed(const struct folder *folder, const cJSON *section, const char *list)
{
    const cJSON *name = NULL;
    cJSON_ArrayForEach(name, json_get(section, list))
        if (has_name(folder, name->valuestring))
            return true;
    return false;
}

/* What a folder's names say that it is. */
static uint8_t find_marks(const struct scan *scan, const struct folder *folder)
{
    if (folder->area == SCAN_GIT || folder->area == SCAN_GIT_TEXT)
        return 0;
    if (has_name(folder, "HEAD") && (has_name(folder, "commondir") || has_name(folder, "objects")))
        return MARK_GIT;
    return (has_name(folder, ".git") ? MARK_WORK_TREE : 0) |
           (has_listed(folder, scan->rules->folders, "built_marks") ? MARK_BUILT : 0) |
           (has_listed(folder, scan->rules->files, "manifests") ? MARK_PROJECT : 0);
}

/* The choose_ functions take an entry as its folder's listing has it, and return NULL to pass it
 * over, "" to look into it, or why it is to be hidden as it is. */

static const char *choose_in_git(const struct scan *scan, const char *name,
                                 struct scan_record *entry)
{
    const cJSON *git = scan->rules->git;
    if (secret_is_listed(git, "shown", name))
        return NULL;
    if (secret_is_listed(git, "scrubbed", name))
        entry->area = SCAN_GIT_TEXT;
    else if (secret_is_listed(git, "repositories", name))
        entry->area = SCAN_GIT_SET;
    else if (!secret_is_listed(git, "nested", name))
        return UNKNOWN;
    return entry->type == TYPE_JUDGED ? NULL : "";
}

/* Whether the entry at hand, in a build folder, lies among other people's packages. */
static bool is_in_dependency(const struct scan *scan, const struct folder *folder)
{
    AUTO_STRV names = {0};
    strv_split(&names, scan->path.data, scan->path.len, '/');
    for (size_t up = 2; up <= (size_t)folder->depth + 2 && up <= names.len; up++)
        if (secret_is_listed(scan->rules->folders, "dependencies", names.items[names.len - up]))
            return true;
    return false;
}

/* A name that a person might choose as well needs a manifest beside it. */
static bool is_built(const struct scan *scan, const struct folder *parent, const char *name)
{
    const cJSON *folders = scan->rules->folders;
    if (!secret_is_listed(folders, "built", name) || is_tracked(scan, parent))
        return false;
    bool is_sure = !secret_is_listed(folders, "ambiguous", name);
    for (int i = 0; !is_sure && i < parent->count; i++)
        is_sure = secret_is_listed(folders, "built_by", parent->names[i]->d_name);
    return is_sure;
}

/* Packages and builds keep their test keys further down, and people drop theirs at the top. A
 * build also copies the project's own settings. */
static const char *choose_in_built(const struct scan *scan, const struct folder *folder,
                                   const char *name, const struct scan_record *entry)
{
    if (secret_is_listed(scan->rules->files, "in_builds", name))
        return NAMED;
    bool counts = folder->depth ? is_copied_settings(scan, name) && !is_in_dependency(scan, folder)
                                : !secret_is_listed(scan->rules->files, "fixtures", name);
    return counts && entry->type == TYPE_FILE && secret_is_likely_name(scan->rules, name) ? ""
                                                                                          : NULL;
}

static const char *choose_folder(const struct scan *scan, const struct folder *folder,
                                 const char *name, struct scan_record *entry)
{
    const cJSON *folders = scan->rules->folders;
    if (streq(name, ".git")) {
        entry->area = SCAN_GIT;
        return "";
    }
    if (secret_is_listed(folders, "packages", name))
        return NULL;
    bool is_narrow = folder->folder_count <= FEW_FOLDERS;
    if (folder->area == SCAN_BUILT) {
        bool goes_on = is_narrow && folder->depth < OUTPUT_DEPTH && !is_in_dependency(scan, folder);
        return folder->depth < BUILT_DEPTH || goes_on ? "" : NULL;
    }
    if (folder->area == SCAN_LIBRARY)
        return is_narrow && !folder->depth && !secret_is_listed(folders, "in_toolchains", name)
                   ? ""
                   : NULL;
    if (folder->area == SCAN_TOOLCHAIN && !folder->depth &&
        secret_is_listed(folders, "libraries", name)) {
        entry->area = SCAN_LIBRARY;
        return "";
    }
    if (folder->area == SCAN_TOOLCHAIN) {
        /* The programs of versions that are not in use are many. */
        bool spared = secret_is_listed(folders, "in_toolchains", name) ||
                      (folder->depth && (streq(name, "bin") || folder->count > PACKAGES_MIN));
        return spared || folder->depth == TOOLCHAIN_DEPTH ? NULL : "";
    }
    if (is_built(scan, folder, name))
        entry->area = SCAN_BUILT;
    return "";
}

static const char *choose(const struct scan *scan, const struct folder *folder, const char *name,
                          struct scan_record *entry)
{
    if (folder->area == SCAN_GIT)
        return choose_in_git(scan, name, entry);
    if (folder->area == SCAN_GIT_SET)
        return entry->type == TYPE_FOLDER ? "" : NULL;
    if (folder->area == SCAN_GIT_TEXT)
        return entry->type == TYPE_JUDGED || text_ends_with(name, ".sample") ? NULL : "";
    if (entry->type == TYPE_FOLDER)
        return choose_folder(scan, folder, name, entry);
    if (folder->area == SCAN_BUILT)
        return choose_in_built(scan, folder, name, entry);
    if (folder->area == SCAN_LIBRARY)
        return entry->type == TYPE_FILE && secret_is_likely_name(scan->rules, name) ? "" : NULL;
    if (is_tracked(scan, folder) || secret_is_binary_name(scan->rules, name))
        return NULL;
    if (entry->type == TYPE_FILE)
        return "";
    return secret_file_is_named(scan->rules, relative(scan, scan->start), NULL) ? NAMED : NULL;
}

/* Makes a record for each entry that matters, below one that stands for the folder. */
static void choose_entries(struct scan *scan, const struct folder *folder, struct buf *entries)
{
    scan_record_add(entries, &(struct scan_record){0}, "", "");
    for (int i = 0; i < folder->count; i++) {
        const char *name = folder->names[i]->d_name;
        unsigned char type = folder->names[i]->d_type;
        struct scan_record entry = {
            .type = type == DT_DIR   ? TYPE_FOLDER
                    : type == DT_REG ? TYPE_FILE
                                     : TYPE_JUDGED,
            .area = folder->area,
        };
        size_t before = enter(scan, name);
        const char *why = choose(scan, folder, name, &entry);
        buf_truncate(&scan->path, before);
        entry.type = why && *why ? TYPE_JUDGED : entry.type;
        if (why)
            scan_record_add(entries, &entry, name, why);
    }
    scan_record_at(entries, 0)->size = (uint32_t)entries->len;
}

static void visit_folder(struct scan *scan, const struct folder *parent,
                         const struct scan_record *entry, const struct scan_record *old);

/* `entries` and `old` are the same record if the folder has not changed. */
static void visit_entries(struct scan *scan, const struct folder *folder,
                          const struct scan_record *entries, const struct scan_record *old)
{
    const struct scan_record *known = old ? scan_record_next(old, NULL) : NULL;
    for (const struct scan_record *entry = NULL; (entry = scan_record_next(entries, entry));) {
        while (known && strcmp(known->text, entry->text) < 0)
            known = scan_record_next(old, known);
        bool matches = known && streq(known->text, entry->text) && known->type == entry->type &&
                       known->area == entry->area;
        size_t before = enter(scan, entry->text);
        if (entry->type == TYPE_FOLDER) {
            visit_folder(scan, folder, entry, matches ? known : NULL);
        } else if (entry->type == TYPE_FILE) {
            visit_file(scan, folder->tree, entry, matches ? known : NULL);
        } else {
            scan_record_add(&scan->records, entry, entry->text, scan_record_why(entry));
            report(scan, SCAN_HIDE, scan_record_why(entry));
        }
        buf_truncate(&scan->path, before);
    }
}

/* A nested repository's pointer is not trusted, but all that it can decide is whether that
 * repository's own files are hidden. */
static void open_work_tree(const struct scan *scan, struct work_tree *tree)
{
    bool is_root = scan->path.len < scan->start;
    tree->start = scan->path.len + 1;
    tree->tracked.git_dir =
        is_root ? xstrdup_or_null(scan->request->git_dir) : git_folder_of(scan->path.data);
    AUTO_FREE char *index =
        tree->tracked.git_dir ? path_join(tree->tracked.git_dir, "index") : NULL;
    struct stat st;
    tree->index_stamp = index && stat(index, &st) == 0 ? scan_stamp(&st, scan->now_ns) : NO_INDEX;
}

/* The area that a folder's marks call for. One that git tracks stays what it is. */
static enum scan_area area_of(const struct scan *scan, const struct folder *folder, uint8_t marks)
{
    bool is_source = folder->area == SCAN_SOURCE;
    if ((marks & MARK_WORK_TREE) && (is_source || folder->area == SCAN_BUILT))
        return SCAN_SOURCE;
    if (!(marks & (MARK_GIT | MARK_BUILT)) || scan->path.len < scan->start ||
        (is_source && is_tracked(scan, folder)))
        return folder->area;
    return marks & MARK_GIT ? SCAN_GIT : is_source ? SCAN_BUILT : folder->area;
}

static void visit_folder(struct scan *scan, const struct folder *parent,
                         const struct scan_record *entry, const struct scan_record *old)
{
    const struct scan_request *request = scan->request;
    CLEANUP(free_names)
    struct folder folder = {entry->area, entry->area == parent->area ? parent->depth + 1 : 0,
                            parent->tree, .count = -1};
    struct scan_record record = {find_stamp(scan, old), .type = TYPE_FOLDER, .area = entry->area};
    bool skipped = streq(scan->path.data, request->state_dir) ||
                   (request->skipped && streq(scan->path.data, request->skipped));
    bool same = !skipped && old && record.stamp && old->stamp == record.stamp;
    const char *why =
        !same && !skipped && list_folder(scan, &folder) < 0 ? explain_errno(scan) : "";
    record.marks = same ? old->marks : find_marks(scan, &folder);

    struct work_tree own = {0};
    bool in_project = entry->area == SCAN_SOURCE || entry->area == SCAN_BUILT;
    if (in_project && (!*entry->text || (record.marks & MARK_WORK_TREE))) {
        open_work_tree(scan, &own);
        folder.tree = &own;
    }
    bool asks_git = folder.tree == &own || (folder.tree && entry->area == SCAN_SOURCE);
    record.index_stamp = asks_git ? folder.tree->index_stamp : NO_INDEX;
    if (old && record.index_stamp && old->index_stamp == record.index_stamp)
        record.tracked = old->tracked;
    else if (asks_git)
        record.tracked = tracked_hash(&folder.tree->tracked, relative(scan, folder.tree->start));
    same = same && old->tracked == record.tracked;
    folder.area = record.inner_area = same ? old->inner_area : area_of(scan, &folder, record.marks);
    folder.depth = folder.area == entry->area ? folder.depth : 0;
    AUTO_BUF entries = {0};
    if (!same && !skipped && !*why && list_folder(scan, &folder) < 0)
        why = explain_errno(scan);
    if (!same) {
        record.stamp = folder.count < 0 ? 0 : record.stamp;
        choose_entries(scan, &folder, &entries);
    }

    if (*why && !is_tracked(scan, &folder))
        report(scan, SCAN_HIDE, why);
    if (folder.area == SCAN_GIT)
        report(scan, SCAN_REPOSITORY, "");
    if (folder.area == SCAN_SOURCE && (record.marks & MARK_PROJECT))
        report(scan, SCAN_PROJECT, "");
    size_t offset = scan_record_add(&scan->records, &record, entry->text, "");
    visit_entries(scan, &folder, same ? old : scan_record_at(&entries, 0), old);
    scan_record_at(&scan->records, offset)->size = (uint32_t)(scan->records.len - offset);
    tracked_free(&own.tracked);
}

void scan_tree(const struct scan_request *request)
{
    struct stat st;
    bool is_file = stat(request->root, &st) == 0 && S_ISREG(st.st_mode);
    AUTO_FREE char *folder = is_file ? path_parent(request->root) : xstrdup(request->root);
    AUTO_FD root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct scan scan = {request, request->rules, root, strlen(folder) + 1,
                        .now_ns = clock_wall_ns()};
    uint64_t key = hash_bytes(request->root, strlen(request->root)) ^
                   (request->rules->version + (uint64_t)request->area * 2 + is_file);
    AUTO_BUF old = {0};
    AUTO_BUF top = {0};
    scan_cache_read(request->state_dir, key, &old);
    buf_add_str(&scan.path, request->root);
    scan_cache_expire(&old, root, relative(&scan, scan.start), scan.now_ns);
    scan_record_add(&top, &(struct scan_record){.area = request->area}, "", "");
    const struct scan_record *known = old.len ? scan_record_at(&old, 0) : NULL;
    if (is_file)
        visit_file(&scan, NULL, scan_record_at(&top, 0), known);
    else
        visit_folder(&scan, &(struct folder){request->area, -1}, scan_record_at(&top, 0), known);
    if (!buf_equal(&old, &scan.records))
        scan_cache_write(request->state_dir, key, &scan.records);
    buf_free(&scan.records);
    buf_free(&scan.path);
}
