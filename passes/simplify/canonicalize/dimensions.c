/* Computes each dimension once. Inference knows the elements of shape tensors as formulas, so one
 * that repeats an earlier one goes, and one that can be made from earlier pieces by less work than
 * it takes now is made that way. */
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/simplify/canonicalize/canonicalize.h"

enum {
    MOST_WEIGHED = 32,
    TENSOR_WORK = 4, /* of a node that computes a whole tensor, where shape arithmetic counts 1 */
};

typedef const oo_dim *const *formulas;

/* Graphs are walked in order, so whatever the tables hold from an enclosing graph is defined. */
typedef struct {
    oo_run *run;
    oo_builder b;
    bool shares, rebuilds;
    oo_map holders; /* by type, shape and elements: the first value that has them */
    oo_map sources; /* by dimension: the first tensor that has it */
    oo_buffer key;
} sharer;

static bool is_visible(const sharer *s, const oo_value *value)
{
    return value && !(value->producer && value->producer->removed) &&
           oo_graph_within(s->b.graph, value->graph);
}

static void **holder_slot(sharer *s, oo_dtype dtype, oo_ints shape, formulas elements, int count)
{
    const int header[] = {(int)dtype, shape.count};
    s->key.size = 0;
    oo_append(&s->key, header, sizeof header);
    oo_append(&s->key, shape.items, shape.count * sizeof *shape.items);
    oo_append(&s->key, (const void *)elements, count * sizeof *elements);
    return oo_map_slot(&s->holders, s->key.data, s->key.size);
}

static oo_value *find_holder(sharer *s, int rank, formulas elements, int count)
{
    int64_t length = count;
    oo_value *holder = *holder_slot(s, OO_INT64, (oo_ints){&length, rank}, elements, count);
    return is_visible(s, holder) ? holder : NULL;
}

static bool has_formulas(const oo_value *value)
{
    bool all = value && value->contents && !value->known;
    for (int64_t i = 0; all && i < oo_static_count(value); i++)
        all = value->contents[i] != NULL;
    return all;
}

/* The first value with these elements, which may be this one. */
static oo_value *enter_holder(sharer *s, oo_value *value)
{
    oo_ints shape = {0};
    if (!has_formulas(value) || !oo_static_shape(value, &shape))
        return value;
    void **slot =
        holder_slot(s, oo_dtype_of(value), shape, value->contents, (int)oo_static_count(value));
    if (!is_visible(s, *slot))
        *slot = value;
    return *slot;
}

/* Asking for its shape does not keep it alive. */
static bool is_needed_anyway(const oo_value *value)
{
    for (const oo_use *use = value->uses; use; use = use->next)
        if (!use->node || !oo_ignores_elements(use->node, (int)(use - use->node->inputs)))
            return true;
    return value->input != NULL;
}

static void enter_source(sharer *s, oo_value *value)
{
    for (int i = 0; i < oo_rank(value); i++) {
        const oo_dim *size = oo_dim_of(value, i);
        if (!size || oo_dim_is_constant(size, NULL))
            continue;
        /* The forward part of a joint graph must not come to need a seed. */
        if (value->input && value->input->role == OO_ROLE_SEED &&
            oo_dim_view(size)->origin != value)
            continue;
        void **slot = oo_map_pointer_slot(&s->sources, size);
        if (!is_visible(s, *slot) && is_needed_anyway(value))
            *slot = value;
    }
}

static oo_value *find_source(const sharer *s, const oo_dim *size, int *axis)
{
    oo_value *source = oo_map_get_pointer(&s->sources, size);
    for (*axis = 0; is_visible(s, source) && *axis < oo_rank(source); ++*axis)
        if (oo_dim_of(source, *axis) == size)
            return source;
    return NULL;
}

static oo_value *build_whole_shape(sharer *s, oo_value *x)
{
    oo_value *shape = find_holder(s, 1, x->type->dims, oo_rank(x));
    return shape ? shape : enter_holder(s, oo_build_shape(&s->b, x));
}

static oo_value *build_scalar(sharer *s, const oo_dim *size)
{
    oo_value *vector = find_holder(s, 1, &size, 1);
    int axis = 0;
    oo_value *source = find_source(s, size, &axis);
    if (vector)
        return oo_build_squeeze(&s->b, vector, OO_INTS(0));
    return source ? OO_EMIT(&s->b, Gather, build_whole_shape(s, source), oo_build_int(&s->b, axis))
                  : NULL;
}

static oo_value *build_run_of_axes(sharer *s, formulas elements, int count, int *taken)
{
    int axis = 0;
    oo_value *source = find_source(s, elements[0], &axis);
    if (!source)
        return NULL;
    *taken = 1;
    while (*taken < count && elements[*taken] == oo_dim_of(source, axis + *taken))
        ++*taken;
    oo_value *run = find_holder(s, 1, elements, *taken);
    oo_ints axes = oo_ints_range(s->b.scratch, axis, axis + *taken);
    if (run)
        return run;
    if (*taken == oo_rank(source) || oo_builder_opset(&s->b) >= 15)
        return oo_build_dims(&s->b, source, axes);
    return OO_EMIT(&s->b, Gather, build_whole_shape(s, source), oo_build_ints(&s->b, axes));
}

/* A vector of the first `*taken` of the elements; or NULL. */
static oo_value *build_piece(sharer *s, formulas elements, int count, int *taken)
{
    int64_t numbers[OO_SMALL_TENSOR];
    for (*taken = 0; *taken < count && oo_dim_is_constant(elements[*taken], &numbers[*taken]);)
        ++*taken;
    if (*taken)
        return oo_build_ints(&s->b, (oo_ints){numbers, *taken});
    for (*taken = count; *taken > 0; --*taken) {
        oo_value *holder = find_holder(s, 1, elements, *taken);
        if (holder)
            return holder;
    }
    oo_value *run = build_run_of_axes(s, elements, count, taken);
    if (run)
        return run;
    oo_value *scalar = find_holder(s, 0, elements, 1);
    *taken = 1;
    return scalar ? oo_build_unsqueeze(&s->b, scalar, OO_INTS(0)) : NULL;
}

static oo_value *build_vector(sharer *s, formulas elements, int count)
{
    oo_value *pieces[OO_SMALL_TENSOR];
    int piece_count = 0;
    for (int done = 0, taken = 0; done < count; done += taken) {
        oo_value *piece = build_piece(s, elements + done, count - done, &taken);
        if (!piece)
            return NULL;
        pieces[piece_count++] = enter_holder(s, piece);
    }
    return oo_build_concat(&s->b, 0, pieces, piece_count);
}

static int work_of(const oo_node *node)
{
    if (node->op == OO_OP_Constant)
        return 0;
    return node->outputs[0] && node->outputs[0]->contents ? 1 : TENSOR_WORK;
}

static int reads_among(const oo_node *const *nodes, int count, const oo_value *value)
{
    int reads = 0;
    for (int i = 0; i < count; i++)
        for (int j = 0; j < nodes[i]->input_count && j < OO_SMALL_TENSOR; j++)
            reads += oo_input(nodes[i], j) == value;
    return reads;
}

/* The work of the node, and of the nearest of those that would go with it. */
static int work_saved(const oo_node *root)
{
    const oo_node *dying[MOST_WEIGHED] = {root};
    int count = 1;
    int work = 0;
    for (int i = 0; i < count; i++) {
        work += work_of(dying[i]);
        for (int j = 0; j < dying[i]->input_count && j < OO_SMALL_TENSOR; j++) {
            const oo_value *input = oo_input(dying[i], j);
            const oo_node *maker = input ? input->producer : NULL;
            bool dies = maker && maker->output_count == 1 && !input->pinned &&
                        reads_among(dying, i + 1, input) == input->use_count;
            for (int k = i + 1; dies && k < count; k++)
                dies = dying[k] != maker;
            if (dies && count < MOST_WEIGHED)
                dying[count++] = maker;
        }
    }
    return work;
}

/* A cheaper way to the elements of a value that is the first to have them; or NULL. */
static oo_value *rebuild(sharer *s, const oo_value *value)
{
    if (oo_dtype_of(value) != OO_INT64 || oo_rank(value) > 1 || work_saved(value->producer) < 2)
        return NULL;
    oo_builder *b = &s->b;
    oo_builder_mark mark = oo_builder_now(b);
    oo_value *fresh = oo_rank(value) == 0
                          ? build_scalar(s, value->contents[0])
                          : build_vector(s, value->contents, (int)oo_static_count(value));
    int work = 0;
    for (int i = 0; i < b->built.count; i++)
        work += work_of(b->built.items[i]);
    if (fresh && !b->failure && work < work_saved(value->producer))
        return fresh;
    oo_builder_discard(b, mark);
    return NULL;
}

static void replace(sharer *s, oo_node *node, oo_value *fresh, oo_sweep rule)
{
    oo_replace_node(node, &fresh, 1);
    oo_builder_commit(&s->b);
    oo_count_rule(s->run, oo_sweep_names[rule]);
}

static void visit_shape_node(sharer *s, oo_node *node)
{
    oo_value *value = node->outputs[0];
    oo_ints shape = {0};
    oo_static_shape(value, &shape);
    void **slot =
        holder_slot(s, oo_dtype_of(value), shape, value->contents, (int)oo_static_count(value));
    if (is_visible(s, *slot)) {
        if (s->shares && oo_replaces_freely(value, *slot))
            replace(s, node, *slot, OO_SHARE_DIMENSION);
        return;
    }
    s->b.before = node;
    s->b.notes = node->notes;
    oo_value *fresh = s->rebuilds ? rebuild(s, value) : NULL;
    if (fresh)
        replace(s, node, fresh, OO_REBUILD_DIMENSION);
    *slot = fresh ? fresh : value;
}

static void visit_graph(sharer *s, oo_graph *graph)
{
    s->b.graph = graph;
    for (int i = 0; i < graph->inputs.count; i++)
        enter_source(s, graph->inputs.items[i]);
    OO_FOR_EACH_NODE (node, graph) {
        if (node->stale)
            oo_infer_node(node);
        if (oo_node_is_dead(node))
            continue;
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            visit_graph(s, subgraph);
        s->b.graph = graph;
        if (node->output_count == 1 && has_formulas(node->outputs[0]))
            visit_shape_node(s, node);
        for (int i = 0; !node->removed && i < node->output_count; i++)
            enter_source(s, node->outputs[i]);
    }
}

void oo_share_dimensions(oo_run *run)
{
    oo_arena *arena = oo_arena_open(run->ctx);
    sharer s = {.run = run,
                .b = oo_builder_new(arena, run->model->graph, NULL),
                .shares = !oo_is_skipped(run, oo_sweep_names[OO_SHARE_DIMENSION]),
                .rebuilds = !oo_is_skipped(run, oo_sweep_names[OO_REBUILD_DIMENSION]),
                .holders.arena = arena,
                .sources.arena = arena,
                .key.arena = arena};
    s.b.keep_opset = true;
    visit_graph(&s, run->model->graph);
    oo_arena_close(arena);
}
