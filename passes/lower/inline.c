/* Inlines local functions, so that other passes see through them. */
#include "passes/lower/inline.h"

#include <inttypes.h>

#include "base/strings.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/verify.h"
#include "passes/manager/rule_groups.h"
#include "passes/manager/session.h"

/* A few functions that each call the next twice would fill any memory. */
enum {
    MAX_INLINED_NODES = 5000000
};

/* One call. */

typedef struct {
    const oo_opsets *source;
    oo_opsets *target;
    const oo_node *conflict;
} import_check;

bool oo_may_differ_in(const oo_node *node, int64_t own, int64_t other)
{
    if (!own || !other || own == other || oo_callee(node))
        return false;
    return !node->schema || node->schema != oo_schema_at(node->schema->op, other);
}

static void find_conflict(oo_graph *graph, void *argument)
{
    import_check *check = argument;
    OO_FOR_EACH_NODE (node, graph) {
        int64_t theirs = oo_opset_version(check->source, node->domain);
        int64_t ours = oo_opset_version(check->target, node->domain);
        if (oo_may_differ_in(node, theirs, ours))
            check->conflict = node;
    }
}

const char *oo_inline_obstacle(oo_arena *arena, const oo_node *call)
{
    oo_function *function = oo_callee(call);
    import_check check = {.source = &function->opsets, .target = oo_graph_opsets(call->graph)};
    oo_visit_function(function, find_conflict, &check);
    const oo_node *node = check.conflict;
    if (!node)
        return NULL;
    return oo_format(arena, "its %s is of opset %" PRId64 ", and may differ in opset %" PRId64,
                     oo_quoted(arena, node->op_type), oo_opset_version(check.source, node->domain),
                     oo_opset_version(check.target, node->domain));
}

static void import_domains(oo_graph *graph, void *argument)
{
    import_check *check = argument;
    OO_FOR_EACH_NODE (node, graph) {
        int64_t version = oo_opset_version(check->source, node->domain);
        if (version && !oo_opset_version(check->target, node->domain))
            oo_set_opset(oo_graph_ctx(graph), check->target, node->domain, version);
    }
}

typedef struct {
    oo_arena *scratch;
    const oo_node *call;
    const oo_function *function;
} call_site;

/* The function's name goes before the body's own, so that the caller's values keep theirs. */
static void rename_value(const call_site *site, oo_value *value)
{
    if (value && value->name)
        value->name =
            oo_format(oo_node_ctx(site->call)->arena, "%s_%s", site->function->name, value->name);
}

static void adopt_graph(const call_site *site, oo_graph *graph);

static void adopt_node(const call_site *site, oo_node *node)
{
    if (!node->notes)
        node->notes = site->call->notes;
    for (int i = 0; i < node->output_count; i++)
        rename_value(site, node->outputs[i]);
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        adopt_graph(site, subgraph);

    while (node->input_count > 0 && !oo_input(node, node->input_count - 1) && node->schema &&
           node->input_count > node->schema->min_inputs)
        node->input_count--; /* an omitted argument; a variadic operator takes no gaps */
    oo_node_resolve(node);
    const char *mismatch =
        node->schema ? oo_schema_mismatch(site->scratch, node, node->schema) : NULL;
    if (mismatch)
        oo_fail_at(site->call, OO_ERROR_MODEL, "the %s in its function would not be valid: %s",
                   node->op_type, mismatch);
}

static void adopt_graph(const call_site *site, oo_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++)
        if (!graph->outputs.items[i]->use.value)
            oo_fail_at(site->call, OO_ERROR_MODEL, "a subgraph returns an omitted argument");
    OO_FOR_EACH_NODE (node, graph)
        adopt_node(site, node);
}

static void forward_results(const call_site *site, const oo_cloner *cloner)
{
    const oo_graph *body = site->function->body;
    oo_map named = {.arena = site->scratch};
    for (int i = 0; i < site->call->output_count; i++) {
        oo_value *old = site->call->outputs[i];
        if (!old || (!old->uses && !old->pinned))
            continue;
        oo_value *returned = i < body->outputs.count ? body->outputs.items[i]->use.value : NULL;
        oo_value *result = returned ? oo_clone_lookup(cloner, returned) : NULL;
        if (!result)
            oo_fail_at(site->call, OO_ERROR_MODEL, "its function gives no value for output %d", i);
        void **taken = oo_map_pointer_slot(&named, result);
        if (returned->producer && !*taken)
            result->name = NULL; /* so that it takes the caller's */
        *taken = result;
        oo_replace_value(old, result);
    }
}

static oo_node *node_after(const oo_node *previous, const oo_graph *graph)
{
    return previous ? previous->next : graph->first;
}

static oo_node *expand_call(oo_arena *scratch, oo_node *call, oo_function *function)
{
    const oo_graph *body = function->body;
    if (call->input_count > body->inputs.count)
        oo_fail_at(call, OO_ERROR_MODEL, "it has %d inputs, but its function takes %d",
                   call->input_count, body->inputs.count);
    import_check imports = {.source = &function->opsets, .target = oo_graph_opsets(call->graph)};
    oo_visit_function(function, import_domains, &imports);

    oo_cloner cloner = oo_cloner_new(scratch);
    cloner.call = call;
    cloner.function = function;
    for (int i = 0; i < body->inputs.count; i++)
        oo_clone_bind(&cloner, body->inputs.items[i], oo_input(call, i));
    const oo_node *previous = call->previous;
    oo_clone_body(&cloner, body, call->graph, call);

    call_site site = {.scratch = scratch, .call = call, .function = function};
    for (oo_node *node = node_after(previous, call->graph); node != call; node = node->next)
        adopt_node(&site, node);
    forward_results(&site, &cloner);
    oo_node_remove(call);
    return node_after(previous, call->graph);
}

oo_node *oo_inline_call(oo_node *call)
{
    oo_arena *scratch = oo_arena_open(oo_node_ctx(call));
    const char *obstacle = oo_inline_obstacle(scratch, call);
    if (obstacle)
        oo_fail_at(call, OO_ERROR_PASS, "its function cannot be inlined: %s", obstacle);
    oo_node *first = expand_call(scratch, call, oo_callee(call));
    oo_arena_close(scratch);
    return first;
}

/* The whole model. */

/* What inlining a graph or function makes, nested calls included. */
typedef struct {
    int64_t nodes;
    OO_VEC(oo_function *) callees; /* once for each call */
    int counted;                   /* how many of those `nodes` includes */
} expansion;

typedef struct {
    oo_run *run;
    oo_function_set keep;
    oo_map expansions; /* by function */
    expansion *current;
    uint32_t first_node;
} inliner;

static oo_function *callee_to_inline(const inliner *state, const oo_node *node)
{
    oo_function *callee = oo_callee(node);
    return callee && !oo_function_set_has(&state->keep, callee) ? callee : NULL;
}

static void measure_graph(oo_graph *graph, void *argument)
{
    inliner *state = argument;
    state->current->nodes += graph->node_count;
    OO_FOR_EACH_NODE (node, graph) {
        oo_function *callee = callee_to_inline(state, node);
        if (callee)
            OO_PUSH(state->run->scratch, &state->current->callees, callee);
    }
}

static void check_growth(const inliner *state, int64_t nodes)
{
    if (nodes <= MAX_INLINED_NODES)
        return;
    oo_diagnostic error = {.status = OO_ERROR_LIMIT, .hint = "leave functions out with keep="};
    error.message =
        oo_format(state->run->scratch, "inlining would add more nodes than the limit of %d",
                  MAX_INLINED_NODES);
    oo_raise(state->run->ctx, error);
}

/* Fails before any node is made. The verifier has ruled out cycles, but not long chains. */
static void predict_growth(inliner *state)
{
    oo_arena *scratch = state->run->scratch;
    expansion whole = {0};
    state->current = &whole;
    oo_visit_graphs(state->run->model->graph, measure_graph, state);
    state->current = NULL;
    whole.nodes = 0;

    OO_VEC(expansion *) stack = {0};
    OO_PUSH(scratch, &stack, &whole);
    while (stack.count > 0) {
        expansion *top = stack.items[stack.count - 1];
        if (top->counted == top->callees.count) {
            stack.count--;
            continue;
        }
        oo_function *callee = top->callees.items[top->counted];
        void **slot = oo_map_pointer_slot(&state->expansions, callee);
        if (*slot) {
            top->nodes += ((const expansion *)*slot)->nodes;
            top->counted++;
            check_growth(state, top->nodes);
        } else {
            *slot = state->current = OO_NEW(scratch, expansion);
            oo_visit_function(callee, measure_graph, state);
            OO_PUSH(scratch, &stack, state->current);
        }
    }
}

/* Warns once, and keeps the function from then on. */
static bool is_obstructed(inliner *state, const oo_node *call, oo_function *callee)
{
    oo_arena *scratch = state->run->scratch;
    const char *obstacle = oo_inline_obstacle(scratch, call);
    if (obstacle) {
        oo_warn(state->run->ctx, "function %s is not inlined: %s",
                oo_quoted(scratch, oo_function_name(scratch, callee)), obstacle);
        oo_function_set_add(&state->keep, callee);
    }
    return obstacle != NULL;
}

static void inline_graph(oo_graph *graph, void *argument)
{
    inliner *state = argument;
    oo_arena *scratch = oo_arena_open(state->run->ctx);
    for (oo_node *node = graph->first; node;) {
        oo_function *callee = callee_to_inline(state, node);
        if (!callee || is_obstructed(state, node, callee)) {
            node = node->next;
            continue;
        }
        node = expand_call(scratch, node, callee);
        oo_arena_reset(scratch);
        oo_count_rule(state->run, "inline_call");
        /* The prediction cannot see how often a graph passed as an attribute is copied. */
        check_growth(state, graph->model->node_count - state->first_node);
    }
    oo_arena_close(scratch);
}

void oo_inline_functions(oo_run *run, const oo_function_set *keep)
{
    oo_model *model = run->model;
    if (model->functions.count == 0)
        return;
    inliner state = {.run = run,
                     .keep = oo_function_set_new(run->scratch),
                     .expansions.arena = run->scratch,
                     .first_node = model->node_count};
    for (int i = 0; i < keep->list.count; i++)
        oo_function_set_add(&state.keep, keep->list.items[i]);
    predict_growth(&state);
    oo_visit_graphs(model->graph, inline_graph, &state);
    if (oo_remove_unused_functions(model, &state.keep) > 0)
        oo_remove_unused_imports(model);
}

bool oo_has_own_gradient(oo_run *run, const oo_function *function)
{
    oo_ruleset *rules = run->session->rules;
    return oo_notes_get(function->notes, OO_BACKWARD_KEY) ||
           (rules && oo_group_names_operator(oo_ruleset_group(rules, "grad"), function->domain,
                                             function->name));
}

oo_function_set oo_functions_with_gradients(oo_run *run)
{
    const oo_model *model = run->model;
    oo_function_set set = oo_function_set_new(run->scratch);
    for (int i = 0; i < model->functions.count; i++) {
        oo_function *function = model->functions.items[i];
        oo_function *backward = oo_backward_function(model, function);
        if (oo_has_own_gradient(run, function))
            oo_function_set_add(&set, function);
        if (backward)
            oo_function_set_add(&set, backward);
    }
    return set;
}

/* A function answers to NAME and to DOMAIN.NAME. */
static void add_named_functions(const oo_run *run, oo_function_set *set)
{
    oo_function **functions = run->model->functions.items;
    int count = run->model->functions.count;
    const char **names = OO_NEW_ARRAY(run->scratch, const char *, 2 * (size_t)count);
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, 2 * (size_t)count);
    for (int i = 0; i < count; i++) {
        names[i] = functions[i]->name;
        names[count + i] = oo_function_name(run->scratch, functions[i]);
    }
    for (int i = 0; oo_argument_at(run, "keep", i); i++) {
        const oo_argument *argument = oo_argument_at(run, "keep", i);
        oo_select(run, argument, "function", names, argument->is_integer ? count : 2 * count,
                  chosen);
    }
    for (int i = 0; i < count; i++)
        if (chosen[i] || chosen[count + i])
            oo_function_set_add(set, functions[i]);
}

static void run_inline(oo_run *run)
{
    oo_function_set keep = oo_functions_with_gradients(run);
    add_named_functions(run, &keep);
    oo_inline_functions(run, &keep);
}

static const oo_option options[] = {
    {"keep", OO_OPTION_NAME, "a function to leave as it is: NAME or DOMAIN.NAME", .repeats = true},
    {0},
};

const oo_pass oo_pass_inline = {
    .name = "inline",
    .summary = "replace calls of local functions by their bodies",
    .details = "Functions that nothing calls any more are removed. A function whose metadata names "
               "its gradient (" OO_BACKWARD_KEY ") stays, and so does the one it names.",
    .options = options,
    .run = run_inline,
};
