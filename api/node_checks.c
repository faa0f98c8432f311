#include "api/node_checks.h"

#include "base/strings.h"
#include "ir/graph/clone.h"
#include "ir/graph/operand.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"

static const char *quoted(const oo_node *node, const char *name)
{
    return oo_quoted(oo_node_ctx(node)->arena, name);
}

/* Functions. */

bool oo_api_function_takes(const oo_function *function, const char *name)
{
    for (int i = 0; i < function->attr_names.count; i++)
        if (oo_same_text(function->attr_names.items[i], name))
            return true;
    return oo_referenced_attr(&(oo_node){0}, function, name) != NULL;
}

static void check_references_are_met(oo_graph *graph, void *argument)
{
    const oo_node *call = argument;
    const oo_function *function = oo_graph_function(graph);
    OO_FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->attr_count; i++) {
            const oo_attr *attr = &node->attrs[i];
            if (!attr->reference)
                continue;
            const oo_attr *given = oo_referenced_attr(call, function, attr->reference);
            const oo_attr_spec *spec =
                node->schema ? oo_schema_attr(node->schema, attr->name) : NULL;
            if (given ? attr->kind && given->kind && given->kind != attr->kind
                      : spec && spec->required)
                oo_fail_at(call, OO_ERROR_USAGE, "its function needs the attribute %s, as %s",
                           quoted(call, attr->reference), oo_attr_kind_name(attr->kind));
        }
    }
}

/* What the user's operator asks of that operand; NULL if nothing is known. */
static const oo_formal *formal_of(const oo_use *use)
{
    const oo_node *user = use->node;
    return user && user->schema ? oo_schema_input(user->schema, (int)(use - user->inputs)) : NULL;
}

static bool is_required_operand(const oo_use *use)
{
    const oo_formal *formal = formal_of(use);
    return formal && formal->arity != OO_OPTIONAL &&
           use - use->node->inputs < use->node->schema->min_inputs;
}

/* Only the nodes that read an argument itself are asked. */
static void check_argument_types(const oo_node *call)
{
    const oo_graph *body = oo_callee(call)->body;
    for (int i = 0; i < call->input_count; i++) {
        const oo_type *type = oo_input(call, i) ? oo_input(call, i)->type : NULL;
        OO_FOR_EACH_USE (use, body->inputs.items[i])
            if (formal_of(use) && !oo_formal_allows(formal_of(use), type))
                oo_fail_at(call, OO_ERROR_USAGE,
                           "its input %d is %s, which the %s in its function cannot take", i,
                           oo_type_text(oo_node_ctx(call)->arena, type), use->node->op_type);
    }
}

void oo_api_check_call(const oo_node *call)
{
    oo_graph *body = oo_callee(call)->body;
    if (call->input_count > body->inputs.count || call->output_count > body->outputs.count)
        oo_fail_at(call, OO_ERROR_USAGE, "its function has only %d inputs and %d outputs",
                   body->inputs.count, body->outputs.count);
    for (int i = 0; i < body->inputs.count; i++)
        OO_FOR_EACH_USE (use, body->inputs.items[i])
            if (!oo_input(call, i) && is_required_operand(use))
                oo_fail_at(call, OO_ERROR_USAGE, "its function needs input %d", i);
    oo_visit_graphs(body, check_references_are_met, (void *)call);
}

/* The verifier lets a reference have any kind. */
static void check_reference_kinds(const oo_node *node)
{
    for (int i = 0; node->schema && i < node->attr_count; i++) {
        const oo_attr *attr = &node->attrs[i];
        const oo_attr_spec *spec =
            attr->reference ? oo_schema_attr(node->schema, attr->name) : NULL;
        if (spec && attr->kind && attr->kind != spec->value.kind)
            oo_fail_at(node, OO_ERROR_USAGE, "its attribute %s must refer to %s, not %s",
                       attr->name, oo_attr_kind_name(spec->value.kind),
                       oo_attr_kind_name(attr->kind));
    }
}

/* Subgraphs. */

static const oo_type *output_type(const oo_graph *graph, int index)
{
    return graph->outputs.items[index]->use.value->type;
}

/* Shapes may differ between branches and iterations, and a loop may unwrap an optional. */
static const oo_type *essence(oo_ctx *ctx, const oo_type *type)
{
    return oo_shapeless_type(ctx, type && type->kind == OO_TYPE_OPTIONAL ? type->element : type);
}

static void require_alike(const oo_node *node, const char *what, int index, const oo_type *type,
                          const oo_type *needed)
{
    oo_ctx *ctx = oo_node_ctx(node);
    if (oo_types_contradict(essence(ctx, type), essence(ctx, needed)))
        oo_fail_at(node, OO_ERROR_USAGE, "its subgraph's %s %d is %s, which does not go with %s",
                   what, index, oo_type_text(ctx->arena, type), oo_type_text(ctx->arena, needed));
}

static int count_scan_states(const oo_node *scan, const oo_graph *body)
{
    int64_t scanned = oo_get_int(scan, "num_scan_inputs", 0);
    int operands = scan->input_count - (scan->schema->since < 9);
    if (scanned < 1 || scanned > operands || operands - scanned > body->outputs.count)
        oo_fail_at(scan, OO_ERROR_USAGE, "num_scan_inputs does not fit its inputs and outputs");
    return operands - (int)scanned;
}

static void check_results(const oo_node *node, const oo_graph *body)
{
    oo_value *const *inputs = body->inputs.items;
    if (node->op == OO_OP_If) {
        for (int i = 0; i < body->outputs.count; i++)
            require_alike(node, "output", i, output_type(body, i),
                          output_type(oo_subgraph(node, 0), i));
    } else if (node->op == OO_OP_Loop) {
        for (int i = 0; i < 1 || i + 1 < node->input_count; i++)
            require_alike(node, "output", i, output_type(body, i), inputs[i + 1]->type);
    } else if (node->op == OO_OP_Scan) {
        for (int i = count_scan_states(node, body) - 1; i >= 0; i--)
            require_alike(node, "output", i, output_type(body, i), inputs[i]->type);
    }
}

static void check_all_results(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph)
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            check_results(node, subgraph);
}

void oo_api_check_subgraph_results(oo_model *model)
{
    if (model->graph->may_nest)
        oo_visit_graphs(model->graph, check_all_results, NULL);
}

/* ONNX's own inference cannot type a Loop's condition where the node omits it. */
static void declare_inputs(const oo_node *node, const oo_graph *body)
{
    for (int i = 0; i < body->inputs.count; i++) {
        oo_value *input = body->inputs.items[i];
        require_alike(node, "input", i, input->input->type, input->type);
        /* In a function the other types may differ from call to call. */
        bool is_fixed = !oo_graph_function(body) || (node->op == OO_OP_Loop && i < 2);
        if (!input->input->type && is_fixed)
            input->input->type = oo_declarable_type(oo_node_ctx(node), input->type);
    }
}

static void check_constant(const oo_node *node)
{
    if (node->op == OO_OP_Constant && node->attr_count != 1)
        oo_fail_at(node, OO_ERROR_USAGE, "it needs exactly one attribute, for its value");
    const oo_attr *value = node->op ? oo_find_attr(node, "value") : NULL;
    if (!value || value->kind != OO_ATTR_TENSOR)
        return;
    if (node->op == OO_OP_ConstantOfShape &&
        !oo_ints_equal(oo_tensor_dims(value->tensor), OO_INTS(1)))
        oo_fail_at(node, OO_ERROR_USAGE, "its value must have the shape [1]");
    const oo_type *made = node->outputs[0]->type;
    if (!oo_formal_allows(oo_schema_output(node->schema, 0), made))
        oo_fail_at(node, OO_ERROR_USAGE, "in this opset it cannot make %s",
                   oo_type_text(oo_node_ctx(node)->arena, made));
}

void oo_api_accept_node(oo_node *node)
{
    check_constant(node);
    check_reference_kinds(node);
    OO_FOR_EACH_SUBGRAPH (subgraph, node) {
        oo_verify_body(node, subgraph);
        declare_inputs(node, subgraph);
        check_results(node, subgraph);
    }
    if (oo_callee(node)) {
        oo_api_check_call(node);
        check_argument_types(node);
    }
}
