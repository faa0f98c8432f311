/* Declaring operators of your own. */
#ifndef ONNXOPT_OPERATORS_H
#define ONNXOPT_OPERATORS_H

#include "tensors.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Both callbacks read the node, its attributes and what is known of its inputs, and edit nothing.
 * The node lasts only for the call. They may call onnxopt_fail. */

/* The type of one of the node's outputs in every run that succeeds; NULL if it is not known. */
typedef const onnxopt_type *onnxopt_shape_rule(onnxopt_context *context, const onnxopt_node *node,
                                               size_t output, void *user);
/* Computes one of its outputs for `fold`, in the type that was inferred; NULL leaves the node as it
 * is. `inputs` has a tensor for each input, which lasts only for the call, or NULL if that input is
 * omitted or has the role `shape`. */
typedef const onnxopt_tensor *onnxopt_kernel(onnxopt_context *context, const onnxopt_node *node,
                                             const onnxopt_tensor *const *inputs, size_t output,
                                             void *user);

/* `declaration` is what follows the word `operator` in a rule file:
 *
 *     "com.acme.Scale(x, s: weight) is elementwise => x * s"
 *
 * Either callback may be NULL. With a decomposition, the operator needs no shape rule. */
ONNXOPT_API onnxopt_status onnxopt_declare_operator(onnxopt_context *context,
                                                    const char *declaration,
                                                    onnxopt_shape_rule *shapes,
                                                    onnxopt_kernel *kernel, void *user);

#ifdef __cplusplus
}
#endif

#endif
