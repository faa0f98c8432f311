#include "passes/autodiff/spelled_out_swish.h"

#include "ir/graph/value_queries.h"

static bool is_sigmoid_of(const oo_value *gate, const oo_value *x)
{
    return oo_produced_by(gate, OO_OP_Sigmoid) && oo_input(gate->producer, 0) == x;
}

bool oo_differentiate_swish(oo_backward *step)
{
    oo_builder *b = step->b;
    if (!step->wanted[0] || !step->wanted[1])
        return false;
    int at = is_sigmoid_of(step->operands[0], step->operands[1]);
    oo_value *gate = step->operands[1 - at];
    if (!is_sigmoid_of(gate, step->operands[at]))
        return false;
    oo_value *rest = OO_EMIT(b, Sub, oo_build_scalar_like(b, 1, gate), gate);
    oo_value *slope = OO_EMIT(b, Add, gate, OO_EMIT(b, Mul, step->node->outputs[0], rest));
    oo_value *gradient = OO_EMIT(b, Mul, step->incoming[0], slope);
    step->outgoing[at] = step->guard ? step->guard(step, step->incoming[0], gradient) : gradient;
    return true;
}
