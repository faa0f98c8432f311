/* Patterns and rules, in the rule language, and helpers for them. */
#ifndef ONNXOPT_RULES_H
#define ONNXOPT_RULES_H

#include "build.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_pattern onnxopt_pattern;
typedef struct onnxopt_call onnxopt_call;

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

#ifdef __cplusplus
}
#endif

#endif
