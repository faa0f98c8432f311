/* Passes of your own, and plugins. */
#ifndef ONNXOPT_PASSES_H
#define ONNXOPT_PASSES_H

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_options onnxopt_options;

/* Called for the main graph, then for each graph inside it. The model is verified afterwards. */
typedef onnxopt_status onnxopt_pass(onnxopt_graph *graph, const onnxopt_options *options,
                                    void *user);
/* `options` is NULL, or a name and a summary for each option, and then a NULL. */
ONNXOPT_API onnxopt_status onnxopt_register_pass(onnxopt_context *context, const char *name,
                                                 const char *summary, const char *const *options,
                                                 onnxopt_pass *pass, void *user);
/* The `index`-th value that the pipeline gives for the key. */
ONNXOPT_API const char *onnxopt_option(const onnxopt_options *options, const char *key,
                                       size_t index);
/* The passes, by name. */
ONNXOPT_API const char *onnxopt_pass_name(const onnxopt_context *context, size_t index);
ONNXOPT_API const char *onnxopt_pass_summary(const onnxopt_context *context, size_t index);

/* A plugin defines this, to register its passes, helpers and rules. */
ONNXOPT_API onnxopt_status onnxopt_plugin_init(onnxopt_context *context);
/* As --plugin does. It runs the file's code, and keeps any warning or progress handler that the
 * context already has. */
ONNXOPT_API onnxopt_status onnxopt_load_plugin(onnxopt_context *context, const char *path);

#ifdef __cplusplus
}
#endif

#endif
