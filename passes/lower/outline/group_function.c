#include "passes/lower/outline/group_function.h"

#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"

enum {
    IR_WITH_FUNCTION_VALUE_INFO = 10
};

typedef struct {
    oo_arena *scratch;
    const bool *is_copied;
    oo_function *function;
    oo_cloner cloner;
    bool has_foreign_node;
    oo_values arguments, constants; /* as the calling graph has them */
} mover;

/* What is inferred of the value outside, or else what was declared of it. */
static void declare_like(oo_value *inner, const oo_value *outer)
{
    const oo_model *model = inner->graph->model;
    if (model->ir_version < IR_WITH_FUNCTION_VALUE_INFO) {
        inner->info = NULL;
        return;
    }
    const oo_type *type = oo_declarable_type(model->ctx, outer->type);
    if (type)
        oo_ensure_info(inner)->type = type;
}

/* Shape inference cannot read a constant that lies in another file. */
static const oo_tensor *held_in_model(oo_ctx *ctx, const oo_tensor *tensor)
{
    if (tensor->storage != OO_STORED_EXTERNAL)
        return tensor;
    oo_tensor *copy = oo_memdup(ctx->arena, oo_tensor_load(ctx->arena, tensor), sizeof *tensor);
    copy->storage = OO_STORED_RAW;
    return copy;
}

static oo_value *copy_constant(oo_graph *body, const oo_value *constant)
{
    const oo_tensor *tensor = held_in_model(oo_graph_ctx(body), oo_stored_constant(constant));
    oo_node *node = oo_node_new(body, NULL, "Constant", 0, 1);
    if (constant->producer) {
        node->name = constant->producer->name;
        node->notes = constant->producer->notes;
    }
    oo_set_attr(node, oo_attr_tensor("value", tensor));
    oo_set_output(node, 0, oo_value_new(body, constant->name));
    oo_node_insert(body, node, NULL);
    oo_node_resolve(node);
    return node->outputs[0];
}

static void bring_in(mover *m, oo_value *value)
{
    if (!value || oo_clone_lookup(&m->cloner, value) != value)
        return;
    oo_graph *body = m->function->body;
    bool is_copied = m->is_copied[value->id];
    oo_value *inner =
        is_copied ? copy_constant(body, value) : oo_add_input(body, value->name, NULL);
    oo_values *list = is_copied ? &m->constants : &m->arguments;
    OO_PUSH(m->scratch, list, value);
    if (!is_copied)
        declare_like(inner, value);
    oo_clone_bind(&m->cloner, value, inner);
}

static void copy_node(mover *m, const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        bring_in(m, oo_input(node, i));
    oo_values captures = oo_captures(m->scratch, node);
    for (int i = 0; i < captures.count; i++)
        bring_in(m, captures.items[i]);
    const oo_node *copy = oo_clone_node(&m->cloner, node, m->function->body, NULL);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            declare_like(copy->outputs[i], node->outputs[i]);
}

static void import_domains(oo_graph *graph, void *argument)
{
    mover *m = argument;
    const oo_model *model = graph->model;
    OO_FOR_EACH_NODE (node, graph) {
        oo_set_opset(model->ctx, &m->function->opsets, node->domain,
                     oo_opset_version(&model->opsets, node->domain));
        m->has_foreign_node |= !node->schema;
    }
}

/* ONNX's checker forgives a missing type after an operator that it does not know, but not after a
 * call of a function that holds one. */
static void declare_result(oo_value *value)
{
    const oo_type *type = oo_declarable_type(oo_graph_ctx(value->graph), value->type);
    if (type && !oo_is_graph_output(value) && !(value->info && value->info->type))
        oo_ensure_info(value)->type = type;
}

/* Once the group is removed, any use that is left is from outside. A call needs a result, so a
 * group that nothing reads gives those of its last node. */
static oo_values results_of(oo_arena *arena, oo_nodes removed)
{
    oo_values results = {0};
    for (int k = 0; k < removed.count; k++) {
        const oo_node *node = removed.items[k];
        bool gives_all = k == removed.count - 1 && !results.count && oo_node_is_dead(node);
        for (int i = 0; i < node->output_count; i++) {
            oo_value *value = node->outputs[i];
            if (value && (value->uses || value->pinned || gives_all))
                OO_PUSH(arena, &results, value);
        }
    }
    return results;
}

/* The results stay the very values that they were, with their names, declarations and uses. */
static void replace_by_call(mover *m, oo_nodes group)
{
    oo_function *function = m->function;
    oo_graph *graph = group.items[0]->graph;
    oo_node *next = group.items[group.count - 1]->next;
    for (int i = 0; i < group.count; i++)
        oo_node_remove(group.items[i]);
    oo_values results = results_of(m->scratch, group);

    oo_node *call =
        oo_node_new(graph, function->domain, function->name, m->arguments.count, results.count);
    call->name = function->name;
    for (int i = 0; i < m->arguments.count; i++)
        oo_set_input(call, i, m->arguments.items[i]);
    for (int i = 0; i < results.count; i++) {
        oo_set_output(call, i, results.items[i]);
        if (m->has_foreign_node)
            declare_result(results.items[i]);
        oo_add_output(function->body, oo_clone_lookup(&m->cloner, results.items[i]), NULL);
    }
    oo_node_insert(graph, call, next);
    oo_node_resolve(call);
}

void oo_move_into_function(oo_nodes group, const bool *is_copied, oo_function *function)
{
    const oo_model *model = function->body->model;
    oo_arena *scratch = oo_arena_open(model->ctx);
    mover m = {.scratch = scratch,
               .is_copied = is_copied,
               .function = function,
               .cloner = oo_cloner_new(scratch)};
    int64_t opset = oo_opset_version(&model->opsets, "");
    if (opset)
        oo_set_opset(model->ctx, &function->opsets, "", opset);
    for (int i = 0; i < group.count; i++)
        copy_node(&m, group.items[i]);
    oo_visit_graphs(function->body, import_domains, &m);
    replace_by_call(&m, group);
    for (int i = 0; i < m.constants.count; i++)
        oo_prune_value(m.constants.items[i]);
    oo_arena_close(scratch);
}
