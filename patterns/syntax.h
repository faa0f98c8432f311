/* A parsed text rule. Names are resolved to slots, which an attempt fills with terms. */
#pragma once

#include "patterns/rule.h"

enum {
    OO_NO_SLOT = -1,
    OO_MAX_SLOTS = 128
};

typedef struct {
    oo_op op; /* OO_OP_UNKNOWN outside the standard */
    const char *domain, *name;
} oo_op_ref;

typedef struct {
    const char *name;
    int slot;
    oo_term required; /* if there is no slot */
} oo_attr_pattern;

typedef enum {
    OO_PATTERN_ANY,
    OO_PATTERN_LITERAL, /* none, a number or a list of integers */
    OO_PATTERN_NODE,
    OO_PATTERN_EITHER,
} oo_pattern_kind;

typedef struct oo_pattern oo_pattern;
struct oo_pattern {
    oo_pattern_kind kind;
    int slot;
    bool optional, variadic;
    oo_term literal;
    OO_VEC(const oo_pattern *) parts; /* a node's inputs, or the alternatives */

    OO_VEC(oo_op_ref) ops;
    OO_VEC(oo_attr_pattern) attrs;
    bool any_other_attrs;
    int rest_slot; /* for $f and ...@rest */
    int output;
    bool sole_use;
};

typedef enum {
    OO_ADD,
    OO_SUBTRACT,
    OO_MULTIPLY,
    OO_DIVIDE,
    OO_FLOOR_DIVIDE,
    OO_REMAINDER,
    OO_EQUAL,
    OO_UNEQUAL,
    OO_LESS,
    OO_AT_MOST,
    OO_GREATER,
    OO_AT_LEAST,
    OO_MEMBER,
} oo_operation;

/* The comments give the operands. */
typedef enum {
    OO_EXPR_LITERAL,
    OO_EXPR_SLOT,
    OO_EXPR_LIST,
    OO_EXPR_FOR,     /* item, list, and any condition */
    OO_EXPR_SPLICE,  /* list */
    OO_EXPR_INDEX,   /* list, index */
    OO_EXPR_PART,    /* list, first, end */
    OO_EXPR_NODE,    /* inputs */
    OO_EXPR_OUTPUTS, /* count, node */
    OO_EXPR_HELPER,
    OO_EXPR_CALL,
    OO_EXPR_NEGATE,
    OO_EXPR_BINARY,
    OO_EXPR_IF, /* condition, then, else; also stands for and, or and not */
    OO_EXPR_GRADIENT,
    OO_EXPR_HAS_GRADIENT,
    OO_EXPR_GUARDED, /* arriving gradient, term */
} oo_expr_kind;

typedef struct oo_expr oo_expr;
typedef OO_VEC(const oo_expr *) oo_exprs;
typedef struct oo_rule_text oo_rule_text;

typedef struct {
    const char *name; /* NULL to splice a set of attributes */
    const oo_expr *value;
} oo_attr_expr;

struct oo_expr {
    oo_expr_kind kind;
    int line;
    int depth; /* of the evaluation, through lets and functions */
    oo_exprs operands;
    oo_term literal;
    int slot; /* also a loop's variable, a node's $f, and the output that d() names */
    oo_operation operation;
    oo_op_ref op;
    OO_VEC(oo_attr_expr) attrs;
    const oo_helper *helper;
    const oo_rule_text *function;
};

typedef struct {
    const char *name;
    const oo_expr *definition; /* of a let */
    int output;                /* of the root, or -1 */
    bool variadic;
} oo_slot;

typedef struct {
    const oo_expr *test;
    const char *source;
} oo_condition;

typedef struct {
    int input;
    bool variadic;
    const oo_expr *gradient;
} oo_gradient_line;

/* A function is one with no pattern, whose first slots are its parameters. */
struct oo_rule_text {
    const char *file;
    int line;
    OO_VEC(oo_slot) slots;
    int parameter_count;
    const oo_pattern *pattern;
    int output_count;
    bool variadic_outputs;
    OO_VEC(oo_condition) conditions;
    oo_exprs results;
    OO_VEC(oo_gradient_line) lines;
};

struct oo_ruleset {
    oo_ctx *ctx;
    oo_map groups, helpers, files;
    oo_rule_list all;
    oo_map user_helpers; /* in their rules they hide built-in ones, which may have come later */
    OO_VEC(const char *) helper_names;
    bool reading_builtin;
};
