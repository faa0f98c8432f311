/* What a context can do: its passes, with their options, and the operators that it knows. */
#ifndef ONNXOPT_CATALOG_H
#define ONNXOPT_CATALOG_H

#include "context.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ONNXOPT_OPTION_NAME, /* a glob, a quoted name or an index */
    ONNXOPT_OPTION_TEXT, /* a word or a path */
    ONNXOPT_OPTION_BOOL,
    ONNXOPT_OPTION_INT,
    ONNXOPT_OPTION_NUMBER,
    ONNXOPT_OPTION_SHAPE /* an integer, a word or [a,b] */
} onnxopt_option_kind;

typedef struct {
    const char *name; /* "*" where the pass accepts any key */
    onnxopt_option_kind kind;
    const char *summary;
    const char *choices; /* "sgd|adam"; or NULL */
    bool repeats, required;
} onnxopt_option_info;

typedef struct {
    const char *name, *summary;
    const char *details; /* or NULL */
    const onnxopt_option_info *const *options;
    size_t option_count;
} onnxopt_pass_info;

/* onnxopt_pass_name lists the names. For an unknown one, the error suggests the nearest. */
ONNXOPT_API const onnxopt_pass_info *onnxopt_describe_pass(onnxopt_context *context,
                                                           const char *name);
/* The names that the pass's option skip= accepts, and then a NULL. */
ONNXOPT_API const char *const *onnxopt_pass_rules(onnxopt_context *context, const char *name);

typedef struct {
    const char *domain; /* "" is the default one */
    const char *name;
    bool is_standard;           /* otherwise it is a runtime's own, or a user has declared it */
    bool has_shapes;            /* the shapes of its results are inferred */
    bool can_fold;              /* it is computed where its operands are constant */
    bool has_decomposition;     /* into simpler operators */
    bool decomposes_by_default; /* `decompose` replaces it without being told to */
    bool has_gradient_rule;     /* without one, `joint` differentiates the decomposition */
} onnxopt_operator_info;

/* The operators, with the rules that the context has now, and then a NULL. */
ONNXOPT_API const onnxopt_operator_info *const *onnxopt_list_operators(onnxopt_context *context);

#ifdef __cplusplus
}
#endif

#endif
