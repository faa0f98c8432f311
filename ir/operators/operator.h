/* The record of an operator: all that the library knows of it, apart from its rules.
 *
 * The records of the built-in operators are in records/. A field that is left out is zero, which is
 * always safe: passes then assume nothing. */
#pragma once

#include "ir/operators/schema.h"

struct oo_eval;
struct oo_node;
struct oo_site;

/* What an operand is for. */
typedef enum {
    OO_OPERAND_DATA,
    OO_OPERAND_MOVED,     /* the outputs hold its elements, perhaps rearranged or in another type */
    OO_OPERAND_UNREAD,    /* only its shape or type counts */
    OO_OPERAND_WEIGHT,    /* a matrix, a kernel, a slope or the scale of a normalization */
    OO_OPERAND_BIAS,      /* what a layer adds to its result */
    OO_OPERAND_STATISTIC, /* a running mean or variance */
    OO_OPERAND_SETTING,   /* it steers the operator, and nobody trains it */
    OO_OPERAND_INDEX,     /* indices, sizes, axes and conditions; a schema's types say it too */
    OO_OPERAND_MASK,      /* which keys a query may see */
    OO_OPERAND_ROTARY,    /* the cosines or sines of positions */
    OO_OPERAND_ANGLE,
    OO_OPERAND_STATE, /* where a recurrence starts */
} oo_operand_role;

enum {
    OO_MOST_ROLES = 32
};

typedef uint64_t oo_traits;
#define OO_TRAIT(bit) ((oo_traits)1 << (bit))

/* Where the elements of the results come from. */
/* Each depends only on the inputs' elements at that place, after broadcasting. */
#define OO_ELEMENTWISE OO_TRAIT(0)
/* Each is an element of an operand whose role is MOVED, unchanged. */
#define OO_COPIES OO_TRAIT(1)
/* Each element of the first operand is copied exactly once. */
#define OO_KEEPS_ALL_ELEMENTS OO_TRAIT(2)
/* And they keep their order, while the shape changes. */
#define OO_ONLY_RESHAPES OO_TRAIT(3)
/* Each is the first operand's, in another type. */
#define OO_CONVERTS OO_TRAIT(4)
/* The second operand says which elements of the first are read; or written, from the third. */
#define OO_GATHERS OO_TRAIT(5)
#define OO_SCATTERS OO_TRAIT(6)
/* It is a reduction, with `axes` and `keepdims`; and one that adds up a term for each element. */
#define OO_REDUCES OO_TRAIT(7)
#define OO_ADDS_UP OO_TRAIT(8)
/* Each is a sum of products of the first two operands' elements. */
#define OO_MULTIPLIES_MATRICES OO_TRAIT(9)
#define OO_CONVOLVES OO_TRAIT(10)
/* Equal operands need not give equal results. */
#define OO_RANDOM OO_TRAIT(11)
/* How many there are depends on comparisons of the operands' elements. */
#define OO_FILTERS OO_TRAIT(12)

/* Its arithmetic. */
#define OO_COMMUTATIVE OO_TRAIT(13)
/* Which zero or NaN it returns depends on the operands' order all the same. */
#define OO_ORDER_SHOWS OO_TRAIT(14)
/* IEEE 754 has it give the exact result, rounded once. */
#define OO_ROUNDS_ONCE OO_TRAIT(15)
/* It is constant between jumps. */
#define OO_STAIRCASE OO_TRAIT(16)
/* A result that is not zero can be too small for its type. */
#define OO_MAY_UNDERFLOW OO_TRAIT(17)
/* Ordinary operands can make it infinite. */
#define OO_GROWS_EXPONENTIALLY OO_TRAIT(18)
/* It, or its slope, is not finite somewhere: where the first operand is zero, or elsewhere. */
#define OO_POLE_AT_ZERO OO_TRAIT(19)
#define OO_HAS_POLES OO_TRAIT(20)
/* Its gradient picks elements of the arriving one, and multiplies by no forward value. */
#define OO_GRADIENT_SELECTS OO_TRAIT(21)
/* Its gradient multiplies the arriving one by constants alone. */
#define OO_CONSTANT_SLOPES OO_TRAIT(22)

/* What it does to probabilities, which `loss` must not take for logits. */
/* It gives them, or their logarithms, whatever it is given. */
#define OO_GIVES_PROBABILITIES OO_TRAIT(23)
/* If its first operand holds some, its result is no logit; or if all of its operands do. */
#define OO_PASSES_PROBABILITIES OO_TRAIT(24)
#define OO_BLENDS_PROBABILITIES OO_TRAIT(25)

/* What passes may do with it. */
/* An output that nothing uses can be left out without changing the others. That does not hold of
 * BatchNormalization, whose mode depends on its outputs, nor of Split, whose parts do. */
#define OO_INDEPENDENT_OUTPUTS OO_TRAIT(26)
/* `fold` removes it from constant operands without a kernel. */
#define OO_FOLDS_WITHOUT_KERNEL OO_TRAIT(27)
/* `decompose` lowers it, or leaves it, whether or not the standard defines it by a function. */
#define OO_COMPOSITE OO_TRAIT(28)
#define OO_CORE OO_TRAIT(29)
/* It shifts, clamps, rounds or converts, as do the steps of a quantiser that is spelled out. */
#define OO_QUANTIZER_STEP OO_TRAIT(30)
/* Its weights are attributes, so `joint` lowers it before it looks for parameters. */
#define OO_HOLDS_WEIGHTS OO_TRAIT(31)

/* The traits of all that only reshapes. */
#define OO_VIEW (OO_COPIES | OO_KEEPS_ALL_ELEMENTS | OO_ONLY_RESHAPES)

/* What it costs to compute again. */
typedef enum {
    OO_COST_BY_TRAITS, /* see oo_cost_of */
    OO_COST_NONE,      /* constants and shapes */
    OO_COST_CHEAP,     /* views, copies and elementwise operators */
    OO_COST_MODERATE,  /* a few sweeps over the input: reductions, normalisations, pooling */
    OO_COST_EXPENSIVE,
} oo_cost;

/* The axes of the first operand whose size it keeps, but whose places it combines. */
typedef enum {
    OO_ALONG_NO_AXIS,
    OO_ALONG_AXIS,         /* the attribute `axis` */
    OO_ALONG_AXES_FROM,    /* that one and all after it */
    OO_ALONG_AXIS_OPERAND, /* the one that the second operand names */
    OO_ALONG_LAST_TWO,
    OO_ALONG_TIME, /* the attribute `layout` says which that is */
    OO_ALONG_ALL_BUT_BATCH,
} oo_along;

/* What a linear layer does with the product of its first operand and its weight, after any bias. */
typedef enum {
    OO_NO_PRODUCT,
    OO_RETURNS_PRODUCT, /* as real numbers, or quantised if it is given a scale for that */
    OO_RETURNS_SUMS,    /* of the products of levels, to which no scale has been applied */
    OO_ACTIVATES_PRODUCT,
    OO_ATTENDS_TO_PRODUCT, /* which holds the queries, the keys and the values */
} oo_product_use;

/* The numbers are those of operands, and zero for what the operator lacks. */
typedef struct {
    oo_product_use use;
    uint8_t weight, bias;
    uint8_t input_scale, input_zero, weight_scale, weight_zero, output_scale, output_zero;
    bool is_packed; /* the weight's shape is not its matrix's */
} oo_linear_layer;

/* An input that was an attribute before version `since`. */
typedef struct {
    int index;
    const char *attr;
    int since;
} oo_moved_operand;

/* A value that an attribute did not accept before version `since`. */
typedef struct {
    const char *attr, *value;
    int since;
} oo_late_value;

/* How older versions differ, where their schemas do not show it. Lists end with {0}. */
typedef struct {
    const oo_moved_operand *moved_operands;
    const oo_late_value *late_values;
    /* What the versions that lack an attribute take it to be, where that is not its default. */
    const oo_attr *former_values;
    int broadcasts_since;
    /* Runtimes give it the meaning of its first version in the opsets before that one too. */
    bool is_accepted_early;
    int retired_in; /* the first opset in which runtimes refuse an experimental operator */
    /* The node computes something other than the newest version would with the same operands. */
    bool (*has_old_meaning)(const struct oo_node *node);
    /* The node fits its version's schema, but only a later version gives it a meaning. */
    bool (*needs_later_version)(const struct oo_node *node);
} oo_older_versions;
#define OO_MOVED_OPERANDS(...)                                                                     \
    .history.moved_operands = (const oo_moved_operand[])                                           \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }
#define OO_LATE_VALUES(...)                                                                        \
    .history.late_values = (const oo_late_value[])                                                 \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }

typedef struct oo_operator {
    const char *domain, *name; /* "" is the default domain */

    /* From its schemas. Those that a user declares have none. */
    oo_op id;                  /* OO_OP_UNKNOWN outside the standard */
    const oo_schema *versions; /* oldest first */
    int version_count;
    int newest_opset;  /* of its domain, as far as the tables go; later it may mean anything */
    bool has_function; /* the standard defines it by a function body */
    oo_older_versions history;

    oo_traits traits;
    oo_cost cost;
    oo_along along;
    uint8_t roles[OO_MOST_ROLES]; /* an oo_operand_role for each operand */
    oo_operand_role every_role;   /* instead, where all have the same */
    unsigned zero_points;         /* a bit for each operand that is one */
    oo_linear_layer linear;

    void (*infer)(struct oo_site *site);  /* see ir/infer/shape_rule.h */
    bool (*kernel)(struct oo_eval *eval); /* see ir/eval/kernel.h */

    /* Of an operator that a user has declared: see patterns/declared_operators.h. */
    struct oo_declaration *declaration;
} oo_operator;

/* The first part of a standard operator's record, which the generated tables supply. */
#define OO_STANDARD(name) OO_STANDARD_##name
/* The same for a runtime's own operators, from ir/operators/generated/runtime.h: those of
 * com.microsoft, of com.microsoft.nchwc, and of the default domain. */
#define OO_MICROSOFT(name) OO_MICROSOFT_##name
#define OO_NCHWC(name) OO_NCHWC_##name
#define OO_UNOFFICIAL(name) OO_UNOFFICIAL_##name
