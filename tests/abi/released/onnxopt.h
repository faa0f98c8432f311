/* onnxopt: load an ONNX model, rewrite it and save it.
 *
 * A context owns everything that is made through it; nothing else is freed. Use one context in one
 * thread at a time. Separate contexts share nothing.
 *
 * The library never prints, exits or aborts. A call that fails returns a status, or NULL, and
 * leaves the cause in the context. Calls that take a handle accept NULL, and after a failed edit
 * further edits do nothing, so one check covers a sequence. A model that an edit or a pass failed
 * on can no longer be run or saved.
 *
 * Strings and lists that the library returns last as long as the context. Those passed in are
 * copied. */
#ifndef ONNXOPT_H
#define ONNXOPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ONNXOPT_API __attribute__((visibility("default")))

typedef struct onnxopt_context onnxopt_context;
typedef struct onnxopt_model onnxopt_model;
typedef struct onnxopt_graph onnxopt_graph;
typedef struct onnxopt_node onnxopt_node;
typedef struct onnxopt_value onnxopt_value;
typedef struct onnxopt_builder onnxopt_builder;
typedef struct onnxopt_pattern onnxopt_pattern;
typedef struct onnxopt_options onnxopt_options;
typedef struct onnxopt_call onnxopt_call;

/* Contexts and diagnostics. */

typedef enum {
    ONNXOPT_OK,
    ONNXOPT_ERROR_MODEL, /* a model, rule or weight file is malformed */
    ONNXOPT_ERROR_PASS,  /* a pass or an edit cannot be done on this model */
    ONNXOPT_ERROR_USAGE, /* a malformed pipeline or argument */
    ONNXOPT_ERROR_IO,
    ONNXOPT_ERROR_LIMIT,
    ONNXOPT_ERROR_MEMORY,
    ONNXOPT_ERROR_INTERNAL
} onnxopt_status;

/* Only the library makes these, and later releases may add fields at the end. */
typedef struct {
    onnxopt_status status; /* ONNXOPT_OK for a warning */
    const char *message;   /* the other strings may be NULL, and the numbers zero */
    const char *file;
    int line, column;
    const char *source_line;
    const char *place; /* main > If "gate" > then_branch */
    const char *why;
    const char *hint;
} onnxopt_diagnostic;

/* MAJOR.MINOR.PATCH */
ONNXOPT_API const char *onnxopt_version(void);

/* NULL when out of memory. */
ONNXOPT_API onnxopt_context *onnxopt_context_new(void);
ONNXOPT_API void onnxopt_context_free(onnxopt_context *context);
/* The latest failure; NULL if there has been none. */
ONNXOPT_API const onnxopt_diagnostic *onnxopt_error(const onnxopt_context *context);

/* The diagnostic lasts only for the call. */
typedef void onnxopt_warning_handler(void *user, const onnxopt_diagnostic *warning);
/* `stage` is a pass's name or a step of saving. Return false to stop the work with an error. */
typedef bool onnxopt_progress_handler(void *user, const char *stage, double fraction);
ONNXOPT_API void onnxopt_on_warning(onnxopt_context *context, onnxopt_warning_handler *handler,
                                    void *user);
ONNXOPT_API void onnxopt_on_progress(onnxopt_context *context, onnxopt_progress_handler *handler,
                                     void *user);

/* Models. */

/* Binary ONNX or ONNX text. Weights stay in the file until they are needed. */
ONNXOPT_API onnxopt_model *onnxopt_load(onnxopt_context *context, const char *path);
/* `data` is not copied, and must outlive the context. `folder` holds any external data; with NULL
 * no file is ever read. */
ONNXOPT_API onnxopt_model *onnxopt_load_memory(onnxopt_context *context, const void *data,
                                               size_t size, const char *folder);
/* A pipeline as on the command line. A malformed one leaves the model as it was. The files that
 * its passes write appear when the whole pipeline has succeeded. */
ONNXOPT_API onnxopt_status onnxopt_run(onnxopt_model *model, const char *pipeline);
/* The same, and gives as JSON what --json says of it: "before", "after", "rules" and "notes". */
ONNXOPT_API const char *onnxopt_run_with_summary(onnxopt_model *model, const char *pipeline);
/* As JSON, what `onnxopt info --json` shows. */
ONNXOPT_API const char *onnxopt_model_info(onnxopt_model *model);
/* The ending picks the format. After a failure the file is as it was. */
ONNXOPT_API onnxopt_status onnxopt_save(onnxopt_model *model, const char *path);
/* Binary ONNX with every weight inside. */
ONNXOPT_API const void *onnxopt_save_memory(onnxopt_model *model, size_t *size);
/* Between these two, the files of onnxopt_run and onnxopt_save are held back, and the commit puts
 * them all in place or none. If any call fails in between, the commit fails too, and the context
 * saves no more files. Freeing the context discards what it holds. A pass must call neither. */
ONNXOPT_API onnxopt_status onnxopt_begin_outputs(onnxopt_context *context);
ONNXOPT_API onnxopt_status onnxopt_commit_outputs(onnxopt_context *context);
/* Zero if the domain is not imported; "" is the default one. */
ONNXOPT_API int64_t onnxopt_model_opset(const onnxopt_model *model, const char *domain);
/* A metadata entry, such as "onnxopt.signature"; NULL if there is none. */
ONNXOPT_API const char *onnxopt_model_metadata(const onnxopt_model *model, const char *key);

/* Walking. What takes an index returns NULL past the end. */

/* The main graph, with types and shapes inferred. */
ONNXOPT_API onnxopt_graph *onnxopt_model_graph(onnxopt_model *model);
ONNXOPT_API onnxopt_model *onnxopt_graph_model(const onnxopt_graph *graph);
ONNXOPT_API onnxopt_value *onnxopt_graph_input(const onnxopt_graph *graph, size_t index);
ONNXOPT_API onnxopt_value *onnxopt_graph_output(const onnxopt_graph *graph, size_t index);
/* In an order that can be run. onnxopt_next_node also works on a node that was just removed. */
ONNXOPT_API onnxopt_node *onnxopt_first_node(const onnxopt_graph *graph);
ONNXOPT_API onnxopt_node *onnxopt_next_node(const onnxopt_node *node);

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
/* A constant list such as Squeeze's axes, by its input position in the newest opset, wherever the
 * model's opset keeps it. False if it is absent or not constant. */
ONNXOPT_API bool onnxopt_node_operand_ints(const onnxopt_node *node, size_t index,
                                           const int64_t **items, size_t *count);

/* Numbered as in ONNX. */
typedef enum {
    ONNXOPT_ATTRIBUTE_FLOAT = 1,
    ONNXOPT_ATTRIBUTE_INT = 2,
    ONNXOPT_ATTRIBUTE_STRING = 3,
    ONNXOPT_ATTRIBUTE_FLOATS = 6,
    ONNXOPT_ATTRIBUTE_INTS = 7
} onnxopt_attribute_kind;

typedef struct {
    const char *name;
    onnxopt_attribute_kind kind;
    float f;
    int64_t i;
    const char *s;
    const float *floats;
    const int64_t *ints;
    size_t count; /* of a list */
} onnxopt_attribute;

/* The node's own, else the operator's default. False if there is none of these kinds. */
ONNXOPT_API bool onnxopt_node_attribute(const onnxopt_node *node, const char *name,
                                        onnxopt_attribute *attribute);

/* "" until a new value is saved. */
ONNXOPT_API const char *onnxopt_value_name(const onnxopt_value *value);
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

/* Building and editing. */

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

/* Patterns and rules, in the rule language. */

/* A pattern with any clauses: "Add(x, Neg(y)) where rank(x) == 2". */
ONNXOPT_API onnxopt_pattern *onnxopt_pattern_new(onnxopt_context *context, const char *text);
/* If the node matches, `values` receives what each of `names` stands for; NULL if that is no value.
 */
ONNXOPT_API bool onnxopt_match(const onnxopt_pattern *pattern, onnxopt_node *node,
                               const char *const *names, onnxopt_value **values, size_t count);
/* As --rules does: for `decompose`, `joint` and `rewrite`. `name` is for messages. */
ONNXOPT_API onnxopt_status onnxopt_add_rules(onnxopt_context *context, const char *name,
                                             const char *text);
ONNXOPT_API onnxopt_status onnxopt_add_rule_file(onnxopt_context *context, const char *path);

/* A function for rules that are added later. `parameters` has a letter for each: v a graph value,
 * i an integer, f a number, L a list of integers, s text. If it returns nothing, the rule declines.
 */
typedef void onnxopt_helper(onnxopt_call *call, void *user);
ONNXOPT_API onnxopt_status onnxopt_register_helper(onnxopt_context *context, const char *name,
                                                   const char *parameters, onnxopt_helper *helper,
                                                   void *user);
/* The call, and what it gives, last only until the helper returns. */
ONNXOPT_API onnxopt_builder *onnxopt_call_builder(onnxopt_call *call);
ONNXOPT_API onnxopt_value *onnxopt_argument_value(const onnxopt_call *call, size_t index);
ONNXOPT_API int64_t onnxopt_argument_int(const onnxopt_call *call, size_t index);
ONNXOPT_API double onnxopt_argument_number(const onnxopt_call *call, size_t index);
ONNXOPT_API const int64_t *onnxopt_argument_ints(const onnxopt_call *call, size_t index,
                                                 size_t *count);
ONNXOPT_API const char *onnxopt_argument_text(const onnxopt_call *call, size_t index);
ONNXOPT_API void onnxopt_return_value(onnxopt_call *call, onnxopt_value *value);
ONNXOPT_API void onnxopt_return_int(onnxopt_call *call, int64_t value); /* also a truth value */
ONNXOPT_API void onnxopt_return_number(onnxopt_call *call, double value);
ONNXOPT_API void onnxopt_return_ints(onnxopt_call *call, const int64_t *items, size_t count);

/* Passes. */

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
/* As --plugin does. It runs the file's code. */
ONNXOPT_API onnxopt_status onnxopt_load_plugin(onnxopt_context *context, const char *path);

#ifdef __cplusplus
}
#endif

#endif
