/* Building nodes and editing graphs. */
#ifndef ONNXOPT_BUILD_H
#define ONNXOPT_BUILD_H

#include "attributes.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_builder onnxopt_builder;

ONNXOPT_API onnxopt_builder *onnxopt_build_before(onnxopt_node *node);
ONNXOPT_API onnxopt_builder *onnxopt_build_at_end(onnxopt_graph *graph);
ONNXOPT_API onnxopt_graph *onnxopt_builder_graph(const onnxopt_builder *builder);
/* Spell the node as the newest opset does; it is built as the model's does, or fails. One with an
 * ONNXOPT_ATTRIBUTE_REFERENCE is built to the letter. A NULL input is an omitted one. */
ONNXOPT_API onnxopt_node *onnxopt_build_node(onnxopt_builder *builder, const char *op,
                                             onnxopt_value *const *inputs, size_t input_count,
                                             const onnxopt_attribute *attributes,
                                             size_t attribute_count, size_t output_count);
/* The same for one output and no attributes. */
ONNXOPT_API onnxopt_value *onnxopt_build(onnxopt_builder *builder, const char *op,
                                         onnxopt_value *const *inputs, size_t input_count);
ONNXOPT_API onnxopt_value *onnxopt_build_constant(onnxopt_builder *builder, int element_type,
                                                  const int64_t *dims, size_t rank,
                                                  const void *data, size_t size);
ONNXOPT_API onnxopt_value *onnxopt_build_tensor(onnxopt_builder *builder,
                                                const onnxopt_tensor *tensor);
/* Of rank 0, in `like`'s element type. */
ONNXOPT_API onnxopt_value *onnxopt_build_scalar(onnxopt_builder *builder, double number,
                                                onnxopt_value *like);
/* Computes a dimension at run time, as an int64 of rank 0, from the shapes of the values that it
 * came from. A symbol of your own stands for the inputs' axes of that name, and fails unless those
 * are proven equal. */
ONNXOPT_API onnxopt_value *onnxopt_build_dim(onnxopt_builder *builder, const onnxopt_dim *dim);
/* The same for several, as an int64 vector. */
ONNXOPT_API onnxopt_value *onnxopt_build_shape(onnxopt_builder *builder,
                                               const onnxopt_dim *const *dims, size_t count);

/* An empty graph, whose nodes can read the values around it. Give it inputs, nodes and outputs, and
 * then give it as an attribute to one node of the builder's graph. If no node has taken it when the
 * pass ends, or the model is run or saved, it is removed. */
ONNXOPT_API onnxopt_graph *onnxopt_build_subgraph(onnxopt_builder *builder, const char *name);
/* The same, starting as a copy of another subgraph. */
ONNXOPT_API onnxopt_graph *onnxopt_build_subgraph_copy(onnxopt_builder *builder,
                                                       const onnxopt_graph *original);

/* These two extend the main graph, a function's body, or a subgraph that no node has taken yet.
 *
 * The main graph needs a name, and a type with a rank; an output's may be NULL if inference knows
 * that much. Elsewhere both may be NULL, and a function's body takes no type. A file holds only the
 * text of each dimension, so a declaration proves no two sizes equal. */
ONNXOPT_API onnxopt_value *onnxopt_graph_add_input(onnxopt_graph *graph, const char *name,
                                                   const onnxopt_type *type);
ONNXOPT_API onnxopt_status onnxopt_graph_add_output(onnxopt_graph *graph, onnxopt_value *value,
                                                    const char *name, const onnxopt_type *type);
/* A named weight. A function's body can have none. */
ONNXOPT_API onnxopt_value *onnxopt_graph_add_initializer(onnxopt_graph *graph, const char *name,
                                                         const onnxopt_tensor *tensor);
/* Replaces an initializer's tensor by one that fits its type, or gives an input of the main graph
 * a default. */
ONNXOPT_API onnxopt_status onnxopt_set_initializer(onnxopt_value *value,
                                                   const onnxopt_tensor *tensor);

/* Gives the uses of each output to a replacement, and removes the node and all that only it needed.
 * Graph outputs keep their names. An output without uses needs no replacement. */
ONNXOPT_API onnxopt_status onnxopt_replace_node(onnxopt_node *node,
                                                onnxopt_value *const *replacements, size_t count);
/* Every use but those by the replacement's own node and its subgraphs, so that one can be put
 * behind a value. */
ONNXOPT_API onnxopt_status onnxopt_replace_uses(onnxopt_value *value, onnxopt_value *replacement);
/* These three take the spelling of the model's own opset. */
ONNXOPT_API onnxopt_status onnxopt_set_input(onnxopt_node *node, size_t index,
                                             onnxopt_value *value);
ONNXOPT_API onnxopt_status onnxopt_set_attribute(onnxopt_node *node,
                                                 const onnxopt_attribute *attribute);
ONNXOPT_API onnxopt_status onnxopt_remove_attribute(onnxopt_node *node, const char *name);
/* Makes a value of the main graph one more output. */
ONNXOPT_API onnxopt_status onnxopt_add_output(onnxopt_value *value, const char *name);
/* Fails the running pass with your own message, about that node. */
ONNXOPT_API onnxopt_status onnxopt_fail(const onnxopt_node *node, const char *message);

#ifdef __cplusplus
}
#endif

#endif
