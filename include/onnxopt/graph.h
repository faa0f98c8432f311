/* Reading graphs, nodes and values. What takes an index returns NULL past the end. */
#ifndef ONNXOPT_GRAPH_H
#define ONNXOPT_GRAPH_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_graph onnxopt_graph;
typedef struct onnxopt_node onnxopt_node;
typedef struct onnxopt_value onnxopt_value;

/* The main graph, with types and shapes inferred. */
ONNXOPT_API onnxopt_graph *onnxopt_model_graph(onnxopt_model *model);
ONNXOPT_API onnxopt_model *onnxopt_graph_model(const onnxopt_graph *graph);
ONNXOPT_API const char *onnxopt_graph_name(const onnxopt_graph *graph);
/* The node that holds a subgraph; NULL for other graphs, and until a node takes a new one. */
ONNXOPT_API onnxopt_node *onnxopt_graph_owner(const onnxopt_graph *graph);
ONNXOPT_API onnxopt_value *onnxopt_graph_input(const onnxopt_graph *graph, size_t index);
ONNXOPT_API onnxopt_value *onnxopt_graph_output(const onnxopt_graph *graph, size_t index);
/* In an order that can be run. onnxopt_next_node also works on a node that was just removed. */
ONNXOPT_API onnxopt_node *onnxopt_first_node(const onnxopt_graph *graph);
ONNXOPT_API onnxopt_node *onnxopt_next_node(const onnxopt_node *node);
/* Sparse ones and the defaults of inputs too. */
ONNXOPT_API onnxopt_value *onnxopt_first_initializer(const onnxopt_graph *graph);
ONNXOPT_API onnxopt_value *onnxopt_next_initializer(const onnxopt_value *value);

ONNXOPT_API onnxopt_graph *onnxopt_node_graph(const onnxopt_node *node);
/* "Relu", or for another domain "com.acme.Warp". */
ONNXOPT_API bool onnxopt_node_is(const onnxopt_node *node, const char *op);
/* These three give "" where the node has none. */
ONNXOPT_API const char *onnxopt_node_op_type(const onnxopt_node *node);
ONNXOPT_API const char *onnxopt_node_domain(const onnxopt_node *node);
ONNXOPT_API const char *onnxopt_node_name(const onnxopt_node *node);
ONNXOPT_API size_t onnxopt_node_input_count(const onnxopt_node *node);
ONNXOPT_API size_t onnxopt_node_output_count(const onnxopt_node *node);
/* NULL for an omitted one too. */
ONNXOPT_API onnxopt_value *onnxopt_node_input(const onnxopt_node *node, size_t index);
ONNXOPT_API onnxopt_value *onnxopt_node_output(const onnxopt_node *node, size_t index);
ONNXOPT_API onnxopt_graph *onnxopt_node_subgraph(const onnxopt_node *node, size_t index);
/* Writes up to `room` of the values from outside that its subgraphs read, once each, and returns
 * how many there are. */
ONNXOPT_API size_t onnxopt_node_captures(const onnxopt_node *node, onnxopt_value **values,
                                         size_t room);
/* A constant list such as Squeeze's axes, by its input position in the newest opset, wherever the
 * model's opset keeps it. False if it is absent or not constant. */
ONNXOPT_API bool onnxopt_node_operand_ints(const onnxopt_node *node, size_t index,
                                           const int64_t **items, size_t *count);

/* "" until a new value is saved. */
ONNXOPT_API const char *onnxopt_value_name(const onnxopt_value *value);
ONNXOPT_API onnxopt_graph *onnxopt_value_graph(const onnxopt_value *value);
/* NULL for inputs and initializers. */
ONNXOPT_API onnxopt_node *onnxopt_value_producer(const onnxopt_value *value);
/* Uses by nodes, in subgraphs too, and as a graph's output. */
ONNXOPT_API size_t onnxopt_value_use_count(const onnxopt_value *value);
/* Writes up to `room` of the nodes that use it, once for each use, and returns how many there are.
 */
ONNXOPT_API size_t onnxopt_value_users(const onnxopt_value *value, onnxopt_node **users,
                                       size_t room);
/* A TensorProto.DataType, such as 1 for float; zero unless it is known to be a tensor. */
ONNXOPT_API int onnxopt_value_element_type(const onnxopt_value *value);
/* -1 where it is not known, or for a dimension not constant. A negative axis counts from the end.
 */
ONNXOPT_API int onnxopt_value_rank(const onnxopt_value *value);
ONNXOPT_API int64_t onnxopt_value_dim(const onnxopt_value *value, int axis);
/* Proven, symbolic dimensions included. */
ONNXOPT_API bool onnxopt_same_shape(const onnxopt_value *a, const onnxopt_value *b);
/* A tensor of numbers that no caller can override. `size`, if not NULL, receives its bytes. */
ONNXOPT_API bool onnxopt_value_is_constant(const onnxopt_value *value, size_t *size);
/* Copies such a constant's elements, laid out as ONNX's raw_data; `size` must be theirs. */
ONNXOPT_API onnxopt_status onnxopt_value_read(const onnxopt_value *value, void *data, size_t size);

#ifdef __cplusplus
}
#endif

#endif
