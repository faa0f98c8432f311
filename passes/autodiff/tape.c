#include "passes/autodiff/tape.h"

#include "ir/facts.h"
#include "ir/infer.h"
#include "ir/verify.h"
#include "ir/words.h"
#include "passes/decompose.h"
#include "passes/explain.h"
#include "passes/rules.h"

/* Decompositions of one node, within decompositions, before they are taken to be circular. */
enum {
    PAGE_SIZE = 64,
    DEEPEST_LOWERING = 32,
    LONGEST_QUANTIZED_CHAIN = 8
};

typedef struct {
    const oo_value *source; /* a watched value that it depends on; NULL if there is none */
    const oo_value *sink;   /* a seeded value that depends on it */
    oo_value *gradient;
    int lowerings; /* how many decompositions deep it was made */
} record;

struct oo_tape {
    oo_run *run;
    oo_builder *b;
    oo_node *last;
    const oo_rule_group *rules;
    oo_arena *step_arena;
    /* Records by value id, in pages, as a subgraph's tape sees few of the model's values. */
    oo_map pages;
};

static record *record_of(oo_tape *tape, const oo_value *value)
{
    uint32_t number = value->id / PAGE_SIZE;
    void **page = oo_map_slot(&tape->pages, &number, sizeof number);
    if (!*page)
        *page = OO_NEW_ARRAY(tape->pages.arena, record, PAGE_SIZE);
    return (record *)*page + value->id % PAGE_SIZE;
}

oo_tape *oo_tape_new(oo_run *run, oo_builder *b)
{
    oo_tape *tape = OO_NEW(b->scratch, oo_tape);
    *tape = (oo_tape){.run = run,
                      .b = b,
                      .last = b->graph->last,
                      .rules = oo_rules_of(run, "grad"),
                      .pages = {.arena = b->scratch}};
    return tape;
}

oo_run *oo_tape_owner(const oo_tape *tape)
{
    return tape->run;
}

void oo_tape_watch(oo_tape *tape, oo_value *value)
{
    record_of(tape, value)->source = value;
}

static void accumulate(oo_tape *tape, const oo_value *value, oo_value *gradient,
                       const oo_value *sink)
{
    record *own = record_of(tape, value);
    own->sink = sink;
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
    accumulate(tape, value, gradient, value);
}

oo_value *oo_tape_gradient(oo_tape *tape, oo_value *value)
{
    oo_value *gradient = record_of(tape, value)->gradient;
    if (gradient)
        oo_assume_shape(gradient, value);
    return gradient;
}

bool oo_carries_gradient(const oo_value *value)
{
    const oo_type *type = value->type;
    while (type && (type->kind == OO_TYPE_SEQUENCE || type->kind == OO_TYPE_OPTIONAL))
        type = type->element;
    return !type || type->kind == OO_TYPE_UNSET ||
           (type->kind == OO_TYPE_TENSOR && (!type->dtype || oo_dtype_is_float(type->dtype)));
}

/* Its result holds the integers of its first input, moved or clipped. */
static bool forwards_levels(const oo_node *node)
{
    switch (node->op) {
    case OO_OP_Cast:
    case OO_OP_Clip:
    case OO_OP_Flatten:
    case OO_OP_Gather:
    case OO_OP_Identity:
    case OO_OP_Reshape:
    case OO_OP_Slice:
    case OO_OP_Squeeze:
    case OO_OP_Transpose:
    case OO_OP_Unsqueeze:
        return oo_dtype_is_integer(oo_dtype_of(oo_result(node, 0)));
    default:
        return false;
    }
}

bool oo_is_quantized(const oo_value *value)
{
    for (int i = 0; i < LONGEST_QUANTIZED_CHAIN; i++)
        if (value && value->producer && forwards_levels(value->producer))
            value = oo_input(value->producer, 0);
    return value && value->index == 0 &&
           (oo_produced_by(value, OO_OP_QuantizeLinear) ||
            oo_produced_by(value, OO_OP_DynamicQuantizeLinear));
}

oo_values oo_operands_of(oo_arena *arena, const oo_node *node)
{
    oo_values operands = {0};
    oo_values captures = oo_captures(arena, node);
    for (int i = 0; i < node->input_count + captures.count; i++)
        OO_PUSH(arena, &operands,
                i < node->input_count ? oo_input(node, i) : captures.items[i - node->input_count]);
    return operands;
}

/* The watched value that reaches the node through this operand, if any. */
static const oo_value *source_through(oo_tape *tape, const oo_node *node, int index,
                                      const oo_value *operand)
{
    if (!operand || oo_op_ignores_elements(node->op, index) ||
        (oo_is_quantized(operand) && node->op != OO_OP_DequantizeLinear &&
         !(index == 0 && forwards_levels(node)) && index < node->input_count))
        return NULL;
    return record_of(tape, operand)->source;
}

static void spread_activity(oo_tape *tape, oo_node *node, int lowerings)
{
    if (node->stale)
        oo_infer_node(node);
    if (node->op == OO_OP_Identity && oo_notes_get(node->notes, OO_DETACH_KEY))
        return;
    oo_arena_reset(tape->step_arena);
    oo_values operands = oo_operands_of(tape->step_arena, node);
    const oo_value *source = NULL;
    for (int i = 0; !source && i < operands.count; i++)
        source = source_through(tape, node, i, operands.items[i]);
    for (int i = 0; source && i < node->output_count; i++) {
        const oo_value *output = node->outputs[i];
        if (!output || !(oo_carries_gradient(output) || oo_is_quantized(output)))
            continue;
        record *own = record_of(tape, output);
        own->source = source;
        own->lowerings = lowerings;
    }
}

static _Noreturn void fail_without_rule(const oo_backward *step, const record *path)
{
    const oo_node *node = step->node;
    oo_ctx *ctx = oo_node_ctx(node);
    oo_arena *arena = ctx->arena;
    const char *where = "it lies on the path to the loss";
    if (path->source->name && path->sink->name)
        where = oo_format(arena, "it lies between %s and %s", oo_quoted(arena, path->source->name),
                          oo_quoted(arena, path->sink->name));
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
    const oo_type *expected = oo_is_quantized(operand)
                                  ? oo_type_with_dtype(ctx, operand->type, oo_dtype_of(gradient))
                                  : operand->type;
    if (oo_types_contradict(expected, gradient->type))
        oo_fail_at(node, OO_ERROR_PASS, "rule %s gives a gradient of %s for an input of %s",
                   oo_quoted(ctx->arena, rule->name), oo_type_text(ctx->arena, gradient->type),
                   oo_type_text(ctx->arena, expected));
}

static bool apply_rule(oo_tape *tape, oo_backward *step, const oo_value *sink)
{
    const oo_rule_list *rules = &tape->rules->by_root[step->node->op];
    for (int r = 0; r < rules->count; r++) {
        if (!oo_try_gradient(rules->items[r], step)) {
            if (step->why_not)
                oo_explain_miss(tape->run, rules->items[r], step->node, step->why_not);
            continue;
        }
        oo_count_rule(tape->run, rules->items[r]->name);
        for (int i = 0; i < step->operand_count; i++) {
            if (!step->wanted[i] || !step->outgoing[i])
                continue;
            check_gradient(rules->items[r], step->node, step->operands[i], step->outgoing[i]);
            accumulate(tape, step->operands[i], step->outgoing[i], sink);
        }
        return true;
    }
    return false;
}

/* Replaces the node by its decomposition, which the sweep meets next, with the same gradients. */
static bool lower(oo_tape *tape, oo_backward *step, record path)
{
    oo_node *node = step->node;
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
        spread_activity(tape, made, path.lowerings + 1);
    for (int i = 0; i < step->output_count; i++)
        if (incoming[i] && results[i])
            accumulate(tape, results[i], incoming[i], path.sink);
    return true;
}

static void note_forward_node(oo_builder *b, const oo_node *node)
{
    const char *name = oo_node_handle(node);
    if (name) /* the parts of a decomposition go by the name of the whole */
        b->notes = oo_notes_with(b->ctx, NULL, OO_FORWARD_KEY, name);
}

static void step_back(oo_tape *tape, oo_node *node)
{
    oo_arena *arena = tape->step_arena;
    oo_arena_reset(arena);
    oo_value **incoming = OO_NEW_ARRAY(arena, oo_value *, node->output_count);
    record path = {0};
    for (int i = 0; i < node->output_count; i++) {
        const record *own = node->outputs[i] ? record_of(tape, node->outputs[i]) : NULL;
        if (own && own->source && own->gradient) {
            incoming[i] = oo_tape_gradient(tape, node->outputs[i]);
            path = *own;
        }
    }
    if (!path.gradient)
        return;

    oo_values operands = oo_operands_of(arena, node);
    bool *wanted = OO_NEW_ARRAY(arena, bool, operands.count);
    for (int i = 0; i < operands.count; i++)
        wanted[i] = source_through(tape, node, i, operands.items[i]) != NULL;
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
    note_forward_node(tape->b, node);
    if (!apply_rule(tape, &step, path.sink) && !lower(tape, &step, path))
        fail_without_rule(&step, &path);
}

void oo_tape_run(oo_tape *tape)
{
    oo_builder *b = tape->b;
    const oo_notes *notes = b->notes;
    tape->step_arena = oo_arena_open(b->ctx);
    for (oo_node *node = tape->last ? b->graph->first : NULL; node;
         node = node == tape->last ? NULL : node->next) {
        spread_activity(tape, node, 0);
        if (node->input_count == 1) /* such as a Shape, which the backward pass may need too */
            oo_builder_offer(b, node);
    }
    for (oo_node *node = tape->last; node; node = oo_previous_node(node))
        step_back(tape, node);
    oo_arena_close(tape->step_arena);
    b->notes = notes;
}
