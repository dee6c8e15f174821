#include "host/box/replica/relocate.h"

#include "common/base/data.h"
#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <ctype.h>
#include <elf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_TEXT = 128 << 20, FIRST_LOOK = 4096 };

int relocate_is_listed(struct relocate_rules *rules, const char *path)
{
    if (!rules->data && data_load("data/landlock.json", &rules->data, NULL) < 0)
        return -1;
    return data_matches(json_get(rules->data, "relocated"), path);
}

int relocate_read(struct relocate_rules *rules, const char *path, int fd, struct buf *text)
{
    struct stat st;
    char head[FIRST_LOOK];
    int is_listed = relocate_is_listed(rules, path);
    if (is_listed <= 0)
        return is_listed;
    ssize_t len = fstat(fd, &st) < 0 ? -1 : pread(fd, head, sizeof(head), 0);
    if (len < 0)
        return -1;
    if (st.st_size > LARGEST_TEXT || memchr(head, '\0', (size_t)len))
        return 0;
    if (fd_read_all(fd, text, 2 * (size_t)LARGEST_TEXT) < 0)
        return -1;
    return strlen(buf_str(text)) == text->len;
}

void relocate_rules_free(struct relocate_rules *rules)
{
    json_free(&rules->data);
}

static bool is_in_name(char letter)
{
    return letter && (isalnum((unsigned char)letter) || letter & 0x80 || strchr("._-+@~", letter));
}

/* A path may also follow a compiler's option, as in -I/src, or "file://". */
static bool starts_path(const char *text, size_t at)
{
    if (at >= 2 && text[at - 2] == '-' && isupper((unsigned char)text[at - 1]))
        return at == 2 || !is_in_name(text[at - 3]);
    if (at >= 3 && memcmp(text + at - 3, "://", 3) == 0)
        return true;
    return !at || !(is_in_name(text[at - 1]) || strchr("/)}*", text[at - 1]));
}

static bool lies_in_copy(const struct jail_plan *plan, const char *text)
{
    size_t len = 0;
    FOR_EACH(mount, plan->mounts, plan->mount_count) {
        const char *rest =
            mount->kind == JAIL_MOUNT_VOLUME ? text_after(text, mount->target) : NULL;
        if (rest && !is_in_name(*rest) && (size_t)(rest - text) > len)
            len = (size_t)(rest - text);
    }
    if (!len || text_after(text, plan->root))
        return false;
    while (text[len] == '/' || is_in_name(text[len]))
        len++;
    AUTO_FREE char *path = xstrndup(text, len);
    AUTO_FREE char *place = jail_plan_locate(plan, path);
    return path_below(place, plan->root);
}

bool relocate_to_replica(const struct jail_plan *plan, const struct buf *text, struct buf *out)
{
    const char *start = buf_str(text), *done = start;
    for (const char *at = start; (at = strchr(at, '/')); at++) {
        if (!starts_path(start, (size_t)(at - start)) || !lies_in_copy(plan, at))
            continue;
        buf_add(out, done, (size_t)(at - done));
        buf_add_str(out, plan->root);
        done = at;
    }
    buf_add_str(out, done);
    return out->len > text->len;
}

void relocate_from_replica(const char *root, struct buf *text)
{
    AUTO_FREE char *prefix = xasprintf("%s/", root);
    AUTO_FREE char *old = buf_take(text);
    const char *done = old;
    for (const char *at; (at = strstr(done, prefix)); done = at + strlen(root))
        buf_add(text, done, (size_t)(at - done));
    buf_add_str(text, done);
}

/* Writes `new` over each `old` that comes right before a path's first slash. With a plan, that path
 * must lie in a copied volume. */
static int replace_in_program(int fd, const char *old, const char *new,
                              const struct jail_plan *plan)
{
    char magic[SELFMAG];
    struct stat st;
    if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
        return 0;
    char *start = fstat(fd, &st) < 0 ? MAP_FAILED
                                     : mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return -1;
    const char *end = start + st.st_size;
    size_t len = strlen(old);
    int result = 0;
    for (const char *at = start; !result && (at = memmem(at, (size_t)(end - at), old, len)); at++) {
        size_t left = (size_t)(end - at) - len;
        AUTO_FREE char *path = xstrndup(at + len, left < FIRST_LOOK ? left : FIRST_LOOK);
        if (*path == '/' && (!plan || lies_in_copy(plan, path)) &&
            pwrite(fd, new, len, at - start) != (ssize_t)len)
            result = -1;
    }
    munmap(start, (size_t)st.st_size);
    return result;
}

static char *slashes_for(const char *root)
{
    return memset(xstrdup(root), '/', strlen(root));
}

int relocate_program_to_replica(const struct jail_plan *plan, int fd)
{
    AUTO_FREE char *slashes = slashes_for(plan->root);
    return replace_in_program(fd, slashes, plan->root, plan);
}

int relocate_program_from_replica(const char *root, int fd)
{
    AUTO_FREE char *slashes = slashes_for(root);
    return replace_in_program(fd, root, slashes, NULL);
}
