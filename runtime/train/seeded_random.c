#include "runtime/train/seeded_random.h"

#include <math.h>
#include <string.h>

#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/infer/infer.h"
#include "runtime/onnxruntime/ort_random.h"
#include "runtime/train/own_passes.h"

typedef struct {
    oo_builder b;
    const oo_node *node;
    int64_t stream;
} drawing;

/* Between 0 and 1. `part` tells the draws of one node apart. */
static oo_value *uniform(drawing *d, oo_value *shape, int part)
{
    oo_attrs attrs = OO_ATTRS(oo_attr_int(OO_RANDOM_STREAM, 2 * d->stream + part));
    oo_value *numbers =
        oo_build_custom(&d->b, OO_RANDOM_DOMAIN, OO_RANDOM_OPERATOR, attrs, &shape, 1, 1)
            ->outputs[0];
    oo_record_only_type(numbers, oo_tensor_type(d->b.ctx, OO_FLOAT, OO_UNRANKED, NULL));
    return numbers;
}

static oo_value *number(drawing *d, double value)
{
    return oo_build_scalar(&d->b, OO_FLOAT, value);
}

static oo_value *attribute(drawing *d, const char *name)
{
    return number(d, oo_get_float(d->node, name, 0));
}

static oo_value *shape_of_result(drawing *d)
{
    oo_value *like = oo_input(d->node, 0);
    return like ? oo_build_shape(&d->b, like) : oo_build_ints(&d->b, oo_get_ints(d->node, "shape"));
}

static oo_value *between_bounds(drawing *d)
{
    oo_builder *b = &d->b;
    oo_value *width =
        number(d, (double)oo_get_float(d->node, "high", 1) - oo_get_float(d->node, "low", 0));
    return OO_EMIT(b, Add, OO_EMIT(b, Mul, uniform(d, shape_of_result(d), 0), width),
                   attribute(d, "low"));
}

/* By Box and Muller's method. */
static oo_value *normal(drawing *d)
{
    oo_builder *b = &d->b;
    oo_value *shape = shape_of_result(d);
    oo_value *radius =
        OO_EMIT(b, Sqrt, OO_EMIT(b, Mul, OO_EMIT(b, Log, uniform(d, shape, 0)), number(d, -2)));
    oo_value *cosine = OO_EMIT(b, Cos, OO_EMIT(b, Mul, uniform(d, shape, 1), number(d, 2 * M_PI)));
    oo_value *scaled = OO_EMIT(b, Mul, OO_EMIT(b, Mul, radius, cosine), attribute(d, "scale"));
    return OO_EMIT(b, Add, scaled, attribute(d, "mean"));
}

static oo_value *heads(drawing *d)
{
    oo_builder *b = &d->b;
    return OO_EMIT(b, Less, uniform(d, shape_of_result(d), 0),
                   oo_build_cast(b, oo_input(d->node, 0), OO_FLOAT));
}

/* The class whose logit is the largest after Gumbel noise. */
static oo_value *classes(drawing *d)
{
    oo_builder *b = &d->b;
    oo_value *logits = oo_build_cast(b, oo_input(d->node, 0), OO_FLOAT);
    oo_value *batch = oo_build_dims(b, logits, OO_INTS(0));
    oo_value *samples = oo_build_ints(b, OO_INTS(oo_get_int(d->node, "sample_size", 1)));
    oo_value *shape =
        oo_build_concat(b, 0, OO_OPERANDS(batch, samples, oo_build_dims(b, logits, OO_INTS(1))));
    oo_value *noise = OO_EMIT(b, Log, OO_EMIT(b, Neg, OO_EMIT(b, Log, uniform(d, shape, 0))));
    oo_value *noisy = OO_EMIT(b, Sub, oo_build_unsqueeze(b, logits, OO_INTS(1)), noise);
    return OO_EMIT_WITH(b, ArgMax, OO_ATTRS(oo_attr_int("axis", 2), oo_attr_int("keepdims", 0)),
                        noisy);
}

static void drop_out(drawing *d, oo_value **results)
{
    oo_builder *b = &d->b;
    oo_value *x = oo_input(d->node, 0), *given = oo_input(d->node, 1);
    oo_value *ratio = OO_EMIT(b, Mul, given ? oo_build_cast(b, given, OO_FLOAT) : number(d, 0.5),
                              oo_build_cast(b, oo_input(d->node, 2), OO_FLOAT));
    results[1] = OO_EMIT(b, Greater, uniform(d, shape_of_result(d), 0), ratio);
    oo_value *scale = OO_EMIT(b, Div, number(d, 1), OO_EMIT(b, Sub, number(d, 1), ratio));
    results[0] = OO_EMIT(b, Mul, OO_EMIT(b, Mul, x, oo_build_cast_like(b, results[1], x)),
                         oo_build_cast_like(b, scale, x));
}

static const struct {
    oo_op op;
    oo_value *(*draw)(drawing *d);
} generators[] = {
    {OO_OP_RandomUniform, between_bounds},
    {OO_OP_RandomUniformLike, between_bounds},
    {OO_OP_RandomNormal, normal},
    {OO_OP_RandomNormalLike, normal},
    {OO_OP_Bernoulli, heads},
    {OO_OP_Multinomial, classes},
};

static void generate(drawing *d, oo_value **results)
{
    for (int i = 0; i < OO_COUNT(generators); i++)
        if (generators[i].op == d->node->op)
            results[0] = oo_build_cast_like(&d->b, generators[i].draw(d), oo_result(d->node, 0));
}

static void collect(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph)
        if (node->op != OO_OP_UNKNOWN && oo_node_is_random(node))
            OO_PUSH(oo_graph_ctx(graph)->arena, (oo_nodes *)found, node);
}

/* Nodes with one seed give the same numbers, as they do on any runtime. */
static int64_t stream_of(const oo_node *node, int place)
{
    const oo_attr *seed = oo_find_attr(node, "seed");
    if (!seed)
        return -1 - place;
    uint32_t bits = (uint32_t)seed->i;
    if (seed->kind == OO_ATTR_FLOAT)
        memcpy(&bits, &seed->f, sizeof bits);
    return bits;
}

static void replace_nodes(oo_run *run)
{
    oo_nodes nodes = {0};
    oo_visit_graphs(run->model->graph, collect, &nodes);
    for (int i = 0; i < nodes.count; i++) {
        oo_node *node = nodes.items[i];
        drawing d = {oo_builder_new(run->scratch, node->graph, node), node, stream_of(node, i)};
        oo_value *results[2] = {0};
        (node->op == OO_OP_Dropout ? drop_out : generate)(&d, results);
        for (int k = 0; k < node->output_count; k++)
            if (node->outputs[k])
                oo_assume_shape(results[k], node->outputs[k]);
        oo_replace_node(node, results, node->output_count);
        oo_builder_commit(&d.b);
    }
}

void oo_seed_random_nodes(oo_session *session, oo_model *model)
{
    /* Each call of a function needs numbers of its own. */
    oo_nodes in_functions = {0};
    for (int i = 0; i < model->functions.count; i++)
        oo_visit_graphs(model->functions.items[i]->body, collect, &in_functions);
    if (in_functions.count)
        oo_run_own(session, model, oo_require_pass(session, "inline"), NULL, 0);
    oo_run_own(session, model, &(oo_pass){.name = "random numbers", .run = replace_nodes}, NULL, 0);
}
