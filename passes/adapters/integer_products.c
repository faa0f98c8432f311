#include "passes/adapters/integer_products.h"

#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "passes/lower/decompose/decompose_node.h"

enum {
    ATTENTION_MASK = 5,
    ATTENTION_PAST = 8,
};

static oo_value *operand_at(const oo_node *node, int index)
{
    return index ? oo_input(node, index) : NULL;
}

oo_value *oo_build_real_input(oo_builder *b, const oo_projection *p)
{
    const oo_linear_layer *form = &oo_operator_of(p->node)->linear;
    oo_value *x = oo_input(p->node, p->operand == 0);
    if (!form->input_scale && form->use != OO_RETURNS_SUMS)
        return x;
    const oo_node *quantizer = x->producer;
    if (oo_produced_by(x, OO_OP_DynamicQuantizeLinear))
        return oo_input(quantizer, 0);
    /* A fixed range may stand for an activation, so what came before it will not do. */
    if (!form->input_scale)
        return OO_EMIT_WITH(
            b, DequantizeLinear,
            ((oo_attrs){oo_find_attr(quantizer, "axis"), oo_find_attr(quantizer, "axis") != NULL}),
            x, oo_input(quantizer, 1), oo_input(quantizer, 2));
    return OO_EMIT(b, DequantizeLinear, x,
                   oo_build_cast(b, oo_input(p->node, form->input_scale), OO_FLOAT),
                   operand_at(p->node, form->input_zero));
}

static oo_value *oriented(oo_builder *b, const oo_node *node, int index, const char *attr)
{
    oo_value *x = oo_input(node, index);
    return oo_get_int(node, attr, 0) ? oo_build_transpose(b, x, OO_INTS(1, 0)) : x;
}

static oo_value *build_sums(oo_builder *b, const oo_node *node)
{
    const oo_linear_layer *form = &oo_operator_of(node)->linear;
    const oo_notes *outer = b->notes;
    b->notes = node->notes;
    oo_value *sums = OO_EMIT(
        b, MatMulInteger, oriented(b, node, 0, "transA"), oriented(b, node, form->weight, "transB"),
        operand_at(node, form->input_zero), operand_at(node, form->weight_zero));
    b->notes = outer;
    return sums;
}

/* What one unit of those sums is worth. */
static oo_value *build_step(oo_builder *b, const oo_projection *p)
{
    const oo_linear_layer *form = &oo_operator_of(p->node)->linear;
    oo_value *step = oo_build_cast(b, oo_input(p->node, form->input_scale), OO_FLOAT);
    if (p->factor != 1)
        step = OO_EMIT(b, Mul, step, oo_build_scalar(b, OO_FLOAT, p->factor));
    return OO_EMIT(b, Mul, step, oo_build_cast(b, oo_input(p->node, form->weight_scale), OO_FLOAT));
}

/* Like the kernels, it scales once, so that it rounds to the same levels. */
static oo_value *requantized(oo_builder *b, const oo_projection *p, oo_value *change)
{
    const oo_linear_layer *form = &oo_operator_of(p->node)->linear;
    oo_value *sums = build_sums(b, p->node);
    sums->producer->name = p->node->name;
    if (p->bias)
        sums = OO_EMIT(b, Add, sums, oo_input(p->node, form->bias));
    oo_value *scale = oo_build_cast(b, oo_input(p->node, form->output_scale), OO_FLOAT);
    oo_value *levels =
        OO_EMIT(b, Mul, oo_build_cast(b, sums, OO_FLOAT), OO_EMIT(b, Div, build_step(b, p), scale));
    oo_value *zero = oo_input(p->node, form->output_zero);
    return OO_EMIT(b, QuantizeLinear, OO_EMIT(b, Add, levels, OO_EMIT(b, Div, change, scale)),
                   oo_build_scalar(b, OO_FLOAT, 1),
                   oo_rank(zero) == 1 ? oo_build_squeeze(b, zero, OO_INTS(0)) : zero);
}

/* MultiHeadAttention takes fewer kinds of mask, and another kind of cache. */
static bool fits_multi_head_attention(const oo_projection *p)
{
    const oo_node *node = p->node;
    const oo_value *mask = oo_input(node, ATTENTION_MASK), *x = oo_input(node, 0);
    bool has_lengths = oo_rank(mask) == 1 && oo_dim_equal(oo_dim_of(mask, 0), oo_dim_of(x, 0));
    bool has_flags = oo_rank(mask) == 2 && oo_static_dim(mask, 1) != 1;
    return (!mask || has_lengths || has_flags) && !oo_input(node, ATTENTION_PAST) &&
           !oo_result(node, 1) && !oo_get_int(node, "do_rotary", 0) && p->out % 3 == 0;
}

static oo_value *attended(oo_builder *b, const oo_projection *p, oo_value *change)
{
    static const char *const shared[] = {"mask_filter_value", "num_heads", "scale",
                                         "unidirectional"};
    oo_node *node = p->node;
    oo_value *bias = oo_input(node, oo_operator_of(node)->linear.bias);
    oo_value *product =
        OO_EMIT(b, Mul, oo_build_cast(b, build_sums(b, node), OO_FLOAT), build_step(b, p));
    product = OO_EMIT(b, Add, oo_build_cast_like(b, product, bias), bias);
    product = OO_EMIT(b, Add, product, oo_build_cast_like(b, change, bias));
    oo_value *sizes = oo_build_ints(b, OO_INTS(p->out / 3, p->out / 3, p->out / 3));
    oo_value **parts = oo_build_node(b, OO_OP_Split, OO_ATTRS(oo_attr_int("axis", 2)),
                                     OO_OPERANDS(product, sizes), 3)
                           ->outputs;
    oo_attr attrs[OO_COUNT(shared)];
    int count = 0;
    for (int i = 0; i < OO_COUNT(shared); i++)
        if (oo_find_attr(node, shared[i]))
            attrs[count++] = *oo_find_attr(node, shared[i]);
    oo_node *attention = oo_build_custom(
        b, node->domain, "MultiHeadAttention", (oo_attrs){attrs, count},
        OO_OPERANDS(parts[0], parts[1], parts[2], NULL, oo_input(node, ATTENTION_MASK)), 1);
    attention->name = node->name;
    return attention->outputs[0];
}

/* The decomposition adds the bias to the product, which is where the change belongs too. */
static void decompose_attention(oo_run *run, oo_builder *b, const oo_projection *p,
                                oo_value *change)
{
    oo_node *node = p->node;
    oo_value *bias = oo_input(node, oo_operator_of(node)->linear.bias);
    oo_set_input(node, oo_operator_of(node)->linear.bias,
                 OO_EMIT(b, Add, bias, oo_build_cast_like(b, change, bias)));
    const char *why = NULL;
    if (!oo_decompose_into(run, node, OO_NEW_ARRAY(run->scratch, oo_value *, node->output_count),
                           &why))
        oo_raise(run->ctx,
                 (oo_diagnostic){.status = OO_ERROR_PASS,
                                 .message = oo_format(run->scratch, "lora: cannot adapt %s",
                                                      oo_quoted(run->scratch, p->weight->name)),
                                 .why = why,
                                 .hint = "choose other layers with on="});
}

void oo_open_integer_product(oo_run *run, oo_builder *b, const oo_projection *p, oo_value *change)
{
    bool attends = oo_operator_of(p->node)->linear.use == OO_ATTENDS_TO_PRODUCT;
    if (attends && !fits_multi_head_attention(p)) {
        decompose_attention(run, b, p, change);
        return;
    }
    oo_value *result = attends ? attended(b, p, change) : requantized(b, p, change);
    oo_replace_node(p->node, &result, 1);
}
