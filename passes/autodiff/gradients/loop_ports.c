#include "passes/autodiff/gradients/loop_ports.h"

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/autodiff/gradient_flow.h"

static oo_value *body_output(const oo_graph *body, int index)
{
    return body->outputs.items[index]->use.value;
}

static bool is_handed_on(const oo_value *output, const oo_value *input)
{
    while (output != input && oo_produced_by(output, OO_OP_Identity) &&
           !oo_is_detach_mark(output->producer))
        output = oo_input(output->producer, 0);
    return output == input;
}

static bool is_true(const oo_value *condition)
{
    double number = 0;
    return oo_constant_number(condition, &number) && number != 0;
}

bool oo_runs_to_count(const oo_node *loop)
{
    const oo_graph *body = oo_get_graph(loop, "body");
    const oo_value *goes_on = body_output(body, 0);
    return oo_input(loop, 0) && (!oo_input(loop, 1) || is_true(oo_input(loop, 1))) &&
           (is_true(goes_on) || is_handed_on(goes_on, body->inputs.items[1]));
}

/* The values of the body that a gradient reaches, in any iteration. */
static oo_activity *find_useful(oo_arena *arena, const oo_backward *step, const oo_iteration *it)
{
    oo_values sinks = {0};
    for (int i = 0; i < step->output_count; i++)
        if (step->incoming[i])
            OO_PUSH(arena, &sinks, body_output(it->body, it->first_output + i));
    return oo_activity_behind(arena, &oo_by_gradient, it->body, sinks, oo_tape_varying(step->tape));
}

static void classify_carried(const oo_backward *step, oo_iteration *it)
{
    oo_arena *arena = oo_arena_open(step->b->ctx);
    oo_activity *useful = find_useful(arena, step, it);
    for (int i = 0; i < it->carried; i++) {
        const oo_value *input = it->body->inputs.items[it->first_input + i];
        if (is_handed_on(body_output(it->body, it->first_output + i), input))
            it->carry[i] = OO_CARRY_UNCHANGED;
        else if (oo_activity_origin(step->incoming[i] ? oo_tape_varying(step->tape) : useful,
                                    input))
            it->carry[i] = OO_CARRY_ACTIVE;
    }
    oo_arena_close(arena);
}

static bool body_fits(const oo_node *node, const oo_iteration *it)
{
    int inputs = node->input_count > it->first_input ? node->input_count : it->first_input;
    for (int i = it->first_input; i < inputs; i++)
        if (!oo_input(node, i))
            return false;
    return it->body && it->body->inputs.count == inputs && it->carried <= node->output_count &&
           it->body->outputs.count == it->first_output + node->output_count;
}

bool oo_analyse_iteration(oo_backward *step, oo_iteration *it)
{
    const oo_node *node = step->node;
    bool is_loop = node->op == OO_OP_Loop;
    int64_t others = is_loop ? 2 : oo_get_int(node, "num_scan_inputs", 0);
    *it = (oo_iteration){
        .body = oo_get_graph(node, "body"),
        .is_loop = is_loop,
        .first_input = is_loop ? 2 : 0,
        .first_output = is_loop,
        .carried = others > 0 && others < node->input_count ? node->input_count - (int)others : 0,
    };
    if (oo_has_old_meaning(node)) {
        step->why_not = "it needs convert-opset(to=9) first";
        return false;
    }
    if (!body_fits(node, it) || (!is_loop && (others < 1 || others > node->input_count))) {
        step->why_not = "its body does not fit it";
        return false;
    }
    it->carry = OO_NEW_ARRAY(step->b->scratch, oo_carry, it->carried);
    classify_carried(step, it);
    return true;
}
