#include "host/box/layers/bases.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/merged_index.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define KEY "rebased"

static int open_part(int layers_fd, const char *id, const char *suffix, int flags)
{
    AUTO_FREE char *name = box_layer_file(id, KEY, suffix);
    return openat(layers_fd, name, O_RDWR | O_CLOEXEC | flags, 0600);
}

struct record {
    struct box_base base;
    uint64_t end; /* in the index */
};

static void remember(struct box_bases *bases, const char *path, struct box_base base)
{
    struct table_slot *slot = table_slot(&bases->paths, path, strlen(path));
    if (!slot->value)
        slot->value = xmalloc(sizeof(struct record));
    *(struct record *)slot->value = (struct record){base, bases->size};
}

int box_bases_read(int layers_fd, const char *id, uint64_t size, struct box_bases *bases,
                   struct error *err)
{
    if (bases->index < 0 && (bases->index = open_part(layers_fd, id, ".index", 0)) < 0 &&
        errno == ENOENT)
        return 0;
    AUTO_BUF text = {0};
    if (bases->index < 0 ||
        (bases->content < 0 && (bases->content = open_part(layers_fd, id, ".bases", 0)) < 0) ||
        lseek(bases->index, (off_t)bases->size, SEEK_SET) < 0 ||
        fd_read_all(bases->index, &text, INT32_MAX) < 0)
        return error_sys(err, "cannot read the merge bases of layer %s", id);
    if (text.len > size - bases->size)
        buf_truncate(&text, size - bases->size);
    /* A kill can leave the last record without its end, and the next one then takes its place. */
    AUTO_BOX_INDEX index = {0};
    for (size_t at = 0, len; (len = strlen(buf_str(&text) + at)) < text.len - at; at += len + 1) {
        if (!box_index_parse_entry(text.data + at, 0, &index))
            break;
        struct box_entry *entry = &index.entries[index.count - 1];
        entry->base.is_common = entry->covers;
        bases->size += len + 1;
        remember(bases, entry->path, entry->base);
    }
    return 1;
}

static int add_record(struct box_bases *bases, const char *path, struct box_base base)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_BUF text = {0};
    box_index_print_entry(&text, &(struct box_entry){copy, .covers = base.is_common, .base = base,
                                                     .layer = BOX_NO_LAYER});
    if (lseek(bases->index, (off_t)bases->size, SEEK_SET) < 0 ||
        fd_write_all(bases->index, text.data, text.len) < 0)
        return -1;
    bases->size += text.len;
    remember(bases, path, base);
    return 0;
}

int box_bases_add(struct box_bases *bases, const char *path, struct box_base base,
                  const struct buf *content, struct error *err)
{
    const struct record *last = table_get(&bases->paths, path);
    const struct record old = last ? *last : (struct record){0};
    off_t offset = lseek(bases->content, 0, SEEK_END);
    base.offset = (uint64_t)offset;
    if (offset < 0 ||
        (base.kept && fd_write_all(bases->content, content->data, content->len) < 0) ||
        add_record(bases, path, base) < 0)
        return error_sys(err, "cannot keep the merge base of %s", path);
    /* Or a large file that is saved all day would fill the disk. */
    if (old.base.kept && old.end > bases->shared_size)
        (void)!fallocate(bases->content, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                         (off_t)old.base.offset, (off_t)old.base.node.size);
    return 0;
}

int box_bases_read_content(const struct box_bases *bases, const struct box_base *base,
                           struct buf *out, struct error *err)
{
    struct box_view_layers layers = {&(struct box_layer){.bases = bases->content}, 1};
    struct box_entry entry = {(char[]){"a file"}, .base = *base};
    entry.base.layer = 0;
    return box_view_read_base(&(struct box_view){.layers = &layers}, &entry, out, err);
}

int box_bases_create(int layers_fd, const char *id, const struct box_bases *from,
                     const struct table *skipped, struct box_bases *out, struct error *err)
{
    mkdirat(layers_fd, id, 0700);
    AUTO_BOX_BASES bases = {.index = open_part(layers_fd, id, ".draft", O_CREAT | O_TRUNC),
                            .content = open_part(layers_fd, id, ".bases", O_CREAT | O_TRUNC)};
    if (bases.index < 0 || bases.content < 0)
        return error_sys(err, "cannot keep merge bases in layer %s", id);
    FOR_EACH(slot, from->paths.slots, from->paths.cap) {
        const struct box_base *base = slot->value;
        AUTO_BUF content = {0};
        if (base && !table_has(skipped, slot->key) &&
            ((base->kept && box_bases_read_content(from, base, &content, err) < 0) ||
             box_bases_add(&bases, slot->key, *base, &content, err) < 0))
            return -1;
    }
    AUTO_FREE char *draft = box_layer_file(id, KEY, ".draft");
    AUTO_FREE char *name = box_layer_file(id, KEY, ".index");
    if (renameat(layers_fd, draft, layers_fd, name) < 0)
        return error_sys(err, "cannot keep merge bases in layer %s", id);
    *out = bases;
    bases = BOX_BASES_NONE;
    return 0;
}

void box_bases_close(struct box_bases *bases)
{
    FOR_EACH(slot, bases->paths.slots, bases->paths.cap)
        free(slot->value);
    table_free(&bases->paths);
    fd_close(&bases->index);
    fd_close(&bases->content);
    *bases = BOX_BASES_NONE;
}

const struct box_base *box_bases_find(const struct box_bases *bases, const char *path)
{
    return bases ? table_get(&bases->paths, path) : NULL;
}

void box_bases_list(const struct box_bases *bases, const char *folder, struct strv *names)
{
    FOR_EACH(slot, bases->paths.slots, bases->paths.cap) {
        const struct box_base *base = slot->value;
        const char *name = base && base->node.type ? path_below(slot->key, folder) : NULL;
        if (name && *name && !strchr(name, '/'))
            strv_add(names, name);
    }
}

static int compare_entries(const void *a, const void *b)
{
    return path_compare(((const struct box_entry *)a)->path, ((const struct box_entry *)b)->path);
}

/* Where the host is covered, what the jail deletes leaves no whiteout. Such a path gets an entry,
 * as do the folders above it. */
static void add_deletions(const struct box_bases *bases, struct box_view *view)
{
    AUTO_TABLE gone = {0};
    FOR_EACH(slot, bases->paths.slots, bases->paths.cap) {
        const struct box_base *base = slot->value;
        if (!base || !base->node.type || box_view_find(view, slot->key) ||
            !box_view_covers(view, slot->key))
            continue;
        AUTO_FREE char *path = xstrdup(slot->key);
        for (; !box_view_find(view, path); *strrchr(path, '/') = '\0')
            table_put(&gone, path, NULL);
    }
    if (!gone.len)
        return;
    view->entries = xreallocarray(view->entries, view->count + gone.len, sizeof(*view->entries));
    FOR_EACH(slot, gone.slots, gone.cap)
        if (slot->key)
            view->entries[view->count++] =
                (struct box_entry){xstrdup(slot->key), .covers = true, .layer = BOX_NO_LAYER};
    qsort(view->entries, view->count, sizeof(*view->entries), compare_entries);
}

int box_bases_lay_over(const struct box_bases *bases, struct box_view *view, struct error *err)
{
    if (!bases->paths.len)
        return 0;
    struct box_view_layers *layers = view->layers;
    int content = fcntl(bases->content, F_DUPFD_CLOEXEC, 0);
    if (content < 0)
        return error_sys(err, "cannot read the box's merge bases");
    *PUSH(layers->items, layers->count) = (struct box_layer){.tree = -1, .bases = content};
    add_deletions(bases, view);
    FOR_EACH(entry, view->entries, view->count) {
        const struct box_base *base = box_bases_find(bases, entry->path);
        if (!base)
            continue;
        entry->base = *base;
        entry->base.layer = (int)layers->count - 1;
        if (base->node.type == BOX_FOLDER && entry->now.type == BOX_FOLDER)
            entry->covers = false;
    }
    return 0;
}

int box_bases_flush(int layers_fd, const char *id, struct error *err)
{
    AUTO_FD content = open_part(layers_fd, id, ".bases", 0);
    AUTO_FD index = open_part(layers_fd, id, ".index", 0);
    /* A power cut may have taken the log, which costs conflicts but no work. */
    if (index >= 0 && (fsync(content) < 0 || fsync(index) < 0) && errno != EINVAL)
        return error_sys(err, "cannot flush layer %s to disk", id);
    return 0;
}
