#include "host/box/replica/sources.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"
#include "host/box/layers/layer.h"

#include <fcntl.h>

static const char *path_in_volume(const struct sources_place *place)
{
    const char *rest = place->path + place->top;
    return rest + (*rest == '/');
}

static const struct strv *lowers_of(const struct sources *sources, const struct jail_volume *volume)
{
    return &sources->view->stacks[volume - sources->view->plan->volumes].lowers;
}

char *sources_host_path(const struct sources_place *place)
{
    return path_join(place->volume->source, path_in_volume(place));
}

bool sources_host_has(const struct sources *sources, const char *name)
{
    return strv_contains(&sources->lists[sources->lower_count], name);
}

static int open_below(int dir, const char *top, const char *path, bool is_layer)
{
    AUTO_FD root = openat(dir, top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return -1;
    return is_layer ? box_access_open(root, path, O_RDONLY | O_DIRECTORY)
                    : fs_open_beneath(root, path, O_RDONLY | O_DIRECTORY, 0);
}

static int open_lists(struct sources *sources, struct error *err)
{
    const struct sources_place *place = sources->place;
    const char *path = path_in_volume(place);
    for (size_t i = 0; i < sources->lower_count; i++) {
        const char *layer = lowers_of(sources, place->volume)->items[i];
        if (place->in_lower[i] &&
            ((sources->folders[i] = open_below(sources->layers, layer, path, true)) < 0 ||
             fs_list(sources->folders[i], "", &sources->lists[i], NULL) < 0))
            return error_sys(err, "cannot read '%s' in layer %s", path, layer);
    }
    if (!place->sees_host)
        return 0;
    /* A folder that has gone meanwhile, or that the user cannot read, is shown empty. */
    int *host = &sources->folders[sources->lower_count];
    if ((*host = open_below(AT_FDCWD, place->volume->source, path, false)) >= 0 &&
        fstat(*host, &sources->host_st) == 0 &&
        fs_list(*host, "", &sources->lists[sources->lower_count], NULL) == 0)
        return 0;
    return *path && (errno == EACCES || box_access_found_nothing())
               ? 0
               : error_sys(err, "cannot read %s/%s", place->volume->source, path);
}

static int compare_names(const void *a, const void *b)
{
    const struct sources_name *left = a, *right = b;
    int order = strcmp(left->text, right->text);
    return order ? order : (int)left->list - (int)right->list;
}

int sources_open(struct sources *sources, struct error *err)
{
    const struct sources_place *place = sources->place;
    sources->lower_count = place->in_lower ? lowers_of(sources, place->volume)->len : 0;
    size_t lists = sources->lower_count + 1;
    sources->lists = xcalloc(lists, sizeof(*sources->lists));
    sources->folders = memset(xcalloc(lists, sizeof(int)), -1, lists * sizeof(int));
    if (open_lists(sources, err) < 0)
        return -1;
    for (size_t i = 0; i < lists; i++)
        FOR_EACH(name, sources->lists[i].items, sources->lists[i].len)
            *PUSH(sources->names, sources->name_count) = (struct sources_name){*name, i};
    for (size_t i = 0; sources->fixtures && i < sources->fixtures->count; i++)
        *PUSH(sources->names, sources->name_count) =
            (struct sources_name){sources->fixtures->items[i].name, lists};
    if (sources->name_count > sources->lists[lists - 1].len)
        qsort(sources->names, sources->name_count, sizeof(*sources->names), compare_names);
    return 0;
}

/* Takes what one source has. Returns whether the sources beneath it still count. */
static bool take(struct sources_node *node, const struct stat *st, int from)
{
    if (!node->st.st_mode) {
        node->st = *st;
        node->from = from;
    }
    return S_ISDIR(st->st_mode);
}

static bool take_fixture(struct sources_node *node, const struct fixture_part *part)
{
    mode_t mode = part->kind == FIXTURE_FILE   ? S_IFREG | part->mode
                  : part->kind == FIXTURE_LINK ? S_IFLNK | 0777
                                               : S_IFDIR | (part->mode ? part->mode : 0755);
    if (!node->st.st_mode && !S_ISDIR(mode))
        node->content = &part->content;
    return take(node, &(struct stat){.st_mode = mode}, -1);
}

/* As take(), or -1. */
static int look_in_layer(const struct sources *sources, size_t layer, struct sources_node *node)
{
    int folder = sources->folders[layer];
    struct stat st;
    if (box_access_stat(folder, node->name, &st) < 0)
        return -1;
    if (box_layer_is_whiteout(&st) || !take(node, &st, folder))
        return 0;
    if (!node->below.in_lower)
        node->below.in_lower = xcalloc(sources->lower_count, sizeof(bool));
    node->below.in_lower[layer] = true;
    int opaque = box_layer_is_opaque(folder, node->name);
    return opaque < 0 ? -1 : !opaque;
}

static void look_at_host(const struct sources *sources, const struct fixture *fixture,
                         struct sources_node *node)
{
    int folder = sources->folders[sources->lower_count];
    struct stat st;
    if (fstatat(folder, node->name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
        !(S_ISREG(st.st_mode) || S_ISDIR(st.st_mode) || S_ISLNK(st.st_mode) ||
          S_ISFIFO(st.st_mode)))
        return;
    node->is_from_host = !node->st.st_mode;
    if (node->is_from_host && sources->place->volume->is_toolchain &&
        !(fixture && S_ISDIR(st.st_mode))) {
        node->is_borrowed = true;
        node->st.st_mode = S_IFLNK | 0777;
        return;
    }
    node->below.sees_host = take(node, &st, folder);
}

static int look(const struct sources *sources, const struct sources_name *names, size_t count,
                const struct fixture *fixture, struct sources_node *node)
{
    size_t i = 0;
    for (; i < count && names[i].list < sources->lower_count; i++) {
        int goes_on = look_in_layer(sources, names[i].list, node);
        if (goes_on <= 0)
            return goes_on;
    }
    const struct fixture_part *part =
        fixture && sources->place->sees_generated ? &fixture->beneath : NULL;
    enum fixture_kind kind = part ? part->kind : FIXTURE_NONE;
    if (kind == FIXTURE_HIDDEN || (kind > FIXTURE_HIDDEN && !take_fixture(node, part)))
        return 0;
    node->below.sees_generated = sources->place->sees_generated;
    if (i < count && names[i].list == sources->lower_count)
        look_at_host(sources, fixture, node);
    if (kind == FIXTURE_FOLDER && !S_ISDIR(node->st.st_mode))
        node->st.st_mode = 0;
    if (kind == FIXTURE_FOLDER)
        take_fixture(node, part);
    return 0;
}

/* As an overlay's root, it has the mode of its upper layer. */
int sources_enter_volume(const struct replica_view *view, int layers, size_t index, size_t top,
                         struct sources_node *node)
{
    const struct jail_volume *volume = &view->plan->volumes[index];
    size_t lowers = view->stacks[index].lowers.len;
    node->below = (struct sources_place){
        .volume = volume,
        .top = top,
        .in_lower = lowers ? memset(xmalloc(lowers), true, lowers) : NULL,
        .sees_generated = true,
        .sees_host = volume->source,
    };
    return fstatat(layers, view->stacks[index].upper, &node->st, 0);
}

int sources_next(struct sources *sources, struct sources_node *out)
{
    if (sources->at == sources->name_count)
        return 0;
    const struct sources_place *place = sources->place;
    const struct sources_name *names = &sources->names[sources->at];
    size_t count = 1;
    while (++sources->at < sources->name_count && streq(names[count].text, names->text))
        count++;
    const struct fixture *fixture = names[count - 1].list > sources->lower_count
                                        ? &sources->fixtures->items[sources->fixture_at++]
                                        : NULL;
    enum fixture_kind above = fixture ? fixture->above.kind : FIXTURE_NONE;
    *out = (struct sources_node){
        .name = names->text,
        .from = -1,
        .is_fixed = above > FIXTURE_FOLDER,
        .below = {.volume = place->volume, .top = place->top, .is_temporary = place->is_temporary},
    };
    if (above == FIXTURE_VOLUME) {
        size_t top = strlen(place->path) + (*place->path != '\0') + strlen(out->name);
        return sources_enter_volume(sources->view, sources->layers, fixture->above.volume, top, out)
                   ?: 1;
    }
    if (above == FIXTURE_TEMPORARY)
        out->below = (struct sources_place){.is_temporary = true};
    if (!out->is_fixed && look(sources, names, count, fixture, out) < 0)
        return -1;
    if (above != FIXTURE_NONE && !S_ISDIR(out->st.st_mode)) {
        out->st.st_mode = 0;
        out->is_borrowed = false;
        take_fixture(out, &fixture->above);
    }
    return 1;
}

void sources_close(struct sources *sources)
{
    for (size_t i = 0; sources->lists && i <= sources->lower_count; i++) {
        fd_close(&sources->folders[i]);
        strv_free(&sources->lists[i]);
    }
    free(sources->folders);
    free(sources->lists);
    free(sources->names);
}
