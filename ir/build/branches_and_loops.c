#include "ir/build/branches_and_loops.h"

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"

void oo_close_subgraph(oo_builder *outer, oo_builder *inner)
{
    if (!inner->failure)
        oo_builder_commit(inner);
    else if (!outer->failure)
        outer->failure = inner->failure;
}

oo_choice oo_if_begin(oo_builder *outer)
{
    oo_choice choice = {.outer = outer};
    choice.yes = oo_build_subgraph(outer, "then");
    choice.no = oo_build_subgraph(outer, "else");
    return choice;
}

oo_node *oo_if_end(oo_choice *choice, oo_value *condition)
{
    oo_close_subgraph(choice->outer, &choice->yes);
    oo_close_subgraph(choice->outer, &choice->no);
    return oo_build_node(choice->outer, OO_OP_If,
                         OO_ATTRS(oo_attr_graph("then_branch", choice->yes.graph),
                                  oo_attr_graph("else_branch", choice->no.graph)),
                         &condition, 1, choice->yes.graph->outputs.count);
}

oo_counted_loop oo_loop_begin(oo_builder *outer, const char *name)
{
    oo_counted_loop loop = {.outer = outer, .body = oo_build_subgraph(outer, name)};
    oo_builder *b = &loop.body;
    loop.index = oo_build_input(b, oo_static_type(b->ctx, OO_INT64, (oo_ints){0}));
    oo_build_output(b, oo_build_input(b, oo_static_type(b->ctx, OO_BOOL, (oo_ints){0})));
    OO_PUSH(b->scratch, &loop.inputs, NULL);
    OO_PUSH(b->scratch, &loop.inputs, oo_build_scalar(outer, OO_BOOL, 1));
    return loop;
}

oo_value *oo_loop_carry(oo_counted_loop *loop, oo_value *initial, const oo_type *type)
{
    OO_PUSH(loop->body.scratch, &loop->inputs, initial);
    return oo_build_input(&loop->body, type);
}

oo_value *oo_loop_carry_sequence(oo_counted_loop *loop, oo_value *initial)
{
    return oo_loop_carry(loop, initial, oo_shapeless_type(loop->body.ctx, initial->type));
}

oo_node *oo_loop_end(oo_counted_loop *loop, oo_value *trips)
{
    oo_graph *body = loop->body.graph;
    loop->inputs.items[0] = trips;
    oo_close_subgraph(loop->outer, &loop->body);
    return oo_build_node(loop->outer, OO_OP_Loop, OO_ATTRS(oo_attr_graph("body", body)),
                         loop->inputs.items, loop->inputs.count, body->outputs.count - 1);
}

static bool is_true(const oo_value *value)
{
    double number;
    return oo_constant_number(value, &number) && number != 0;
}

bool oo_loop_never_breaks(const oo_node *loop)
{
    const oo_graph *body = loop->op == OO_OP_Loop ? oo_get_graph(loop, "body") : NULL;
    if (!body || body->inputs.count < 2 || body->outputs.count < 1)
        return false;
    const oo_value *going_on = body->outputs.items[0]->use.value;
    while (oo_produced_by(going_on, OO_OP_Identity))
        going_on = oo_input(going_on->producer, 0);
    return (!oo_input(loop, 1) || is_true(oo_input(loop, 1))) &&
           (going_on == body->inputs.items[1] || is_true(going_on));
}

bool oo_is_sequence(const oo_value *value)
{
    return value->type && value->type->kind == OO_TYPE_SEQUENCE;
}

bool oo_is_optional(const oo_value *value)
{
    return value->type && value->type->kind == OO_TYPE_OPTIONAL;
}

oo_dtype oo_innermost_dtype(const oo_value *value)
{
    const oo_type *type = value->type;
    while (type && type->element)
        type = type->element;
    return type ? type->dtype : OO_UNDEFINED;
}

static bool require_dtype(oo_builder *b, oo_dtype dtype)
{
    if (!dtype && !b->failure)
        b->failure = "the element type of a value is not known";
    return dtype != OO_UNDEFINED;
}

oo_value *oo_build_empty_sequence(oo_builder *b, oo_dtype dtype)
{
    oo_attr attr = oo_attr_int("dtype", require_dtype(b, dtype) ? dtype : OO_FLOAT);
    return oo_build_value(b, OO_OP_SequenceEmpty, OO_ATTRS(attr), NULL, 0);
}

oo_value *oo_build_dummy(oo_builder *b, const oo_value *like)
{
    oo_dtype dtype = oo_innermost_dtype(like);
    if (oo_is_sequence(like) || !require_dtype(b, dtype))
        return oo_build_empty_sequence(b, dtype);
    int rank = oo_rank(like) < 0 ? 1 : oo_rank(like);
    oo_ints zeros = {OO_NEW_ARRAY(b->scratch, int64_t, rank), rank};
    void *payload = NULL;
    return oo_build_constant(b, oo_tensor_new(b->ctx->arena, dtype, zeros, &payload));
}
