/* Helpers that ask what is known about a value. */
#include "ir/graph/operand.h"
#include "ir/graph/size_formulas.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/sizes.h"
#include "patterns/term.h"

#include <string.h>

enum {
    LARGEST_SCANNED = 1 << 16
};

static oo_term dim_list(oo_arena *arena, const oo_dim *const *dims, int count)
{
    oo_term *items = OO_NEW_ARRAY(arena, oo_term, count);
    for (int i = 0; i < count; i++)
        items[i] = oo_term_dim(dims[i]);
    return oo_term_list(items, count);
}

static OO_HELPER(rank)
{
    return oo_rank(args[0].value) < 0 ? oo_decline("a value's rank is not known")
                                      : oo_term_int(oo_rank(args[0].value));
}

static OO_HELPER(shape)
{
    const oo_value *x = args[0].value;
    return oo_rank(x) < 0 ? rank(b, args) : dim_list(b->scratch, x->type->dims, oo_rank(x));
}

static OO_HELPER(dim)
{
    int64_t axis = args[1].integer;
    if (!oo_normalize_axis(&axis, oo_rank(args[0].value)))
        return oo_decline("an axis is out of range, or the rank is not known");
    return oo_term_dim(oo_dim_of(args[0].value, axis));
}

static OO_HELPER(dtype)
{
    oo_dtype type = oo_dtype_of(args[0].value);
    return type ? oo_term_int(type) : oo_decline("a value's element type is not known");
}

static OO_HELPER(has_rank)
{
    return oo_term_int(oo_rank(args[0].value) >= 0);
}

static OO_HELPER(is_static)
{
    return oo_term_int(oo_static_count(args[0].value) >= 0);
}

static OO_HELPER(same_shape)
{
    return oo_term_int(oo_same_shape(args[0].value, args[1].value));
}

static OO_HELPER(broadcasts_to)
{
    const oo_value *x = args[0].value;
    const oo_value *y = args[1].value;
    bool fits = x == y || oo_rank(x) == 0 || (oo_rank(x) > 0 && oo_rank(x) <= oo_rank(y));
    for (int i = -oo_rank(x); fits && i < 0; i++)
        fits =
            oo_dim_equal(oo_settled_size(b->graph->model, oo_dim_broadcast(b->ctx, oo_dim_of(x, i),
                                                                           oo_dim_of(y, i))),
                         oo_dim_of(y, i));
    return oo_term_int(fits);
}

static oo_dtype element_type(oo_term term)
{
    if (term.kind == OO_TERM_VALUE)
        return oo_dtype_of(term.value);
    return term.kind == OO_TERM_INT && term.integer > 0 && term.integer < OO_DTYPE_COUNT
               ? (oo_dtype)term.integer
               : OO_UNDEFINED;
}

static OO_HELPER(is_float)
{
    return oo_term_int(oo_dtype_is_float(element_type(args[0])));
}

static OO_HELPER(is_integer)
{
    return oo_term_int(oo_dtype_is_integer(element_type(args[0])));
}

static OO_HELPER(bits)
{
    int width = oo_dtype_bits(element_type(args[0]));
    return width ? oo_term_int(width) : oo_decline("an element type's width is not known");
}

static OO_HELPER(is_constant)
{
    if (args[0].kind == OO_TERM_VALUE)
        return oo_term_int(oo_constant(args[0].value) != NULL);
    bool constant = args[0].kind != OO_TERM_NONE && args[0].kind != OO_TERM_DIM;
    for (int i = 0; args[0].kind == OO_TERM_LIST && i < args[0].count; i++)
        constant &= is_constant(b, &args[0].items[i]).integer != 0;
    return oo_term_int(constant);
}

/* The constant that fills x, seen through the operators that only repeat one. */
static const oo_tensor *filling(oo_builder *b, const oo_value *x)
{
    if (oo_produced_by(x, OO_OP_Expand) && !oo_constant(x))
        x = oo_input(x->producer, 0);
    if (oo_produced_by(x, OO_OP_ConstantOfShape)) {
        const oo_attr *value = oo_find_attr(x->producer, "value");
        return value ? value->tensor : oo_tensor_filled(b->scratch, OO_FLOAT, OO_INTS(1), 0);
    }
    return oo_constant(x);
}

static OO_HELPER(all_equal)
{
    const oo_tensor *tensor =
        args[0].kind == OO_TERM_NONE ? NULL : filling(b, oo_term_to_value(b, args[0], NULL));
    if (!tensor || tensor->count > LARGEST_SCANNED || !oo_tensor_available(b->ctx, tensor) ||
        !(oo_dtype_is_float(tensor->dtype) || oo_dtype_is_integer(tensor->dtype) ||
          tensor->dtype == OO_BOOL))
        return oo_term_int(false);
    oo_arena *scratch = oo_arena_open(b->ctx);
    tensor = oo_tensor_load(scratch, tensor);
    int64_t same = 0;
    while (same < tensor->count && oo_tensor_double(tensor, same) == args[1].number)
        same++;
    bool all = same == tensor->count;
    oo_arena_close(scratch);
    return oo_term_int(all);
}

static OO_HELPER(sole_element)
{
    const oo_tensor *tensor = filling(b, args[0].value);
    bool is_float = tensor && oo_dtype_is_float(tensor->dtype);
    if (tensor && (is_float || oo_dtype_is_integer(tensor->dtype)) && tensor->count > 0 &&
        tensor->count <= LARGEST_SCANNED && oo_tensor_available(b->ctx, tensor)) {
        oo_arena *scratch = oo_arena_open(b->ctx);
        double first = oo_tensor_double(oo_tensor_load(scratch, tensor), 0);
        oo_arena_close(scratch);
        if ((is_float || (first > INT32_MIN && first < INT32_MAX)) &&
            all_equal(b, (oo_term[]){args[0], oo_term_float(first)}).integer)
            return is_float ? oo_term_float(first) : oo_term_int((int64_t)first);
    }
    return oo_decline("a value is not one number throughout");
}

static OO_HELPER(is_size_formula)
{
    return oo_term_int(oo_is_size_formula(args[0].value));
}

static OO_HELPER(ints)
{
    return oo_term_ints(b->scratch, args[0].ints);
}

/* The parameter's letter has done the work. */
static OO_HELPER(converted)
{
    return args[0];
}

static OO_HELPER(contents)
{
    oo_term list;
    if (oo_term_as_list(b->scratch, args[0], &list))
        return list;
    if (args[0].kind != OO_TERM_VALUE || !args[0].value->contents)
        return oo_decline("a shape tensor's elements are not known");
    return dim_list(b->scratch, args[0].value->contents, (int)oo_static_count(args[0].value));
}

static OO_HELPER(is_symbolic)
{
    const oo_value *x = args[0].kind == OO_TERM_VALUE ? args[0].value : NULL;
    return oo_term_int(x && x->contents && !oo_constant(x) && oo_is_size_formula(x));
}

static OO_HELPER(is_output)
{
    return oo_term_int(oo_is_graph_output(args[0].value));
}

static OO_HELPER(has_input)
{
    const oo_node *node = args[0].value->producer;
    int64_t index = args[1].integer;
    return oo_term_int(node && index >= 0 && index < node->input_count &&
                       oo_input(node, (int)index));
}

static OO_HELPER(used_once)
{
    return oo_term_int(args[0].value->use_count == 1 && !args[0].value->pinned);
}

static OO_HELPER(is_used)
{
    return oo_term_int(args[0].kind == OO_TERM_VALUE &&
                       (args[0].value->uses || args[0].value->pinned));
}

static OO_HELPER(opset)
{
    return oo_term_int(oo_builder_opset(b));
}

static OO_HELPER(number_of_node)
{
    const oo_node *node = args[0].value->producer;
    return node ? oo_term_int(node->id) : oo_decline("no node made the value");
}

static OO_HELPER(version_of)
{
    const oo_node *node = args[0].value->producer;
    return node && node->schema ? oo_term_int(node->schema->since)
                                : oo_decline("no standard operator made the value");
}

static OO_HELPER(refuse)
{
    return oo_decline(args[0].text);
}

static OO_HELPER(reduced_axes)
{
    oo_ints axes = {0};
    const oo_node *node = args[0].value->producer;
    if (!oo_has_trait(node, OO_REDUCES) || !oo_reduced_axes(node, &axes))
        return oo_decline("a reduction's axes are not known");
    return oo_term_ints(b->scratch, axes);
}

const oo_helper oo_helpers_asking[] = {
    {"rank", "v", rank},
    {"shape", "v", shape},
    {"dim", "vi", dim},
    {"dtype", "v", dtype},
    {"has_rank", "v", has_rank},
    {"is_static", "v", is_static},
    {"same_shape", "vv", same_shape},
    {"broadcasts_to", "vv", broadcasts_to},
    {"is_float", "a", is_float},
    {"is_integer", "a", is_integer},
    {"bits", "a", bits},
    {"is_constant", "a", is_constant},
    {"all_equal", "af", all_equal},
    {"sole_element", "v", sole_element},
    {"is_size_formula", "v", is_size_formula},
    {"ints", "L", ints},
    {"int", "i", converted},
    {"number", "f", converted},
    {"contents", "a", contents},
    {"is_symbolic", "a", is_symbolic},
    {"is_output", "v", is_output},
    {"has_input", "vi", has_input},
    {"used_once", "v", used_once},
    {"is_used", "a", is_used},
    {"opset", "", opset},
    {"number_of_node", "v", number_of_node},
    {"version_of", "v", version_of},
    {"refuse", "s", refuse},
    {"reduced_axes", "v", reduced_axes},
    {0},
};
