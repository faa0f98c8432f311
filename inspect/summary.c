#include "inspect/summary.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    oo_arena *arena;
    oo_summary summary;
    oo_map index; /* a name to its place among the summary's operators */
    oo_buffer name;
} census;

static uint64_t sparse_bytes(const oo_sparse *sparse)
{
    return (sparse->values ? sparse->values->size : 0) +
           (sparse->indices ? sparse->indices->size : 0);
}

static uint64_t attr_bytes(const oo_attr *attr)
{
    if (attr->reference)
        return 0;
    uint64_t bytes = 0;
    if (attr->kind == OO_ATTR_TENSOR && attr->tensor)
        bytes = attr->tensor->size;
    if (attr->kind == OO_ATTR_SPARSE && attr->sparse)
        bytes = sparse_bytes(attr->sparse);
    for (int i = 0; attr->kind == OO_ATTR_TENSORS && i < attr->count; i++)
        bytes += attr->tensors[i]->size;
    for (int i = 0; attr->kind == OO_ATTR_SPARSES && i < attr->count; i++)
        bytes += sparse_bytes(attr->sparses[i]);
    return bytes;
}

static void count_operator(census *c, const oo_node *node)
{
    c->name.size = 0;
    if (!oo_is_default_domain(node->domain))
        oo_appendf(&c->name, "%s.", node->domain);
    oo_append_text(&c->name, node->op_type);
    const char *name = oo_buffer_text(&c->name);

    void **slot = oo_map_name_slot(&c->index, name);
    int *place = *slot;
    if (!place) {
        *slot = place = OO_NEW(c->arena, int);
        *place = c->summary.operators.count;
        OO_PUSH(c->arena, &c->summary.operators, (oo_operator_count){oo_strdup(c->arena, name), 0});
    }
    c->summary.operators.items[*place].count++;
}

static void count_graph(oo_graph *graph, void *argument)
{
    census *c = argument;
    OO_FOR_EACH_INITIALIZER (value, graph) {
        c->summary.initializers++;
        c->summary.weight_bytes +=
            value->initializer ? value->initializer->size : sparse_bytes(value->sparse_initializer);
    }
    OO_FOR_EACH_NODE (node, graph) {
        c->summary.nodes++;
        count_operator(c, node);
        for (int i = 0; i < node->attr_count; i++)
            c->summary.weight_bytes += attr_bytes(&node->attrs[i]);
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const oo_operator_count *)a)->name, ((const oo_operator_count *)b)->name);
}

oo_summary oo_summarize(oo_arena *arena, oo_model *model)
{
    census c = {.arena = arena, .index.arena = arena, .name.arena = arena};
    c.summary.opset = oo_graph_opset(model->graph);
    c.summary.inputs = model->graph->inputs.count;
    c.summary.outputs = model->graph->outputs.count;
    c.summary.functions = model->functions.count;
    oo_visit_model(model, count_graph, &c);
    if (c.summary.operators.count > 0)
        qsort(c.summary.operators.items, (size_t)c.summary.operators.count,
              sizeof(oo_operator_count), by_name);
    return c.summary;
}

oo_operator_changes oo_compare_operators(oo_arena *arena, const oo_summary *before,
                                         const oo_summary *after)
{
    oo_operator_changes changes = {0};
    const oo_operator_count *left = before->operators.items, *right = after->operators.items;
    int i = 0, j = 0;
    while (i < before->operators.count || j < after->operators.count) {
        int order = i == before->operators.count  ? 1
                    : j == after->operators.count ? -1
                                                  : by_name(&left[i], &right[j]);
        oo_operator_change change = {.name = order <= 0 ? left[i].name : right[j].name};
        if (order <= 0)
            change.before = left[i++].count;
        if (order >= 0)
            change.after = right[j++].count;
        if (change.before != change.after)
            OO_PUSH(arena, &changes, change);
    }
    return changes;
}
