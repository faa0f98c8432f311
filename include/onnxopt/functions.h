/* A model's local functions.
 *
 * A body is a graph like any other, to walk and to edit. It serves every call, so the types of its
 * inputs, and of all that follows from them, are not known. */
#ifndef ONNXOPT_FUNCTIONS_H
#define ONNXOPT_FUNCTIONS_H

#include "build.h"
#include "passes.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_function onnxopt_function;

/* NULL past the last. */
ONNXOPT_API onnxopt_function *onnxopt_model_function(const onnxopt_model *model, size_t index);
/* The function that a node calls, and the one that a graph lies in at any depth; or NULL. */
ONNXOPT_API onnxopt_function *onnxopt_node_callee(const onnxopt_node *node);
ONNXOPT_API onnxopt_function *onnxopt_graph_function(const onnxopt_graph *graph);

/* These three give "" where it has none. */
ONNXOPT_API const char *onnxopt_function_domain(const onnxopt_function *function);
ONNXOPT_API const char *onnxopt_function_name(const onnxopt_function *function);
ONNXOPT_API const char *onnxopt_function_overload(const onnxopt_function *function);
ONNXOPT_API onnxopt_graph *onnxopt_function_body(const onnxopt_function *function);
/* Counts through the attributes that a call may give, each with its default or of the kind
 * ONNXOPT_ATTRIBUTE_NONE; false past the last. */
ONNXOPT_API bool onnxopt_function_attribute_at(const onnxopt_function *function, size_t index,
                                               onnxopt_attribute *attribute);

/* With an empty body, in the model's opset. Nodes of that domain and name become its calls. The
 * model imports the domain, and its IR version is raised if need be. */
ONNXOPT_API onnxopt_function *onnxopt_add_function(onnxopt_model *model, const char *domain,
                                                   const char *name);
/* Lets calls give the attribute, and the body refer to it. Its value is the default. */
ONNXOPT_API onnxopt_status onnxopt_function_add_attribute(onnxopt_function *function,
                                                          const onnxopt_attribute *attribute);
/* The node has an output for each of the body's. */
ONNXOPT_API onnxopt_node *onnxopt_build_call(onnxopt_builder *builder, onnxopt_function *function,
                                             onnxopt_value *const *inputs, size_t input_count,
                                             const onnxopt_attribute *attributes,
                                             size_t attribute_count);

/* As onnxopt_register_pass, but the pass is afterwards called for the body of each function that
 * the model had when it began, and for each graph inside those. */
ONNXOPT_API onnxopt_status onnxopt_register_pass_with_functions(onnxopt_context *context,
                                                                const char *name,
                                                                const char *summary,
                                                                const char *const *options,
                                                                onnxopt_pass *pass, void *user);

#ifdef __cplusplus
}
#endif

#endif
