/* Reading graphs, nodes and values. */
#include "api/handles.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

#include <limits.h>
#include <string.h>

#define GRAPH(handle) ((const oo_graph *)(handle))
#define NODE(handle) ((const oo_node *)(handle))
#define VALUE(handle) ((const oo_value *)(handle))

static int position(size_t index)
{
    return index < INT_MAX ? (int)index : INT_MAX;
}

onnxopt_model *onnxopt_graph_model(const onnxopt_graph *graph)
{
    return graph ? (onnxopt_model *)GRAPH(graph)->model : NULL;
}

const char *onnxopt_graph_name(const onnxopt_graph *graph)
{
    return graph ? oo_api_text(GRAPH(graph)->name) : "";
}

onnxopt_node *onnxopt_graph_owner(const onnxopt_graph *graph)
{
    oo_node *owner = graph ? GRAPH(graph)->owner : NULL;
    return owner && owner->op_type ? (onnxopt_node *)owner : NULL;
}

onnxopt_value *onnxopt_graph_input(const onnxopt_graph *graph, size_t index)
{
    return graph && position(index) < GRAPH(graph)->inputs.count
               ? (onnxopt_value *)GRAPH(graph)->inputs.items[index]
               : NULL;
}

onnxopt_value *onnxopt_graph_output(const onnxopt_graph *graph, size_t index)
{
    return graph && position(index) < GRAPH(graph)->outputs.count
               ? (onnxopt_value *)GRAPH(graph)->outputs.items[index]->use.value
               : NULL;
}

onnxopt_node *onnxopt_first_node(const onnxopt_graph *graph)
{
    return graph ? (onnxopt_node *)GRAPH(graph)->first : NULL;
}

onnxopt_node *onnxopt_next_node(const onnxopt_node *node)
{
    return node ? (onnxopt_node *)oo_next_node(NODE(node)) : NULL;
}

onnxopt_value *onnxopt_first_initializer(const onnxopt_graph *graph)
{
    return graph ? (onnxopt_value *)GRAPH(graph)->first_initializer : NULL;
}

onnxopt_value *onnxopt_next_initializer(const onnxopt_value *value)
{
    oo_value *next = value ? VALUE(value)->next_initializer : NULL;
    while (next && !next->initializer && !next->sparse_initializer) /* removed meanwhile */
        next = next->next_initializer;
    return (onnxopt_value *)next;
}

onnxopt_graph *onnxopt_node_graph(const onnxopt_node *node)
{
    return node ? (onnxopt_graph *)NODE(node)->graph : NULL;
}

bool onnxopt_node_is(const onnxopt_node *node, const char *op)
{
    if (!node || !op)
        return false;
    const char *domain = onnxopt_node_domain(node);
    size_t size = strlen(domain);
    if (size && (strncmp(op, domain, size) != 0 || op[size++] != '.'))
        return false;
    return strcmp(op + size, onnxopt_node_op_type(node)) == 0;
}

const char *onnxopt_node_op_type(const onnxopt_node *node)
{
    return node ? oo_api_text(NODE(node)->op_type) : "";
}

const char *onnxopt_node_domain(const onnxopt_node *node)
{
    return node && !oo_is_default_domain(NODE(node)->domain) ? NODE(node)->domain : "";
}

const char *onnxopt_node_name(const onnxopt_node *node)
{
    return node ? oo_api_text(NODE(node)->name) : "";
}

size_t onnxopt_node_input_count(const onnxopt_node *node)
{
    return node ? NODE(node)->input_count : 0;
}

size_t onnxopt_node_output_count(const onnxopt_node *node)
{
    return node ? NODE(node)->output_count : 0;
}

onnxopt_value *onnxopt_node_input(const onnxopt_node *node, size_t index)
{
    return node ? (onnxopt_value *)oo_input(NODE(node), position(index)) : NULL;
}

onnxopt_value *onnxopt_node_output(const onnxopt_node *node, size_t index)
{
    return node ? (onnxopt_value *)oo_result(NODE(node), position(index)) : NULL;
}

onnxopt_graph *onnxopt_node_subgraph(const onnxopt_node *node, size_t index)
{
    return node ? (onnxopt_graph *)oo_subgraph(NODE(node), position(index)) : NULL;
}

typedef struct {
    const oo_node *node;
    onnxopt_value **values;
    size_t room, count;
} capture_request;

static void list_captures(void *argument)
{
    capture_request *r = argument;
    oo_arena *scratch = oo_arena_open(oo_node_ctx(r->node));
    oo_values captures = oo_captures(scratch, r->node);
    r->count = captures.count;
    for (size_t i = 0; r->values && i < r->count && i < r->room; i++)
        r->values[i] = (onnxopt_value *)captures.items[i];
    oo_arena_close(scratch);
}

size_t onnxopt_node_captures(const onnxopt_node *node, onnxopt_value **values, size_t room)
{
    capture_request r = {NODE(node), values, room, 0};
    if (node)
        oo_api_call(oo_node_ctx(r.node), list_captures, &r);
    return r.count;
}

typedef struct {
    const oo_node *node;
    int index;
    oo_ints ints;
    bool found;
} operand_request;

static void read_operand(void *argument)
{
    operand_request *r = argument;
    r->found = oo_operand_ints(r->node, r->index, &r->ints);
}

bool onnxopt_node_operand_ints(const onnxopt_node *node, size_t index, const int64_t **items,
                               size_t *count)
{
    operand_request r = {.node = NODE(node), .index = position(index)};
    if (node)
        oo_api_call(oo_node_ctx(r.node), read_operand, &r);
    *items = r.ints.items;
    *count = r.ints.count;
    return r.found;
}

const char *onnxopt_value_name(const onnxopt_value *value)
{
    return value ? oo_api_text(VALUE(value)->name) : "";
}

onnxopt_graph *onnxopt_value_graph(const onnxopt_value *value)
{
    return value ? (onnxopt_graph *)VALUE(value)->graph : NULL;
}

onnxopt_node *onnxopt_value_producer(const onnxopt_value *value)
{
    return value ? (onnxopt_node *)VALUE(value)->producer : NULL;
}

size_t onnxopt_value_use_count(const onnxopt_value *value)
{
    return value ? VALUE(value)->use_count : 0;
}

size_t onnxopt_value_users(const onnxopt_value *value, onnxopt_node **users, size_t room)
{
    if (!value)
        return 0;
    size_t written = 0;
    for (const oo_use *use = VALUE(value)->uses; use && written < room; use = use->next)
        if (use->node)
            users[written++] = (onnxopt_node *)use->node;
    return VALUE(value)->use_count - VALUE(value)->output_uses;
}

int onnxopt_value_element_type(const onnxopt_value *value)
{
    return (int)oo_dtype_of(VALUE(value));
}

int onnxopt_value_rank(const onnxopt_value *value)
{
    return oo_rank(VALUE(value));
}

int64_t onnxopt_value_dim(const onnxopt_value *value, int axis)
{
    return oo_static_dim(VALUE(value), axis);
}

bool onnxopt_same_shape(const onnxopt_value *a, const onnxopt_value *b)
{
    return oo_same_shape(VALUE(a), VALUE(b));
}

typedef struct {
    const oo_value *value;
    const oo_tensor *tensor;
    void *data;
    size_t size;
} constant_request;

static void find_constant(void *argument)
{
    constant_request *r = argument;
    const oo_tensor *tensor = oo_constant(r->value);
    r->tensor = tensor && oo_dtype_bits(tensor->dtype) ? tensor : NULL;
}

bool onnxopt_value_is_constant(const onnxopt_value *value, size_t *size)
{
    constant_request r = {.value = VALUE(value)};
    if (value)
        oo_api_call(oo_graph_ctx(r.value->graph), find_constant, &r);
    if (size)
        *size = r.tensor ? r.tensor->size : 0;
    return r.tensor != NULL;
}

static void read_constant(void *argument)
{
    constant_request *r = argument;
    oo_ctx *ctx = oo_graph_ctx(r->value->graph);
    find_constant(r);
    oo_api_require(ctx, r->tensor && r->tensor->size == r->size && (r->data || !r->size),
                   "onnxopt_value_read needs a constant, and room of exactly its size");
    oo_tensor_read(ctx, r->tensor, 0, r->size, r->data);
}

onnxopt_status onnxopt_value_read(const onnxopt_value *value, void *data, size_t size)
{
    return value ? oo_api_call(oo_graph_ctx(VALUE(value)->graph), read_constant,
                               &(constant_request){VALUE(value), NULL, data, size})
                 : ONNXOPT_ERROR_USAGE;
}
