/* Decides which folds are worth their bytes.
 *
 * Candidates that share a result or a stored tensor form a group, which folds as a whole: three
 * Slices of one weight cost nothing together, though each alone would. Groups that do grow the
 * model fall into classes by how much, and a class folds only if its allowance pays for all of it.
 * Taking as many as fit would leave the rest to a second run, with a fresh allowance. */
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/simplify/fold/fold.h"

enum {
    NODE_BYTES = 32, /* about the least that a node takes in a file */
    LARGEST_GROWTH = 1 << 16,
    WEIGHT_BYTES_PER_ALLOWED_BYTE = 300,
    /* Smaller stored tensors are shared too widely to tie their readers together. */
    SMALLEST_LINK = 64,
};

/* Each allowance also grows with the model's weights. */
static const struct {
    int64_t largest_growth, allowance;
} classes[] = {{256, 8 << 10}, {4096, 16 << 10}, {LARGEST_GROWTH, 40 << 10}};

typedef struct oo_group {
    struct oo_group *parent;
    int64_t growth;
    int64_t weight_growth;   /* of what comes from matrix weights alone */
    int64_t smallest_weight; /* zero if it reads none */
    int weight_copies;       /* results that come from weights, less the weights that die */
} group;

static int64_t bytes_of(const oo_tensor *tensor)
{
    if (tensor->dtype != OO_STRING)
        return (int64_t)tensor->size;
    const oo_bytes *strings = tensor->data;
    int64_t bytes = 0;
    for (int64_t i = 0; i < tensor->count; i++)
        bytes += (int64_t)strings[i].size + 2;
    return bytes;
}

/* A model may declare any size for data that is not there. */
static void add_bytes(int64_t *total, int64_t bytes)
{
    const int64_t ceiling = INT64_MAX / 4;
    *total += bytes;
    if (*total > ceiling || *total < -ceiling)
        *total = *total > 0 ? ceiling : -ceiling;
}

static void count_stored(oo_graph *graph, void *total)
{
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (value->initializer)
            add_bytes(total, bytes_of(value->initializer));
    OO_FOR_EACH_NODE (node, graph)
        if (node->op == OO_OP_Constant && oo_constant_node_tensor(node))
            add_bytes(total, bytes_of(oo_constant_node_tensor(node)));
}

int64_t oo_stored_bytes(oo_graph *graph)
{
    int64_t total = 0;
    oo_visit_graphs(graph, count_stored, &total);
    return total;
}

bool oo_is_matrix_weight(const oo_tensor *tensor)
{
    int long_axes = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        long_axes += tensor->dims[axis] > 1;
    bool quantised = oo_dtype_is_integer(tensor->dtype) && oo_dtype_bits(tensor->dtype) <= 16;
    return long_axes >= 2 && tensor->count > OO_TINY_TENSOR &&
           (quantised || oo_dtype_is_float(tensor->dtype));
}

bool oo_may_fit_budget(const oo_folder *folder, const oo_node *node, const oo_tensor *const *inputs)
{
    int64_t room = 0;
    for (int i = 0; i < node->input_count; i++)
        add_bytes(&room, inputs[i] ? (int64_t)inputs[i]->size : 0);
    room = LARGEST_GROWTH + (room < folder->stored_bytes ? room : folder->stored_bytes);
    for (int i = 0; i < node->output_count && room >= 0; i++) {
        int64_t count = oo_static_count(node->outputs[i]);
        if (count < 0 || !oo_element_count(OO_INTS(count), &count))
            return false;
        room -= (int64_t)oo_payload_size(oo_dtype_of(node->outputs[i]), count);
    }
    return room >= 0;
}

bool oo_folds_for_free(const oo_candidate *candidate)
{
    const oo_node *node = candidate->node;
    int64_t growth = -NODE_BYTES;
    for (int i = 0; i < node->input_count; i++) {
        const oo_tensor *stored = oo_stored_constant(oo_input(node, i));
        if (stored && oo_input(node, i)->use_count == 1)
            add_bytes(&growth, -bytes_of(stored));
        else if (stored && oo_is_matrix_weight(stored) && !oo_ignores_elements(node, i))
            return false;
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->uses)
            add_bytes(&growth, bytes_of(candidate->results[i]));
    return growth <= 0;
}

bool oo_is_needed(const oo_folder *folder, const oo_value *value)
{
    OO_FOR_EACH_USE (use, value)
        if (!oo_find_candidate(folder, use->node))
            return true;
    return false;
}

static group *group_of(const oo_candidate *candidate)
{
    group *member = candidate->group;
    while (member->parent) {
        if (member->parent->parent)
            member->parent = member->parent->parent;
        member = member->parent;
    }
    return member;
}

static void join(const oo_candidate *a, const oo_candidate *b)
{
    if (group_of(a) != group_of(b))
        group_of(a)->parent = group_of(b);
}

/* Returns the stored tensors that candidates read, once each. */
static oo_values form_groups(const oo_folder *folder)
{
    oo_map first_reader = {.arena = folder->arena};
    oo_values sources = {0};
    for (int i = 0; i < folder->candidates.count; i++) {
        oo_candidate *candidate = folder->candidates.items[i];
        candidate->group = OO_NEW(folder->arena, group);
        for (int k = 0; k < candidate->node->input_count; k++) {
            oo_value *input = oo_input(candidate->node, k);
            const oo_tensor *stored = oo_stored_constant(input);
            if (input && oo_find_candidate(folder, input->producer))
                join(candidate, oo_find_candidate(folder, input->producer));
            if (!stored)
                continue;
            void **reader = oo_map_pointer_slot(&first_reader, input);
            if (!*reader) {
                *reader = candidate;
                OO_PUSH(folder->arena, &sources, input);
            } else if (stored->size >= SMALLEST_LINK || oo_is_matrix_weight(stored)) {
                join(candidate, *reader);
            }
        }
    }
    return sources;
}

static void count_source(const oo_folder *folder, const oo_value *source)
{
    group *readers = NULL;
    bool dies = true;
    OO_FOR_EACH_USE (use, source) {
        const oo_candidate *reader = oo_find_candidate(folder, use->node);
        if (reader && !readers)
            readers = group_of(reader);
        dies = dies && reader && group_of(reader) == readers;
    }
    const oo_tensor *tensor = oo_stored_constant(source);
    int64_t bytes = bytes_of(tensor);
    if (readers && dies)
        add_bytes(&readers->growth, -bytes);
    if (!readers || !oo_is_matrix_weight(tensor))
        return;
    add_bytes(&readers->weight_growth, dies ? -bytes : 0);
    readers->weight_copies -= dies;
    if (!readers->smallest_weight || bytes < readers->smallest_weight)
        readers->smallest_weight = bytes;
}

static void count_results(const oo_folder *folder, const oo_candidate *candidate)
{
    group *total = group_of(candidate);
    add_bytes(&total->growth, -NODE_BYTES);
    for (int i = 0; i < candidate->node->output_count; i++) {
        const oo_value *value = candidate->node->outputs[i];
        int64_t bytes = value && oo_is_needed(folder, value) ? bytes_of(candidate->results[i]) : 0;
        add_bytes(&total->growth, bytes);
        add_bytes(&total->weight_growth, candidate->from_weight ? bytes : 0);
        total->weight_copies += candidate->from_weight && bytes > 0;
    }
}

/* -1 if no allowance may pay for it. A few rows of a weight may be copied, but not the weight. */
static int class_of(const group *total)
{
    if (total->weight_copies > 0 && total->weight_growth > total->smallest_weight / 4)
        return -1;
    for (int i = 0; i < OO_COUNT(classes); i++)
        if (total->growth <= classes[i].largest_growth)
            return i;
    return -1;
}

static void forget_pruned(oo_folder *folder)
{
    int kept = 0;
    for (int i = 0; i < folder->candidates.count; i++) {
        oo_candidate *candidate = folder->candidates.items[i];
        if (!candidate->node->removed)
            folder->candidates.items[kept++] = candidate;
    }
    folder->candidates.count = kept;
}

void oo_spend_budget(oo_folder *folder)
{
    forget_pruned(folder);
    oo_candidate **candidates = folder->candidates.items;
    int count = folder->candidates.count;
    oo_values sources = form_groups(folder);
    for (int i = 0; i < sources.count; i++)
        count_source(folder, sources.items[i]);
    for (int i = 0; i < count; i++)
        count_results(folder, candidates[i]);

    int64_t demand[OO_COUNT(classes)] = {0};
    for (int i = 0; i < count; i++) {
        const group *total = candidates[i]->group;
        if (!total->parent && total->growth > 0 && class_of(total) >= 0)
            demand[class_of(total)] += total->growth;
    }
    int64_t extra = folder->stored_bytes / WEIGHT_BYTES_PER_ALLOWED_BYTE;
    int chosen = 0;
    for (int i = 0; i < count; i++) {
        const group *total = group_of(candidates[i]);
        int kind = class_of(total);
        if (kind >= 0 && (total->growth <= 0 || demand[kind] <= classes[kind].allowance + extra))
            candidates[chosen++] = candidates[i];
    }
    oo_fold_candidates(folder, candidates, chosen);
}
