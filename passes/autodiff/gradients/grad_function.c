/* The gradient of a local function that names its own backward function. That takes the forward
 * inputs, the forward outputs and a gradient for each output, and returns one for each input. */
#include "base/strings.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "passes/analysis/used_functions.h"
#include "passes/autodiff/cotangent.h"
#include "passes/autodiff/quantized_levels.h"

static const char *quoted_name(oo_ctx *ctx, const oo_function *function)
{
    return oo_quoted(ctx->arena, oo_function_name(ctx->arena, function));
}

static void check_signature(const oo_node *call, const oo_function *forward,
                            const oo_function *backward)
{
    oo_ctx *ctx = oo_node_ctx(call);
    int inputs = forward->body->inputs.count;
    int outputs = forward->body->outputs.count;
    if (!backward)
        oo_fail_at(call, OO_ERROR_PASS, "%s of %s names %s, which is no function of this model",
                   OO_BACKWARD_KEY, quoted_name(ctx, forward),
                   oo_quoted(ctx->arena, oo_notes_get(forward->notes, OO_BACKWARD_KEY)));
    if (backward->body->inputs.count != inputs + 2 * outputs)
        oo_fail_at(call, OO_ERROR_PASS,
                   "its backward function %s takes %d inputs, and must take %d: the forward inputs "
                   "(%d), the forward outputs (%d), and a gradient for each output",
                   quoted_name(ctx, backward), backward->body->inputs.count, inputs + 2 * outputs,
                   inputs, outputs);
    if (backward->body->outputs.count != inputs)
        oo_fail_at(call, OO_ERROR_PASS,
                   "its backward function %s returns %d values, and must return %d: a gradient for "
                   "each forward input",
                   quoted_name(ctx, backward), backward->body->outputs.count, inputs);
}

static void pass_attr(const oo_node *call, const oo_function *forward, const char *name,
                      oo_attr *attrs, int *count)
{
    const oo_attr *attr = oo_find_attr(call, name);
    for (int i = 0; !attr && i < forward->attr_defaults.count; i++)
        if (oo_same_text(forward->attr_defaults.items[i].name, name))
            attr = &forward->attr_defaults.items[i];
    if (attr && (attr->kind == OO_ATTR_GRAPH || attr->kind == OO_ATTR_GRAPHS))
        oo_fail_at(call, OO_ERROR_PASS, "the graph %s cannot be passed to a backward function",
                   oo_quoted(oo_node_ctx(call)->arena, name));
    if (attr)
        attrs[(*count)++] = *attr;
}

/* Those that the backward function declares, with the values that the forward one ran with. */
static oo_attrs passed_attrs(oo_arena *arena, const oo_node *call, const oo_function *forward,
                             const oo_function *backward)
{
    oo_attr *attrs =
        OO_NEW_ARRAY(arena, oo_attr, backward->attr_names.count + backward->attr_defaults.count);
    int count = 0;
    for (int i = 0; i < backward->attr_names.count; i++)
        pass_attr(call, forward, backward->attr_names.items[i], attrs, &count);
    for (int i = 0; i < backward->attr_defaults.count; i++)
        pass_attr(call, forward, backward->attr_defaults.items[i].name, attrs, &count);
    return (oo_attrs){attrs, count};
}

static oo_values backward_arguments(const oo_backward *step, const oo_function *forward)
{
    oo_builder *b = step->b;
    oo_node *call = step->node;
    int outputs = forward->body->outputs.count;
    oo_values arguments = {0};
    for (int i = 0; i < forward->body->inputs.count; i++)
        OO_PUSH(b->scratch, &arguments, oo_input(call, i));
    for (int i = 0; i < outputs; i++)
        OO_PUSH(b->scratch, &arguments, oo_ensure_output(call, i));
    if (call->stale)
        oo_infer_node(call);
    for (int i = 0; i < outputs; i++) {
        oo_value *gradient = i < step->output_count ? step->incoming[i] : NULL;
        OO_PUSH(b->scratch, &arguments,
                gradient ? gradient : oo_build_zero_gradient(b, call->outputs[i]));
    }
    return arguments;
}

static bool differentiate_call(oo_backward *step)
{
    oo_builder *b = step->b;
    const oo_node *call = step->node;
    const oo_function *forward = oo_callee(call);
    if (!forward || !oo_notes_get(forward->notes, OO_BACKWARD_KEY))
        return false;
    const oo_function *backward = oo_backward_function(b->graph->model, forward);
    check_signature(call, forward, backward);
    int inputs = forward->body->inputs.count;
    for (int i = inputs; i < step->operand_count; i++) {
        if (step->wanted[i]) {
            step->why_not = "a backward function gives no gradient to what a subgraph captures";
            return false;
        }
    }
    oo_values arguments = backward_arguments(step, forward);
    oo_node *made = oo_build_custom(b, backward->domain, backward->name,
                                    passed_attrs(b->scratch, call, forward, backward),
                                    arguments.items, arguments.count, inputs);
    made->overload = backward->overload;
    oo_infer_node(made);
    for (int i = 0; i < inputs && i < call->input_count; i++) {
        if (!step->wanted[i])
            continue;
        step->outgoing[i] = made->outputs[i];
        const oo_type *expected = oo_straight_through_type(b->ctx, step->operands[i]->type);
        if (oo_types_contradict(made->outputs[i]->type, expected))
            oo_fail_at(call, OO_ERROR_PASS,
                       "its backward function %s returns %s for input %d, which is %s",
                       quoted_name(b->ctx, backward),
                       oo_type_text(b->scratch, made->outputs[i]->type), i,
                       oo_type_text(b->scratch, expected));
    }
    return true;
}

const oo_rule oo_rules_custom_gradient[] = {
    {.name = "function",
     .group = "grad",
     .root = OO_OP_UNKNOWN,
     .differentiate = differentiate_call},
    {0},
};
