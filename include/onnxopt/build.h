/* Building nodes and editing graphs. */
#ifndef ONNXOPT_BUILD_H
#define ONNXOPT_BUILD_H

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_builder onnxopt_builder;

ONNXOPT_API onnxopt_builder *onnxopt_build_before(onnxopt_node *node);
ONNXOPT_API onnxopt_builder *onnxopt_build_at_end(onnxopt_graph *graph);
/* Spell the node as the newest opset does; it is built as the model's does, or fails. A NULL input
 * is an omitted one. */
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
/* Of rank 0, in `like`'s element type. */
ONNXOPT_API onnxopt_value *onnxopt_build_scalar(onnxopt_builder *builder, double number,
                                                onnxopt_value *like);

/* Gives the uses of each output to a replacement, and removes the node and all that only it needed.
 * Graph outputs keep their names. An output without uses needs no replacement. */
ONNXOPT_API onnxopt_status onnxopt_replace_node(onnxopt_node *node,
                                                onnxopt_value *const *replacements, size_t count);
/* Every use but those by the replacement's own node, so that one can be put behind a value. */
ONNXOPT_API onnxopt_status onnxopt_replace_uses(onnxopt_value *value, onnxopt_value *replacement);
/* These two take the spelling of the model's own opset. */
ONNXOPT_API onnxopt_status onnxopt_set_input(onnxopt_node *node, size_t index,
                                             onnxopt_value *value);
ONNXOPT_API onnxopt_status onnxopt_set_attribute(onnxopt_node *node,
                                                 const onnxopt_attribute *attribute);
/* Makes a value of the main graph one more output. */
ONNXOPT_API onnxopt_status onnxopt_add_output(onnxopt_value *value, const char *name);
/* Fails the running pass with your own message, about that node. */
ONNXOPT_API onnxopt_status onnxopt_fail(const onnxopt_node *node, const char *message);

#ifdef __cplusplus
}
#endif

#endif
