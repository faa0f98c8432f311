/* Computing a symbolic dimension at run time. */
#include "api/editing.h"
#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/value_queries.h"

enum {
    FIRST_INTEGER_MIN = 12
};

/* An axis of a value that the builder can see. */
typedef struct {
    oo_value *value;
    int axis;
} source;

static source axis_with(oo_value *value, const oo_dim *dim)
{
    for (int axis = 0; axis < oo_rank(value); axis++)
        if (oo_dim_of(value, axis) == dim)
            return (source){value, axis};
    return (source){0};
}

static source find_among_inputs(const oo_builder *b, const oo_dim *dim)
{
    source found = {0};
    for (const oo_graph *graph = b->graph; graph; graph = oo_graph_parent(graph))
        for (int i = 0; !found.value && i < graph->inputs.count; i++)
            found = axis_with(graph->inputs.items[i], dim);
    return found;
}

static source find_among_results(const oo_builder *b, const oo_dim *dim)
{
    source found = {0};
    const oo_node *end = b->before;
    for (const oo_graph *graph = b->graph; graph;
         end = graph->owner, graph = oo_graph_parent(graph))
        for (const oo_node *node = graph->first; node && node != end; node = node->next)
            for (int i = 0; !found.value && i < node->output_count; i++)
                found = axis_with(node->outputs[i], dim);
    return found;
}

static source find_origin(const oo_builder *b, const oo_dim_parts *symbol)
{
    oo_value *origin = (oo_value *)symbol->origin;
    bool defined = origin->producer ? !origin->producer->removed : origin->input != NULL;
    if (defined && oo_graph_within(b->graph, origin->graph) && symbol->value < oo_rank(origin))
        return (source){origin, (int)symbol->value};
    return (source){0};
}

static source find_by_name(const oo_builder *b, const char *name)
{
    source found = {0};
    for (const oo_graph *graph = b->graph; graph; graph = oo_graph_parent(graph)) {
        for (int i = 0; i < graph->inputs.count; i++) {
            oo_value *input = graph->inputs.items[i];
            for (int axis = 0; axis < oo_rank(input); axis++) {
                const oo_dim *size = oo_dim_of(input, axis);
                if (!oo_same_text(oo_dim_text(b->ctx, size), name))
                    continue;
                if (found.value && oo_dim_of(found.value, found.axis) != size)
                    oo_raise(b->ctx,
                             (oo_diagnostic){.status = OO_ERROR_PASS,
                                             .message = oo_format(
                                                 b->scratch,
                                                 "several input axes are called %s, and may differ",
                                                 oo_quoted(b->scratch, name)),
                                             .hint = "take the dimension from one of the inputs, "
                                                     "or run assume(equal=) first"});
                found = (source){input, axis};
            }
        }
    }
    return found;
}

static oo_value *build_symbol(oo_builder *b, const oo_dim *dim)
{
    const oo_dim_parts *symbol = oo_dim_view(dim);
    source found = symbol->origin ? find_origin(b, symbol) : find_by_name(b, symbol->name);
    if (!found.value)
        found = find_among_results(b, dim);
    if (!found.value)
        oo_fail(b->ctx, OO_ERROR_PASS, "no value that this graph can see has the size %s",
                symbol->name ? oo_quoted(b->scratch, symbol->name) : "that a dimension depends on");
    return oo_build_dim(b, found.value, found.axis);
}

static oo_value *build_formula(oo_builder *b, const oo_dim *dim)
{
    const oo_dim_parts *parts = oo_dim_view(dim);
    if (parts->kind == OO_DIM_CONSTANT)
        return oo_build_int(b, parts->value);
    source whole = find_among_inputs(b, dim);
    if (whole.value)
        return oo_build_dim(b, whole.value, whole.axis);
    if (!parts->left)
        return build_symbol(b, dim);

    oo_value *left = build_formula(b, parts->left);
    oo_value *right = build_formula(b, parts->right);
    switch (parts->kind) {
    case OO_DIM_ADD:
        return OO_EMIT(b, Add, left, right);
    case OO_DIM_MUL:
        return OO_EMIT(b, Mul, left, right);
    case OO_DIM_MIN:
        return oo_builder_opset(b) >= FIRST_INTEGER_MIN
                   ? OO_EMIT(b, Min, left, right)
                   : OO_EMIT(b, Where, OO_EMIT(b, Less, left, right), left, right);
    case OO_DIM_BROADCAST:
        return OO_EMIT(b, Where, OO_EMIT(b, Equal, left, oo_build_int(b, 1)), right, left);
    default: /* Div rounds to zero, so a quotient that may be negative is made exact first */
        if (!oo_dim_at_least(b->ctx, parts->left, 0) || !oo_dim_at_least(b->ctx, parts->right, 0))
            left = OO_EMIT(b, Sub, left, OO_EMIT(b, Mod, left, right));
        return OO_EMIT(b, Div, left, right);
    }
}

typedef struct {
    oo_builder *b;
    const onnxopt_dim *const *dims;
    size_t count;
    oo_value *value;
} request;

static const oo_dim *known_dim(const request *r, size_t index)
{
    const oo_dim *dim = oo_api_take_dim(r->b->ctx, r->dims[index]);
    oo_api_require(r->b->ctx, dim, "an unknown dimension cannot be computed");
    return dim;
}

static void build_scalar(void *argument)
{
    request *r = argument;
    r->value = build_formula(r->b, known_dim(r, 0));
}

onnxopt_value *onnxopt_build_dim(onnxopt_builder *builder, const onnxopt_dim *dim)
{
    request r = {(oo_builder *)builder, &dim, 1, NULL};
    return oo_api_build(builder, build_scalar, &r) ? (onnxopt_value *)r.value : NULL;
}

static void build_vector(void *argument)
{
    request *r = argument;
    oo_builder *b = r->b;
    oo_api_require(b->ctx, oo_api_is_list(r->dims, r->count),
                   "dimensions are missing, or too many");
    int64_t *sizes = OO_NEW_ARRAY(b->scratch, int64_t, r->count);
    oo_values pieces = {0};
    for (size_t at = 0; at < r->count || !pieces.count;) {
        int run = 0;
        while (at < r->count && oo_dim_is_constant(known_dim(r, at), &sizes[run]))
            at++, run++;
        oo_value *piece =
            run || at == r->count
                ? oo_build_ints(b, (oo_ints){sizes, run})
                : oo_build_unsqueeze(b, build_formula(b, known_dim(r, at++)), OO_INTS(0));
        OO_PUSH(b->scratch, &pieces, piece);
    }
    r->value = oo_build_concat(b, 0, pieces.items, pieces.count);
}

onnxopt_value *onnxopt_build_shape(onnxopt_builder *builder, const onnxopt_dim *const *dims,
                                   size_t count)
{
    request r = {(oo_builder *)builder, dims, count, NULL};
    return oo_api_build(builder, build_vector, &r) ? (onnxopt_value *)r.value : NULL;
}
