/* The gradient of If: another If, whose branches differentiate the forward ones. */
#include "ir/build/branches_and_loops.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/cotangent.h"
#include "passes/autodiff/gradients/body_replay.h"

/* What reads the If's result takes another shape, so no run that succeeds takes this branch. */
static bool fails_afterwards(const oo_value *output, const oo_value *gradient)
{
    return oo_rank(output) >= 0 && oo_dtype_of(output) == oo_dtype_of(gradient) &&
           oo_types_contradict(output->type, gradient->type);
}

static void differentiate_branch(oo_replay *replay)
{
    const oo_backward *step = replay->step;
    oo_replay_copy(replay);
    for (int i = 1; i < step->operand_count; i++)
        if (step->wanted[i])
            oo_tape_watch(replay->tape, step->operands[i]);
    for (int i = 0; i < step->output_count; i++) {
        oo_value *output = oo_replay_output(replay, i);
        if (!step->incoming[i] || fails_afterwards(output, step->incoming[i]))
            continue;
        /* This branch knows its result's shape better than the If does. */
        oo_value *seed = step->incoming[i];
        if (!oo_type_identical(seed->type, output->type)) {
            seed = OO_EMIT(replay->b, Identity, oo_build_gradient_like(replay->b, seed, output));
            oo_assume_shape(seed, output);
        }
        oo_tape_seed(replay->tape, output, seed);
    }
    oo_tape_run(replay->tape);
}

/* The forward If hands out what one branch drew; the other branch gives a dummy in its place. */
static void save_draws(const oo_replay *replay, oo_graph *other)
{
    oo_builder *outer = replay->step->b;
    oo_node *node = replay->step->node;
    for (int i = 0; i < replay->stand_ins.count; i++) {
        oo_stand_in draw = replay->stand_ins.items[i];
        if (!draw.value->uses)
            continue;
        oo_builder own = oo_builder_new(outer->scratch, replay->forward, NULL);
        oo_builder opposite = oo_builder_new(outer->scratch, other, NULL);
        oo_build_output(&own, draw.original);
        oo_build_output(&opposite, oo_build_dummy(&opposite, draw.original));
        oo_close_subgraph(outer, &own);
        oo_close_subgraph(outer, &opposite);
        oo_value *saved = oo_ensure_output(node, other->outputs.count - 1);
        oo_infer_node(node);
        OO_FOR_EACH_USE (use, draw.value)
            oo_redirect_use(use, saved);
    }
}

static bool differentiate_if(oo_backward *step)
{
    oo_graph *yes = oo_get_graph(step->node, "then_branch");
    oo_graph *no = oo_get_graph(step->node, "else_branch");
    if (!yes || !no || yes->outputs.count != step->output_count ||
        no->outputs.count != step->output_count || yes->inputs.count || no->inputs.count) {
        step->why_not = "its branches do not fit it";
        return false;
    }
    oo_choice choice = oo_if_begin(step->b);
    oo_replay sides[] = {oo_replay_new(step, yes, &choice.yes),
                         oo_replay_new(step, no, &choice.no)};
    differentiate_branch(&sides[0]);
    differentiate_branch(&sides[1]);

    OO_VEC(int) reached = {0};
    for (int i = 1; i < step->operand_count; i++) {
        oo_value *operand = step->operands[i];
        if (!step->wanted[i])
            continue;
        oo_value *gradients[] = {oo_tape_gradient(sides[0].tape, operand),
                                 oo_tape_gradient(sides[1].tape, operand)};
        if (!gradients[0] && !gradients[1])
            continue;
        OO_PUSH(step->b->scratch, &reached, i);
        for (int side = 0; side < 2; side++) {
            oo_builder *b = sides[side].b;
            oo_build_output(b,
                            gradients[side] ? gradients[side] : oo_build_zero_gradient(b, operand));
        }
    }
    if (!oo_replay_prune(&sides[0]) || !oo_replay_prune(&sides[1]))
        return false;
    if (!reached.count)
        return true;
    save_draws(&sides[0], no);
    save_draws(&sides[1], yes);
    const oo_node *backward = oo_if_end(&choice, step->operands[0]);
    for (int i = 0; i < reached.count; i++)
        step->outgoing[reached.items[i]] = backward->outputs[i];
    return true;
}

const oo_rule oo_rules_if_gradient[] = {
    {.name = "If", .group = "grad", .root = OO_OP_If, .differentiate = differentiate_if},
    {0},
};
