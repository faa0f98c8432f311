#include "passes/autodiff/tape.h"

#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "passes/autodiff/cotangent.h"
#include "passes/autodiff/float_twin.h"
#include "passes/autodiff/quantized_levels.h"
#include "passes/autodiff/spelled_out_swish.h"
#include "passes/autodiff/tape_records.h"
#include "passes/lower/decompose/decompose_node.h"
#include "passes/manager/explain.h"
#include "passes/manager/rule_groups.h"

/* Decompositions of one node, within decompositions, before they are taken to be circular. */
enum {
    DEEPEST_LOWERING = 32
};

struct oo_tape {
    oo_run *run;
    oo_builder *b;
    uint32_t first_id; /* the nodes that it records have at least this id */
    oo_node *last;
    const oo_rule_group *rules;
    oo_arena *step_arena;
    oo_tape *outer;    /* of the graph that holds this one */
    oo_mask step_mask; /* what the current step works under */
    oo_values seeded;
    oo_records records;
};

static oo_tape *start_tape(oo_run *run, oo_builder *b, oo_records records)
{
    oo_tape *tape = OO_NEW(b->scratch, oo_tape);
    *tape = (oo_tape){.run = run,
                      .b = b,
                      .last = b->graph->last,
                      .rules = oo_rules_of(run, "grad"),
                      .records = records};
    return tape;
}

oo_tape *oo_tape_new(oo_run *run, oo_builder *b)
{
    return start_tape(run, b, oo_records_new(b->scratch, b->graph));
}

oo_tape *oo_tape_inside(oo_tape *outer, oo_builder *b)
{
    oo_tape *tape = start_tape(outer->run, b, oo_records_for_rule(&outer->records, b->graph));
    tape->outer = outer;
    tape->records.outer = &outer->records;
    return tape;
}

oo_activity *oo_tape_varying(const oo_tape *tape)
{
    return tape->records.varying;
}

oo_run *oo_tape_owner(const oo_tape *tape)
{
    return tape->run;
}

void oo_tape_watch(oo_tape *tape, oo_value *value)
{
    oo_activity_add_source(tape->records.varying, value);
}

void oo_tape_stand_in(oo_tape *tape, const oo_value *value, const oo_value *original)
{
    oo_record_stand_in(&tape->records, value, original);
}

static void accumulate(oo_tape *tape, const oo_value *value, oo_value *gradient, oo_mask mask,
                       const oo_value *sink)
{
    oo_record *own = oo_record_of(&tape->records, value);
    own->sink = sink;
    own->mask = own->gradient ? oo_mask_of_sum(own->mask, mask) : mask;
    if (oo_has_level_type(value) && oo_dtype_of(value))
        gradient = oo_build_cast(tape->b, gradient, OO_FLOAT);
    if (!own->gradient) {
        own->gradient = gradient;
        return;
    }
    oo_assume_shape(own->gradient, value);
    oo_assume_shape(gradient, value);
    own->gradient = oo_build_gradient_sum(tape->b, own->gradient, gradient);
}

void oo_tape_seed(oo_tape *tape, oo_value *value, oo_value *gradient)
{
    oo_mask mask = tape->outer ? tape->outer->step_mask : (oo_mask){0};
    accumulate(tape, value, gradient, mask, value);
    OO_PUSH(tape->b->scratch, &tape->seeded, value);
}

/* The caller may send anything, and sends zeros to the outputs that it does not use. */
static void distrust_callers_seeds(oo_tape *tape)
{
    for (int i = 0; i < tape->seeded.count; i++) {
        oo_record *own = oo_record_of(&tape->records, tape->seeded.items[i]);
        if (!oo_constant(own->gradient))
            own->mask = (oo_mask){.masks = tape->seeded.count > 1, .may_be_infinite = true};
    }
}

static bool is_outermost(const oo_tape *tape)
{
    return !tape->outer && !tape->first_id;
}

static oo_value *gradient_of(oo_tape *tape, const oo_value *value)
{
    oo_value *gradient = oo_record_of(&tape->records, value)->gradient;
    if (gradient)
        oo_assume_shape(gradient, value);
    return gradient;
}

oo_value *oo_tape_gradient(oo_tape *tape, oo_value *value)
{
    oo_value *gradient = gradient_of(tape, value);
    /* The caller gets the type that it gave, also where that is float8. */
    return gradient && is_outermost(tape) && oo_has_level_type(value)
               ? oo_build_cast_like(tape->b, gradient, value)
               : gradient;
}

static _Noreturn void fail_without_rule(const oo_backward *step, const oo_value *source,
                                        const oo_value *sink)
{
    const oo_node *node = step->node;
    oo_ctx *ctx = oo_node_ctx(node);
    oo_arena *arena = ctx->arena;
    const char *where = "it lies on the path to the loss";
    if (source->name && sink->name)
        where = oo_format(arena, "it lies between %s and %s", oo_quoted(arena, source->name),
                          oo_quoted(arena, sink->name));
    const oo_value *output = oo_result(node, 0);
    oo_raise(
        ctx,
        (oo_diagnostic){
            .status = OO_ERROR_PASS,
            .message = oo_format(arena, "cannot differentiate %s", oo_node_label(arena, node)),
            .place = oo_graph_place(arena, node->graph),
            .why = step->why_not ? oo_format(arena, "%s, and no gradient rule applies: %s", where,
                                             step->why_not)
                                 : oo_format(arena, "%s and has no gradient rule", where),
            .hint = oo_format(arena, "supply one with --rules, or use joint(detach=%s)",
                              output && output->name ? oo_quoted(arena, output->name) : "NAME"),
        });
}

static void check_gradient(const oo_rule *rule, const oo_node *node, const oo_value *operand,
                           const oo_value *gradient)
{
    oo_ctx *ctx = oo_node_ctx(node);
    const oo_type *expected = oo_straight_through_type(ctx, operand->type);
    if (oo_types_contradict(expected, gradient->type))
        oo_fail_at(node, OO_ERROR_PASS, "rule %s gives a gradient of %s for an input of %s",
                   oo_quoted(ctx->arena, rule->name), oo_type_text(ctx->arena, gradient->type),
                   oo_type_text(ctx->arena, expected));
}

static bool try_rule(oo_tape *tape, const oo_rule *rule, oo_backward *step, const oo_value *sink)
{
    if (!oo_try_gradient(rule, step)) {
        if (step->why_not)
            oo_explain_miss(tape->run, rule, step->node, step->why_not);
        return false;
    }
    for (int i = 0; i < step->operand_count; i++) {
        if (!step->wanted[i] || !step->outgoing[i])
            continue;
        check_gradient(rule, step->node, step->operands[i], step->outgoing[i]);
        if (step->guard && oo_is_guarded_whole(step->node))
            step->outgoing[i] = step->guard(step, step->incoming[0], step->outgoing[i]);
        oo_mask mask = oo_mask_of_operand(step, tape->step_mask, i,
                                          oo_hazard_of(&tape->records, step->operands[i]));
        accumulate(tape, step->operands[i], step->outgoing[i], mask, sink);
    }
    return true;
}

static bool differentiate_float_twin(oo_backward *step)
{
    oo_value *const *computed = oo_build_float_results(step);
    if (!computed)
        return false;
    oo_substitute substitute = oo_substitute_begin(step);
    const oo_node *twin = oo_build_float_twin(step->b, step->node);
    if (!oo_substitute_end(step, substitute, twin->outputs))
        return false;
    oo_bypass_float_twin(twin, computed, step->node->output_count);
    return true;
}

static bool differentiate_guarded_product(oo_backward *step)
{
    if (!oo_is_guardable_product(step->node))
        return false;
    oo_gradient_sizes sizes =
        oo_build_gradient_sizes(step, oo_hazard_of(&step->tape->records, step->operands[1]));
    oo_substitute substitute = oo_substitute_begin(step);
    oo_value *product = oo_build_cleared_product(step->b, step->node, sizes);
    return oo_substitute_end(step, substitute, &product);
}

/* And none of the user's, which would go before it. */
static bool has_built_in_rule(const oo_tape *tape, oo_op op)
{
    const oo_rule_list *rules = oo_rules_for(tape->rules, op);
    return rules->count && !rules->items[0]->from_user;
}

static bool apply_rule(oo_tape *tape, oo_backward *step, const oo_value *sink)
{
    static const oo_rule in_float = {.name = "levels", .differentiate = differentiate_float_twin};
    const oo_rule_list *rules = oo_rules_for(tape->rules, step->node->op);
    if (rules->count && oo_needs_float_twin(step))
        return try_rule(tape, &in_float, step, sink);
    static const oo_rule cleared = {.name = "masked product",
                                    .differentiate = differentiate_guarded_product};
    if (step->guard && has_built_in_rule(tape, step->node->op) &&
        try_rule(tape, &cleared, step, sink))
        return true;
    static const oo_rule swish = {.name = "swish", .differentiate = oo_differentiate_swish};
    if (step->node->op == OO_OP_Mul && has_built_in_rule(tape, OO_OP_Mul) &&
        has_built_in_rule(tape, OO_OP_Sigmoid) && try_rule(tape, &swish, step, sink))
        return true;
    const char *obstacle = oo_conversion_obstacle(step->node);
    for (int r = 0; r < rules->count; r++) {
        if ((!obstacle || rules->items[r]->from_user) &&
            try_rule(tape, rules->items[r], step, sink)) {
            oo_count_rule(tape->run, rules->items[r]->name);
            return true;
        }
    }
    step->why_not = obstacle ? obstacle : step->why_not;
    return false;
}

/* Replaces the node by its decomposition, which the sweep meets next, with the same gradients. */
static bool lower(oo_tape *tape, oo_backward *step, oo_record path)
{
    oo_node *node = step->node;
    if (oo_handles_packed_bits(node))
        return false;
    oo_model *model = node->graph->model;
    oo_arena *arena = tape->b->scratch;
    oo_value **incoming = oo_memdup(arena, step->incoming, step->output_count * sizeof(oo_value *));
    oo_value **results = OO_NEW_ARRAY(arena, oo_value *, node->output_count);
    if (path.lowerings == DEEPEST_LOWERING)
        oo_fail_at(node, OO_ERROR_LIMIT, "decompositions lead to one another past the limit of %d",
                   DEEPEST_LOWERING);

    /* A seeded value may have no use yet, and only used outputs are replaced. */
    oo_node *holder = oo_node_new(node->graph, NULL, NULL, step->output_count, 0);
    for (int i = 0; i < step->output_count; i++)
        oo_set_input(holder, i, incoming[i] ? node->outputs[i] : NULL);
    uint32_t first_new = model->node_count;
    const char *why_not = NULL;
    bool replaced = oo_decompose_into(tape->run, node, results, &why_not);
    oo_node_remove(holder);
    if (!replaced) {
        step->why_not = step->why_not ? step->why_not : why_not;
        return false;
    }

    oo_node *first = NULL;
    for (oo_node *made = oo_previous_node(node); made && made->id >= first_new;
         made = made->previous)
        first = made;
    for (oo_node *made = first; made && made != oo_next_node(node) && made->id >= first_new;
         made = made->next)
        oo_step_forward(&tape->records, made, path.lowerings + 1);
    for (int i = 0; i < step->output_count; i++)
        if (incoming[i] && results[i])
            accumulate(tape, results[i], incoming[i], path.mask, path.sink);
    return true;
}

static void note_forward_node(oo_builder *b, const oo_node *node)
{
    const char *name = oo_node_handle(node);
    if (name) /* the parts of a decomposition go by the name of the whole */
        b->notes = oo_notes_with(b->ctx, NULL, OO_FORWARD_KEY, name);
}

static oo_value *guard(const oo_backward *step, oo_value *arriving, oo_value *term)
{
    return oo_build_guard(step->b, step->tape->step_mask, arriving, term);
}

static void decide_on_guard(oo_tape *tape, oo_backward *step, oo_mask arriving)
{
    oo_hazard *hazards = OO_NEW_ARRAY(tape->step_arena, oo_hazard, step->operand_count + 1);
    for (int i = 0; i < step->operand_count; i++)
        hazards[i] = oo_hazard_of(&tape->records, step->operands[i]);
    hazards[step->operand_count] = oo_hazard_of(&tape->records, oo_result(step->node, 0));
    tape->step_mask = oo_mask_within(step->node, arriving);
    step->guard = oo_needs_guard(step, &tape->step_mask, hazards) ? guard : NULL;
    step->may_be_infinite = arriving.may_be_infinite;
}

static void step_back(oo_tape *tape, oo_node *node)
{
    oo_arena *arena = tape->step_arena;
    oo_arena_reset(arena);
    oo_value **incoming = OO_NEW_ARRAY(arena, oo_value *, node->output_count);
    oo_record path = {0};
    const oo_value *source = NULL;
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *origin = oo_activity_origin(tape->records.varying, node->outputs[i]);
        const oo_record *own = origin ? oo_record_of(&tape->records, node->outputs[i]) : NULL;
        if (own && own->gradient) {
            source = origin;
            incoming[i] = gradient_of(tape, node->outputs[i]);
            oo_mask mask = path.gradient ? oo_mask_of_parts(path.mask, own->mask) : own->mask;
            path = *own;
            path.mask = mask;
        }
    }
    if (!source)
        return;

    oo_values operands = oo_operands_of(arena, node);
    bool *wanted = OO_NEW_ARRAY(arena, bool, operands.count);
    for (int i = 0; i < operands.count; i++)
        wanted[i] = oo_activity_enters(tape->records.varying, node, i, operands.items[i]);
    oo_backward step = {
        .b = tape->b,
        .node = node,
        .incoming = incoming,
        .operands = operands.items,
        .wanted = wanted,
        .outgoing = OO_NEW_ARRAY(arena, oo_value *, operands.count),
        .operand_count = operands.count,
        .output_count = node->output_count,
        .tape = tape,
    };
    if (oo_is_past_tables(node))
        step.why_not = "its opset is newer than onnxopt knows";
    note_forward_node(tape->b, node);
    decide_on_guard(tape, &step, path.mask);
    if (!apply_rule(tape, &step, path.sink) && !lower(tape, &step, path))
        fail_without_rule(&step, source, path.sink);
}

/* The builder appends, so the nodes from one id on are the last of the graph. */
static oo_node *previous_recorded(const oo_tape *tape, const oo_node *node)
{
    oo_node *previous = oo_previous_node(node);
    return previous && previous->id >= tape->first_id ? previous : NULL;
}

void oo_tape_run(oo_tape *tape)
{
    oo_builder *b = tape->b;
    const oo_notes *notes = b->notes;
    tape->step_arena = oo_arena_open(b->ctx);
    if (is_outermost(tape))
        distrust_callers_seeds(tape);
    oo_node *first = tape->last;
    while (first && previous_recorded(tape, first))
        first = previous_recorded(tape, first);
    for (oo_node *node = first; node; node = node == tape->last ? NULL : node->next) {
        oo_step_forward(&tape->records, node, 0);
        if (node->input_count == 1) /* such as a Shape, which the backward pass may need too */
            oo_builder_offer(b, node);
    }
    for (oo_node *node = tape->last; node; node = previous_recorded(tape, node))
        step_back(tape, node);
    oo_arena_close(tape->step_arena);
    b->notes = notes;
}

oo_substitute oo_substitute_begin(oo_backward *step)
{
    oo_builder *b = step->b;
    oo_substitute substitute = {b->graph->model->node_count, b->share_nodes};
    b->share_nodes = false; /* a shared node would lie outside its tape */
    return substitute;
}

bool oo_substitute_end(oo_backward *step, oo_substitute substitute, oo_value *const *results)
{
    oo_builder *b = step->b;
    b->share_nodes = substitute.shared_nodes;
    if (b->failure)
        return false;
    oo_tape *tape =
        start_tape(step->tape->run, b, oo_records_for_rule(&step->tape->records, b->graph));
    tape->first_id = substitute.first_node;
    if (tape->last->id < tape->first_id)
        tape->last = NULL;
    for (int i = 0; i < step->operand_count; i++)
        if (step->wanted[i])
            oo_tape_watch(tape, step->operands[i]);
    for (int i = 0; i < step->output_count; i++)
        if (step->incoming[i])
            oo_tape_seed(tape, results[i], step->incoming[i]);
    oo_tape_run(tape);
    for (int i = 0; i < step->operand_count; i++) {
        if (!step->wanted[i])
            continue;
        step->outgoing[i] = gradient_of(tape, step->operands[i]);
        oo_record_of(&tape->records, step->operands[i])->gradient =
            NULL; /* it may be an operand twice */
    }
    return true;
}
