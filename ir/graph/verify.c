#include "ir/graph/verify.h"

#include "base/strings.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

const char *oo_node_label(oo_arena *arena, const oo_node *node)
{
    bool standard = oo_is_default_domain(node->domain);
    const char *op = oo_format(arena, "%s%s%s", standard ? "" : node->domain, standard ? "" : ".",
                               node->op_type ? node->op_type : "");
    if (node->name && *node->name)
        return oo_format(arena, "node %s (%s)", oo_quoted(arena, node->name), op);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->name)
            return oo_format(arena, "the node that makes %s (%s)",
                             oo_quoted(arena, node->outputs[i]->name), op);
    return oo_format(arena, "an unnamed node (%s)", op);
}

const char *oo_graph_place(oo_arena *arena, const oo_graph *graph)
{
    const oo_node *owner = graph->owner;
    if (!owner)
        return graph->function
                   ? oo_format(arena, "function %s", oo_quoted(arena, graph->function->name))
                   : "main";
    if (!owner->op_type) /* a builder's holder, which may be named for the graph being copied */
        return owner->name ? owner->name : oo_graph_place(arena, owner->graph);
    const char *attr = "subgraph";
    for (int i = 0; i < owner->attr_count; i++)
        if (owner->attrs[i].kind == OO_ATTR_GRAPH && owner->attrs[i].graph == graph)
            attr = owner->attrs[i].name;
    return oo_format(arena, "%s > %s %s > %s", oo_graph_place(arena, owner->graph), owner->op_type,
                     oo_quoted(arena, oo_node_handle(owner)), attr);
}

static _Noreturn void fail_in(const oo_graph *graph, oo_status status, const char *message)
{
    oo_ctx *ctx = oo_graph_ctx(graph);
    oo_raise(ctx, (oo_diagnostic){.status = status,
                                  .message = message,
                                  .place = oo_graph_place(ctx->arena, graph)});
}

void oo_fail_at(const oo_node *node, oo_status status, const char *format, ...)
{
    oo_arena *arena = oo_node_ctx(node)->arena;
    va_list arguments;
    va_start(arguments, format);
    const char *message = oo_vformat(arena, format, arguments);
    va_end(arguments);
    fail_in(node->graph, status, oo_format(arena, "%s: %s", oo_node_label(arena, node), message));
}

/* A function, or the main graph, and the functions that call it. */
typedef struct caller {
    const oo_graph *body;
    int unchecked_calls;
    OO_VEC(struct caller *) callers;
} caller;

typedef struct {
    oo_arena *scratch;
    bool *defined; /* by value id */
    oo_map bodies; /* to callers */
    caller *current;
} verifier;

static bool is_visible(const verifier *check, const oo_value *value, const oo_graph *graph)
{
    return check->defined[value->id] && oo_graph_within(graph, value->graph);
}

/* Runtimes give some standard operators attributes of their own; those nodes pass through. */
static bool has_foreign_attr(const oo_node *node)
{
    for (int i = 0; i < node->attr_count; i++)
        if (!oo_schema_attr(node->schema, node->attrs[i].name))
            return true;
    return false;
}

static void verify_operator(verifier *check, const oo_node *node)
{
    if (!node->op_type || !*node->op_type)
        oo_fail_at(node, OO_ERROR_MODEL, "it names no operator");
    int64_t opset = oo_opset_version(oo_graph_opsets(node->graph), node->domain);
    if (!opset)
        oo_fail_at(node, OO_ERROR_MODEL, "its domain %s has no opset import",
                   oo_quoted(check->scratch, node->domain));
    if (node->schema && !has_foreign_attr(node)) {
        const char *why = oo_schema_mismatch(check->scratch, node, node->schema);
        if (why)
            oo_fail_at(node, OO_ERROR_MODEL, "%s", why);
    }
    const oo_function *function = oo_callee(node);
    if (!function)
        return;
    if (node->input_count > function->body->inputs.count ||
        node->output_count > function->body->outputs.count)
        oo_fail_at(node, OO_ERROR_MODEL,
                   "it has more inputs or outputs than the function it calls");
    caller *callee = oo_map_get_pointer(&check->bodies, function->body);
    OO_PUSH(check->scratch, &callee->callers, check->current);
    check->current->unchecked_calls++;
}

/* Passes pair a body's inputs and outputs with its node's by position. */
void oo_verify_body(const oo_node *node, const oo_graph *body)
{
    int inputs = node->input_count;
    int outputs = node->output_count;
    int given = 0;
    if (node->op == OO_OP_If) {
        inputs = 0;
    } else if (node->op == OO_OP_Loop) {
        inputs = inputs < 2 ? 2 : inputs;
        if (outputs++ < inputs - 2)
            oo_fail_at(node, OO_ERROR_MODEL, "it has fewer outputs than loop-carried values");
    } else if (node->op == OO_OP_Scan) {
        inputs -= node->schema->since < 9;
    } else if (node->op != OO_OP_SequenceMap) {
        return;
    }
    for (int i = 0; i < body->inputs.count; i++)
        given += i < inputs || !body->inputs.items[i]->initializer;
    if (given != inputs || body->outputs.count != outputs)
        oo_fail_at(node, OO_ERROR_MODEL,
                   "its subgraph has %d inputs and %d outputs, but needs %d and %d", given,
                   body->outputs.count, inputs, outputs);
}

static void verify_graph(verifier *check, const oo_graph *graph);

static void verify_node(verifier *check, const oo_node *node)
{
    verify_operator(check, node);
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        if (input && !is_visible(check, input, node->graph))
            oo_fail_at(node, OO_ERROR_MODEL, "its input %d, %s, is undefined at that point", i,
                       oo_quoted(check->scratch, input->name));
    }
    OO_FOR_EACH_SUBGRAPH (subgraph, node) {
        if (subgraph->owner != node)
            oo_fail_at(node, OO_ERROR_INTERNAL, "its subgraph belongs to another node");
        oo_verify_body(node, subgraph);
        verify_graph(check, subgraph);
    }
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *output = node->outputs[i];
        if (!output)
            continue;
        if (check->defined[output->id] || output->producer != node || output->index != i ||
            output->graph != node->graph)
            oo_fail_at(node, OO_ERROR_MODEL, "its output %s is defined twice",
                       oo_quoted(check->scratch, output->name));
        check->defined[output->id] = true;
    }
}

static void verify_graph(verifier *check, const oo_graph *graph)
{
    for (int i = 0; i < graph->inputs.count; i++)
        check->defined[graph->inputs.items[i]->id] = true;
    OO_FOR_EACH_INITIALIZER (value, graph)
        check->defined[value->id] = true;
    OO_FOR_EACH_NODE (node, graph)
        verify_node(check, node);
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_value *value = graph->outputs.items[i]->use.value;
        if (!value || !is_visible(check, value, graph))
            fail_in(graph, OO_ERROR_MODEL,
                    oo_format(check->scratch, "output %s is undefined",
                              oo_quoted(check->scratch, value ? value->name : NULL)));
    }
}

/* Peels off the functions that call nothing unchecked; any that remain lead into a cycle. */
static void verify_no_recursion(oo_arena *scratch, caller *functions, int count)
{
    OO_VEC(caller *) ready = {0};
    for (int i = 0; i < count; i++)
        if (!functions[i].unchecked_calls)
            OO_PUSH(scratch, &ready, &functions[i]);
    while (ready.count) {
        const caller *done = ready.items[--ready.count];
        for (int i = 0; i < done->callers.count; i++)
            if (--done->callers.items[i]->unchecked_calls == 0)
                OO_PUSH(scratch, &ready, done->callers.items[i]);
    }
    for (int i = 0; i < count; i++)
        if (functions[i].unchecked_calls)
            fail_in(functions[i].body, OO_ERROR_LIMIT,
                    oo_format(scratch,
                              "function %s is recursive: it leads to a function that calls itself, "
                              "so its depth has no limit",
                              oo_quoted(scratch, functions[i].body->function->name)));
}

void oo_verify(oo_model *model)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    verifier check = {.scratch = scratch,
                      .defined = OO_NEW_ARRAY(scratch, bool, model->value_count),
                      .bodies = {.arena = scratch}};
    int count = model->functions.count;
    caller *callers = OO_NEW_ARRAY(scratch, caller, count + 1);
    for (int i = 0; i <= count; i++) {
        callers[i].body = i < count ? model->functions.items[i]->body : model->graph;
        *oo_map_pointer_slot(&check.bodies, callers[i].body) = &callers[i];
    }
    for (int i = 0; i <= count; i++) {
        check.current = &callers[i];
        verify_graph(&check, callers[i].body);
    }
    verify_no_recursion(scratch, callers, count);
    oo_arena_close(scratch);
}

const char *oo_type_mismatch(oo_arena *arena, const oo_node *node, const oo_schema *schema)
{
    enum {
        MOST_GROUPS = 16
    };
    oo_dtype groups[MOST_GROUPS] = {OO_UNDEFINED};
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        const oo_formal *formal = oo_schema_input(schema, i);
        if (!input)
            continue;
        if (!oo_formal_allows(formal, input->type))
            return oo_format(arena, "its input %s cannot be %s", formal->name,
                             oo_type_text(arena, input->type));
        oo_dtype dtype = oo_dtype_of(input);
        if (!dtype || formal->group < 0 || formal->group >= MOST_GROUPS ||
            (i == 0 && oo_is_early(node)))
            continue;
        if (groups[formal->group] && groups[formal->group] != dtype)
            return oo_format(arena, "its input %s is %s, unlike an earlier one", formal->name,
                             oo_type_text(arena, input->type));
        groups[formal->group] = dtype;
    }
    return NULL;
}

static void verify_graph_types(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph) {
        const char *why =
            node->op ? oo_type_mismatch(oo_node_ctx(node)->arena, node, node->schema) : NULL;
        if (why)
            oo_fail_at(node, OO_ERROR_MODEL, "%s", why);
    }
}

void oo_verify_types(oo_model *model)
{
    oo_visit_graphs(model->graph, verify_graph_types, NULL);
}
