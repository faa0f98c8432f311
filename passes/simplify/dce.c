/* Removes what no output of the model depends on. */
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "passes/analysis/used_functions.h"
#include "passes/manager/pass.h"

typedef enum {
    DEAD_NODE,
    UNUSED_OPTIONAL_OUTPUT,
    UNUSED_IF_OUTPUT,
    UNUSED_LOOP_OUTPUT,
    UNUSED_INITIALIZER,
    UNUSED_FUNCTION,
    UNUSED_IMPORT,
    RULE_COUNT,
} rule;

static const char *const rule_names[RULE_COUNT + 1] = {
    [DEAD_NODE] = "dead_node",
    [UNUSED_OPTIONAL_OUTPUT] = "unused_optional_output",
    [UNUSED_IF_OUTPUT] = "unused_if_output",
    [UNUSED_LOOP_OUTPUT] = "unused_loop_output",
    [UNUSED_INITIALIZER] = "unused_initializer",
    [UNUSED_FUNCTION] = "unused_function",
    [UNUSED_IMPORT] = "unused_import",
};

/* A Loop's inputs, and its body's, start with the trip count and the condition. The body's outputs
 * start with the condition. */
enum {
    LOOP_FIRST_CARRIED = 2,
    BODY_FIRST_RESULT = 1
};

typedef struct {
    oo_run *run;
    bool enabled[RULE_COUNT];
    bool trimmed_subgraph;
    /* By value id: the number of the last analysis of a loop that found the value live. */
    uint32_t *live, analysis;
    oo_values pending;
} sweeper;

static void count(const sweeper *state, rule fired, int times)
{
    for (int i = 0; i < times; i++)
        oo_count_rule(state->run, rule_names[fired]);
}

static bool is_used(const oo_value *value)
{
    return value && (value->uses || value->pinned);
}

static void erase_output(oo_node *node, int index)
{
    for (int i = index; i < node->output_count; i++)
        oo_set_output(node, i, oo_result(node, i + 1));
    node->output_count--;
}

static void erase_input(oo_node *node, int index)
{
    for (int i = index; i < node->input_count; i++)
        oo_set_input(node, i, oo_input(node, i + 1));
    node->input_count--;
}

/* Only from the end: a gap saves little, and not every runtime's kernel expects one. */
static void trim_optional_outputs(const sweeper *state, oo_node *node)
{
    int required = node->schema && node->schema->min_outputs > 1 ? node->schema->min_outputs : 1;
    while (node->output_count > required && !is_used(node->outputs[node->output_count - 1])) {
        erase_output(node, node->output_count - 1);
        count(state, UNUSED_OPTIONAL_OUTPUT, 1);
    }
}

static void trim_if(sweeper *state, oo_node *node)
{
    OO_FOR_EACH_SUBGRAPH (branch, node)
        if (branch->outputs.count != node->output_count)
            return;
    for (int i = node->output_count - 1; i >= 0 && node->output_count > 1; i--) {
        if (is_used(node->outputs[i]))
            continue;
        erase_output(node, i);
        OO_FOR_EACH_SUBGRAPH (branch, node)
            oo_remove_output(branch, i);
        count(state, UNUSED_IF_OUTPUT, 1);
        state->trimmed_subgraph = true;
    }
}

static void mark_live(sweeper *state, const oo_graph *body, oo_value *value)
{
    if (!value || value->graph != body || state->live[value->id] == state->analysis)
        return;
    state->live[value->id] = state->analysis;
    OO_PUSH(state->run->scratch, &state->pending, value);
}

static void mark_operands(sweeper *state, const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        mark_live(state, node->graph, oo_input(node, i));
    oo_values captures = oo_captures(state->run->scratch, node);
    for (int i = 0; i < captures.count; i++)
        mark_live(state, node->graph, captures.items[i]);
}

static void mark_roots(sweeper *state, const oo_node *loop, const oo_graph *body)
{
    mark_live(state, body, body->outputs.items[0]->use.value);
    for (int i = 0; i < loop->output_count; i++)
        if (is_used(loop->outputs[i]))
            mark_live(state, body, body->outputs.items[BODY_FIRST_RESULT + i]->use.value);
    for (int i = 0; i < body->inputs.count; i++)
        if (body->inputs.items[i]->pinned || body->inputs.items[i]->initializer)
            mark_live(state, body, body->inputs.items[i]);
    OO_FOR_EACH_NODE (node, body) {
        if (node->output_count == 0)
            mark_operands(state, node);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && node->outputs[i]->pinned)
                mark_live(state, body, node->outputs[i]);
    }
}

/* Which results matter: those that are used, and the carried ones that these are computed from. */
static const bool *needed_results(sweeper *state, const oo_node *loop, const oo_graph *body)
{
    oo_arena *scratch = state->run->scratch;
    bool *needed = OO_NEW_ARRAY(scratch, bool, loop->output_count);
    oo_map result_of_input = {.arena = scratch};
    for (int i = 0; i < loop->output_count; i++)
        needed[i] = is_used(loop->outputs[i]);
    for (int i = LOOP_FIRST_CARRIED; i < body->inputs.count; i++)
        *oo_map_pointer_slot(&result_of_input, body->inputs.items[i]) =
            &needed[i - LOOP_FIRST_CARRIED];

    state->analysis++;
    mark_roots(state, loop, body);
    while (state->pending.count > 0) {
        const oo_value *value = state->pending.items[--state->pending.count];
        bool *result = value->input ? oo_map_get_pointer(&result_of_input, value) : NULL;
        if (value->producer)
            mark_operands(state, value->producer);
        if (result) {
            *result = true;
            mark_live(state, body,
                      body->outputs.items[BODY_FIRST_RESULT + (result - needed)]->use.value);
        }
    }
    return needed;
}

static void sweep_graph(sweeper *state, oo_graph *graph);

/* Also sweeps the body, since a carried input can go only once its readers have. */
static void trim_loop(sweeper *state, oo_node *loop)
{
    oo_graph *body = oo_get_graph(loop, "body");
    int carried = loop->input_count - LOOP_FIRST_CARRIED;
    bool well_formed = carried >= 0 && carried <= loop->output_count &&
                       body->inputs.count == loop->input_count &&
                       body->outputs.count == BODY_FIRST_RESULT + loop->output_count;
    const bool *needed = well_formed ? needed_results(state, loop, body) : NULL;
    oo_values dropped = {0};
    for (int i = loop->output_count - 1; needed && i >= 0; i--) {
        /* Before opset 11 a Loop must carry something: what is dead stays whole there. */
        if (needed[i] || (i < carried && loop->schema->min_inputs > LOOP_FIRST_CARRIED))
            continue;
        if (i < carried) {
            OO_PUSH(state->run->scratch, &dropped, body->inputs.items[LOOP_FIRST_CARRIED + i]);
            erase_input(loop, LOOP_FIRST_CARRIED + i);
        }
        erase_output(loop, i);
        oo_remove_output(body, BODY_FIRST_RESULT + i);
        count(state, UNUSED_LOOP_OUTPUT, 1);
        state->trimmed_subgraph = true;
    }
    sweep_graph(state, body);
    for (int i = 0; i < dropped.count; i++)
        oo_remove_input(dropped.items[i]);
}

static void sweep_node(sweeper *state, oo_node *node)
{
    if (state->enabled[DEAD_NODE] && oo_node_is_dead(node)) {
        oo_node_remove(node);
        count(state, DEAD_NODE, 1);
        return;
    }
    if (node->op == OO_OP_Loop && state->enabled[UNUSED_LOOP_OUTPUT]) {
        trim_loop(state, node);
        return;
    }
    if (node->op == OO_OP_If && state->enabled[UNUSED_IF_OUTPUT])
        trim_if(state, node);
    if (oo_has_trait(node, OO_INDEPENDENT_OUTPUTS) && state->enabled[UNUSED_OPTIONAL_OUTPUT])
        trim_optional_outputs(state, node);
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        sweep_graph(state, subgraph);
}

static void sweep_graph(sweeper *state, oo_graph *graph)
{
    OO_FOR_EACH_NODE_REVERSED (node, graph)
        sweep_node(state, node);
    if (!state->enabled[UNUSED_INITIALIZER])
        return;
    OO_FOR_EACH_INITIALIZER (value, graph) {
        if (value->input && graph->owner) /* a subgraph's inputs are positional */
            continue;
        oo_prune_value(value);
        count(state, UNUSED_INITIALIZER, !value->initializer && !value->sparse_initializer);
    }
}

static void run_dce(oo_run *run)
{
    oo_model *model = run->model;
    sweeper state = {.run = run, .live = OO_NEW_ARRAY(run->scratch, uint32_t, model->value_count)};
    for (int i = 0; i < RULE_COUNT; i++)
        state.enabled[i] = !oo_is_skipped(run, rule_names[i]);
    state.enabled[UNUSED_LOOP_OUTPUT] &= state.enabled[DEAD_NODE];

    /* What a subgraph stops reading may be all that kept a value of a loop around it alive. */
    int rounds = 0;
    do {
        state.trimmed_subgraph = false;
        sweep_graph(&state, model->graph);
        for (int i = 0; i < model->functions.count; i++)
            sweep_graph(&state, model->functions.items[i]->body);
    } while (state.trimmed_subgraph && ++rounds < OO_MAX_NESTING);

    oo_function_set needed = oo_function_set_new(run->scratch);
    if (state.enabled[UNUSED_FUNCTION])
        count(&state, UNUSED_FUNCTION, oo_remove_unused_functions(model, &needed));
    if (state.enabled[UNUSED_IMPORT])
        count(&state, UNUSED_IMPORT, oo_remove_unused_imports(model));
}

static const oo_option options[] = {
    {"skip", OO_OPTION_NAME, "a rule to leave out", .repeats = true},
    {0},
};

const oo_pass oo_pass_dce = {
    .name = "dce",
    .summary = "remove what no output depends on",
    .details = "Removes nodes, results of If and Loop, optional outputs, initializers, functions "
               "and opset imports. The model's inputs stay, used or not.",
    .options = options,
    .run = run_dce,
    .rules = rule_names,
};
