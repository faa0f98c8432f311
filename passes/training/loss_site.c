#include "passes/training/loss_site.h"

#include "ir/build/common_graphs.h"
#include "ir/build/widening.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/training/input_guard.h"

#include <float.h>

enum {
    FIRST_OPSET_WITH_ALLOWZERO = 14
};

static bool follows_user_inputs(const oo_value *input)
{
    return input->input->role == OO_ROLE_SEED || input->input->role == OO_ROLE_OPTIMIZER_STATE;
}

oo_value *oo_add_loss_target(oo_loss_site *site, const oo_type *type)
{
    oo_graph *graph = site->b->graph;
    oo_value *target = oo_add_input(graph, NULL, oo_declarable_type(site->b->ctx, type));
    target->name = oo_claim_name(&site->taken, "target", target);
    oo_infer_source(target);
    oo_value **inputs = graph->inputs.items;
    for (int i = graph->inputs.count - 1; i > 0 && follows_user_inputs(inputs[i - 1]); i--) {
        inputs[i] = inputs[i - 1];
        inputs[i - 1] = target;
    }
    return target;
}

oo_value *oo_add_float_target(oo_loss_site *site)
{
    oo_builder *b = site->b;
    oo_value *target = oo_build_widened(b, oo_add_loss_target(site, site->type));
    oo_value *shape = oo_build_shape(b, site->wide);
    oo_value *guard = oo_build_shape_guard(b, target, shape);
    if (!guard)
        return target;
    target = OO_EMIT(b, Div, target, oo_build_cast_like(b, guard, target));
    /* The Reshape changes nothing, but tells the backward pass that nothing is broadcast. */
    if (oo_builder_opset(b) < FIRST_OPSET_WITH_ALLOWZERO)
        return oo_build_reshape_like(b, target, site->wide);
    return OO_EMIT_WITH(b, Reshape, OO_ATTRS(oo_attr_int("allowzero", 1)), target, shape);
}

oo_value *oo_build_reduced(oo_builder *b, oo_op op, oo_value *x)
{
    return oo_rank(x) == 0 ? x : oo_build_value(b, op, OO_ATTRS(oo_attr_int("keepdims", 0)), &x, 1);
}

oo_value *oo_build_log_of_probability(oo_builder *b, oo_value *p)
{
    return OO_EMIT(b, Log, OO_EMIT(b, Max, p, oo_build_scalar_like(b, FLT_MIN, p)));
}
