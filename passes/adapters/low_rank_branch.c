#include "passes/adapters/low_rank_branch.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "passes/adapters/integer_products.h"

/* A layer's adapters as one. Runtimes fold this part once the adapters are constants. */
typedef struct {
    oo_value *down, *up; /* [rank, in] and [out, rank] */
} factors;

static oo_value *transposed(oo_builder *b, oo_value *x)
{
    int64_t *perm = OO_NEW_ARRAY(b->scratch, int64_t, oo_rank(x));
    for (int i = 0, rank = oo_rank(x); i < rank; i++)
        perm[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return oo_build_transpose(b, x, (oo_ints){perm, oo_rank(x)});
}

static oo_value *transposed_if(oo_builder *b, bool condition, oo_value *x)
{
    return condition ? transposed(b, x) : x;
}

static factors join(oo_builder *b, const oo_layer *layer, const oo_projection *p,
                    oo_adapters adapters, double factor)
{
    const oo_projection *first = &layer->readers.items[0];
    oo_value *downs[OO_MOST_PARTS], *ups[OO_MOST_PARTS];
    for (int i = 0; i < adapters.count; i++) {
        const oo_adapter *adapter = &adapters.items[i];
        double scale = factor * adapter->alpha / (double)oo_adapter_rank(adapter);
        int64_t after = first->out - adapter->offset - oo_static_dim(adapter->b, 0);
        downs[i] = adapter->a;
        ups[i] = adapter->b;
        if (scale != 1)
            ups[i] = OO_EMIT(b, Mul, ups[i], oo_build_scalar_like(b, scale, ups[i]));
        if (adapter->offset || after)
            ups[i] =
                OO_EMIT(b, Pad, ups[i], oo_build_ints(b, OO_INTS(adapter->offset, 0, after, 0)));
    }
    factors joined = {oo_build_concat(b, 0, downs, adapters.count), NULL};
    joined.up = oo_build_concat(b, 1, ups, adapters.count);
    if (p->outputs_are_rows == first->outputs_are_rows)
        return joined;
    oo_value *down = transposed(b, joined.up);
    return (factors){down, transposed(b, joined.down)};
}

static bool transposes_input(const oo_projection *p)
{
    return oo_get_int(p->node, p->operand ? "transA" : "transB", 0) != 0;
}

/* x times a factor, from the side on which the node has its weight. */
static oo_value *times(oo_builder *b, const oo_projection *p, oo_value *x, oo_value *matrix)
{
    return p->operand ? OO_EMIT(b, MatMul, x, transposed(b, matrix))
                      : OO_EMIT(b, MatMul, matrix, x);
}

static oo_value *narrowed_input(oo_builder *b, const oo_projection *p, factors f)
{
    oo_value *x = transposed_if(b, transposes_input(p), oo_build_real_input(b, p));
    return times(b, p, oo_build_cast_like(b, x, f.down), f.down);
}

static oo_value *change_of_product(oo_builder *b, const oo_projection *p, factors f)
{
    return times(b, p, narrowed_input(b, p, f), f.up);
}

/* The sum takes the value's name, which is therefore the adapted layer's result. */
static void add_to(oo_builder *b, oo_value *value, oo_value *change)
{
    change = oo_build_cast_like(b, change, value);
    oo_node *sum = oo_build_node(b, OO_OP_Add, OO_NO_ATTRS, OO_OPERANDS(value, change), 1);
    oo_replace_value(value, sum->outputs[0]);
    oo_set_input(sum, 0, value);
    if (oo_produced_by(change, OO_OP_CastLike))
        oo_set_input(change->producer, 1, value);
}

/* A runtime without a half-precision Add may widen the product before it too, and a rounding kernel
 * can then lose its scales. A Cast between them prevents that. */
static void add_in_float(oo_builder *b, oo_value *value, oo_value *change)
{
    oo_value *wide = oo_build_cast(b, value, OO_FLOAT);
    oo_value *sum = OO_EMIT(b, Add, wide, change);
    oo_replace_value(value, oo_build_cast(b, sum, OO_FLOAT16));
    oo_set_input(wide->producer, 0, value);
}

static void add_to_addend(oo_builder *b, const oo_projection *p, oo_value *change)
{
    int index = oo_operator_of(p->node)->linear.bias;
    oo_value *addend = oo_input(p->node, index);
    change = oo_build_cast_like(b, change, oo_input(p->node, 0));
    oo_set_input(p->node, index, addend ? OO_EMIT(b, Add, addend, change) : change);
}

/* x W + (x D) U is [x, x D] times W stacked on U, so a fused node can stay as it is. */
static void widen_operands(oo_builder *b, const oo_projection *p, factors f)
{
    oo_value *x = oo_input(p->node, 0), *weight = oo_input(p->node, p->operand);
    bool is_x_turned = transposes_input(p), is_turned = oo_get_int(p->node, "transB", 0) != 0;
    oo_value *narrow = transposed_if(b, is_x_turned, narrowed_input(b, p, f));
    narrow = oo_build_cast_like(b, narrow, x);
    oo_value *up = oo_build_cast_like(b, transposed_if(b, !is_turned, f.up), weight);
    oo_set_input(p->node, 0, oo_build_concat(b, is_x_turned ? -2 : -1, OO_OPERANDS(x, narrow)));
    oo_set_input(p->node, p->operand, oo_build_concat(b, is_turned, OO_OPERANDS(weight, up)));
}

static void attach(oo_run *run, const oo_layer *layer, const oo_projection *p, oo_adapters adapters)
{
    oo_node *node = p->node;
    oo_builder b =
        oo_builder_new(run->scratch, node->graph, p->result ? p->result->producer->next : node);
    if (p->result) {
        oo_value *change = change_of_product(&b, p, join(&b, layer, p, adapters, p->factor));
        if (oo_find_attr(node, "accuracy_level") && oo_dtype_of(p->result) == OO_FLOAT16)
            add_in_float(&b, p->result, change);
        else
            add_to(&b, p->result, change);
    } else if (oo_operator_of(node)->linear.input_scale) {
        oo_value *change = change_of_product(&b, p, join(&b, layer, p, adapters, p->factor));
        oo_open_integer_product(run, &b, p, change);
    } else if (oo_get_attr(node, "beta")) {
        double factor = p->factor / oo_get_float(node, "beta", 1);
        add_to_addend(&b, p, change_of_product(&b, p, join(&b, layer, p, adapters, factor)));
    } else {
        widen_operands(&b, p, join(&b, layer, p, adapters, 1));
    }
    oo_builder_commit(&b);
}

void oo_attach_adapters(oo_run *run, const oo_layer *layer, oo_adapters adapters)
{
    for (int i = 0; i < layer->readers.count; i++)
        attach(run, layer, &layer->readers.items[i], adapters);
}
