#include "host/box/layers/flatten.h"

#include "common/base/fs.h"
#include "host/box/layers/build.h"

enum {
    DEEPEST = 32,
    FEWEST_MERGED = 4,
    MERGE_WEIGHT = 1 << 20, /* what a merge costs before it has copied anything */
};

struct span {
    size_t first;
    size_t end;
};

/* The neighbours that cost least for each layer saved. A large layer, such as an installed package
 * tree, is thus left alone for as long as there are small ones. */
static struct span choose_span(int layers_fd, const char *key, const struct strv *layers)
{
    size_t count = layers->len;
    AUTO_FREE double *sums = xcalloc(count + 1, sizeof(*sums));
    for (size_t i = 0; i < count; i++)
        sums[i + 1] = sums[i] + (double)box_index_weight(layers_fd, layers->items[i], key);
    struct span best = {0, count};
    double least = -1;
    for (size_t first = 0; first < count; first++) {
        for (size_t end = first + FEWEST_MERGED; end <= count; end++) {
            double cost = (MERGE_WEIGHT + sums[end] - sums[first]) / (double)(end - first - 1);
            if (least < 0 || cost < least) {
                least = cost;
                best = (struct span){first, end};
            }
        }
    }
    return best;
}

static int merge_span(int layers_fd, const char *key, struct strv *layers, struct span span)
{
    AUTO_VIEW view = {0};
    if (box_view_of_layers(layers_fd, key, layers, span.first, span.end, &view, NULL) < 0)
        return -1;
    AUTO_FREE char *id = fs_random_name(BOX_ID_DIGITS);
    struct box_build build = {.layers_fd = layers_fd, .id = id, .key = key};
    if (box_build_view(build, &view, NULL) < 0) {
        fs_remove_tree(layers_fd, id, NULL);
        return -1;
    }
    while (--span.end > span.first)
        strv_remove(layers, span.end);
    free(layers->items[span.first]);
    layers->items[span.first] = TAKE(id);
    return 0;
}

void box_flatten(int layers_fd, const char *key, struct strv *layers)
{
    while (layers->len > DEEPEST)
        if (merge_span(layers_fd, key, layers, choose_span(layers_fd, key, layers)) < 0)
            break;
}
