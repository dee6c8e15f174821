#include "host/box/layers/listing.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/index.h"

#include <dirent.h>
#include <fcntl.h>

/* Listing delays every start. */
enum { MOST_LISTED = 1000, MOST_TRIED = 200 };

#define SAVED_INDEX "index-at-mount"

struct listed {
    char *path;
    uint32_t inode;
    bool is_folder;
};

struct box_listing {
    int root;
    int index;
    struct listed *items;
    size_t count;
    bool is_sorted;
};

static struct box_listing *open_index(const char *git_dir)
{
    struct box_listing *listing = xcalloc(1, sizeof(*listing));
    AUTO_FREE char *path = git_dir ? path_join(git_dir, "index") : NULL;
    listing->root = -1;
    listing->index = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    return listing;
}

static void list_folder(struct box_listing *listing, const char *path)
{
    AUTO_FD fd = fs_open_beneath(listing->root, path, O_RDONLY | O_DIRECTORY, 0);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return;
    fd_take(&fd);
    for (const struct dirent *entry; listing->count < MOST_LISTED && (entry = readdir(stream));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            *PUSH(listing->items, listing->count) = (struct listed){
                path_join(path, entry->d_name), (uint32_t)entry->d_ino, entry->d_type == DT_DIR};
    closedir(stream);
}

struct box_listing *box_listing_take(const char *root, const char *git_dir)
{
    struct box_listing *listing = open_index(git_dir);
    listing->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (listing->index >= 0)
        return listing;
    list_folder(listing, "");
    for (size_t i = 0; i < listing->count && listing->count < MOST_LISTED; i++)
        if (listing->items[i].is_folder)
            list_folder(listing, listing->items[i].path);
    return listing;
}

/* Its mtime says which mount it belongs to. */
void box_listing_save(const struct box_listing *listing, int folder, int64_t started_ns)
{
    if (listing->index < 0)
        return;
    const struct timespec time = {started_ns / 1000000000, started_ns % 1000000000};
    AUTO_FD fd = fs_open_beneath(folder, SAVED_INDEX, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd >= 0 && fd_copy(listing->index, fd) == 0)
        futimens(fd, (struct timespec[]){time, time});
}

struct box_listing *box_listing_recover(const char *git_dir, int folder, int64_t started_ns)
{
    struct box_listing *listing = open_index(git_dir);
    struct stat st;
    if (listing->index >= 0 && fstat(listing->index, &st) == 0 &&
        clock_ns_of(st.st_ctim) < started_ns)
        return listing;
    fd_close(&listing->index);
    if (fstatat(folder, SAVED_INDEX, &st, 0) == 0 && clock_ns_of(st.st_mtim) == started_ns)
        listing->index = fs_open_beneath(folder, SAVED_INDEX, O_RDONLY, 0);
    return listing;
}

void box_listing_free(struct box_listing *listing)
{
    if (!listing)
        return;
    for (size_t i = 0; i < listing->count; i++)
        free(listing->items[i].path);
    free(listing->items);
    fd_close(&listing->root);
    fd_close(&listing->index);
    free(listing);
}

int box_listing_root(const struct box_listing *listing)
{
    return listing ? listing->root : -1;
}

static void add_tracked(void *context, const struct git_index_entry *entry)
{
    struct box_listing *listing = context;
    *PUSH(listing->items, listing->count) = (struct listed){xstrdup(entry->path), entry->inode};
}

static int compare_listed(const void *a, const void *b)
{
    return path_compare(((const struct listed *)a)->path, ((const struct listed *)b)->path);
}

/* The position of the first item that is not before `path`. */
static size_t seek(struct box_listing *listing, const char *path)
{
    if (!listing->is_sorted && listing->index >= 0)
        git_index_visit(listing->index, add_tracked, listing);
    if (!listing->is_sorted && listing->count)
        qsort(listing->items, listing->count, sizeof(*listing->items), compare_listed);
    listing->is_sorted = true;
    size_t first = 0;
    for (size_t end = listing->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (path_compare(listing->items[middle].path, path) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

bool box_listing_had(struct box_listing *listing, const char *path)
{
    size_t at = listing ? seek(listing, path) : 0;
    return listing && at < listing->count && path_below(listing->items[at].path, path);
}

/* A rename moves the ctime of what is renamed. So if the item has its inode, and neither it nor a
 * folder on the way down to it has changed, all of them have been in this folder throughout. */
static bool vouches(const struct listed *item, int root, const char *folder, int64_t started_ns)
{
    struct stat st;
    if (fs_stat_beneath(root, item->path, &st) < 0 || (uint32_t)st.st_ino != item->inode)
        return false;
    AUTO_FREE char *path = xstrdup(item->path);
    while (!streq(path, folder)) {
        if (fs_stat_beneath(root, path, &st) < 0 || clock_ns_of(st.st_ctim) >= started_ns)
            return false;
        *strrchr(path, '/') = '\0';
    }
    return true;
}

bool box_listing_is_same_folder(struct box_listing *listing, int root, const char *path,
                                int64_t started_ns)
{
    if (!listing)
        return false;
    size_t first = seek(listing, path), end = first;
    while (end < listing->count && path_below(listing->items[end].path, path))
        end++;
    for (size_t i = first; i < end; i += (end - first) / MOST_TRIED + 1)
        if (vouches(&listing->items[i], root, path, started_ns))
            return true;
    return false;
}
