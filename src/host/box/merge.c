/* Keeps stacks shallow: every layer slows each lookup, and mount options must fit in one page. */
#include "common/base/fs.h"
#include "host/box/build.h"
#include "host/box/internal.h"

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
static struct span choose_span(int layers_fd, const struct box_stack *stack)
{
    size_t count = stack->layers.len;
    AUTO_FREE double *sums = xcalloc(count + 1, sizeof(*sums));
    for (size_t i = 0; i < count; i++)
        sums[i + 1] =
            sums[i] + (double)box_index_weight(layers_fd, stack->layers.items[i], stack->key);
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

static int merge_span(int layers_fd, struct box_stack *stack, struct span span)
{
    AUTO_BOX_MERGED_INDEX fold = {0};
    AUTO_VIEW view = {0};
    if (box_merged_index_add_sealed(&fold, layers_fd, stack->key, &stack->layers, span.first,
                                    span.end, NULL) < 0)
        return -1;
    box_merged_index_finish(&fold, &view);
    AUTO_FREE char *id = fs_random_name(BOX_ID_DIGITS);
    struct box_build build = {
        .layers_fd = layers_fd, .id = id, .key = stack->key, .earlier_copy = -1};
    if (box_build_view(build, &view, NULL) < 0) {
        fs_remove_tree(layers_fd, id, NULL);
        return -1;
    }
    while (--span.end > span.first)
        strv_remove(&stack->layers, span.end);
    free(stack->layers.items[span.first]);
    stack->layers.items[span.first] = TAKE(id);
    return 0;
}

void box_merge_layers(const struct box_store *store, struct box_state *state)
{
    for (size_t i = 0; i < state->stack_count; i++) {
        struct box_stack *stack = &state->stacks[i];
        while (stack->layers.len > DEEPEST)
            if (merge_span(store->layers_fd, stack, choose_span(store->layers_fd, stack)) < 0)
                break;
    }
}
