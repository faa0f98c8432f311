/* What rules compute with while rewriting, and the C helpers that they call. */
#pragma once

#include "ir/build/builder.h"

typedef enum {
    OO_TERM_NONE,
    OO_TERM_DECLINED, /* the rule does not apply; `text` says why, and `integer` on which line */
    OO_TERM_INT,      /* also truth values and element types */
    OO_TERM_FLOAT,
    OO_TERM_TEXT,
    OO_TERM_DIM, /* a size that is not a constant; `dim` is NULL if it has no formula */
    OO_TERM_LIST,
    OO_TERM_VALUE,
    OO_TERM_ATTR,  /* an attribute that rules can only pass on, such as a tensor */
    OO_TERM_ATTRS, /* the attributes that a pattern did not mention, and in `integer` the operator
                    */
} oo_term_kind;

typedef struct oo_term oo_term;
struct oo_term {
    oo_term_kind kind;
    int count; /* of a list or of attributes */
    int64_t integer;
    union {
        double number;
        const char *text;
        const oo_dim *dim;
        const oo_term *items;
        oo_value *value;
        const oo_attr *attrs;
    };
    oo_ints ints; /* set for a helper's `L` parameter */
};

static inline oo_term oo_term_int(int64_t value)
{
    return (oo_term){.kind = OO_TERM_INT, .integer = value};
}

oo_term oo_term_float(double value);
oo_term oo_term_text(const char *text);
oo_term oo_term_dim(const oo_dim *dim); /* an integer if it is constant */
/* none if NULL */
static inline oo_term oo_term_value(oo_value *value)
{
    return (oo_term){.kind = value ? OO_TERM_VALUE : OO_TERM_NONE, .value = value};
}

static inline oo_term oo_term_list(const oo_term *items, int count)
{
    return (oo_term){.kind = OO_TERM_LIST, .count = count, .items = items};
}

oo_term oo_term_ints(oo_arena *arena, oo_ints values);
oo_term oo_term_of_attr(oo_arena *arena, const oo_attr *attr);
oo_term oo_decline(const char *why);

/* These read constants of the graph too. */
bool oo_term_as_int(oo_term term, int64_t *value);
bool oo_term_as_number(oo_term term, double *value);
bool oo_term_as_ints(oo_arena *arena, oo_term term, oo_ints *values);
bool oo_term_as_list(oo_arena *arena, oo_term term, oo_term *list);
/* Text, or the name of a $f's operator; else NULL. */
const char *oo_term_as_text(oo_term term);
/* Proven equal. Graph values are equal if they are the same one, or equal small constants. */
bool oo_terms_equal(oo_arena *arena, oo_term a, oo_term b);
/* A literal becomes a constant, of `like`'s element type or else int64 or float. NULL if it
 * cannot be one. */
oo_value *oo_term_to_value(oo_builder *b, oo_term term, oo_value *like);
oo_value *oo_term_to_dtype(oo_builder *b, oo_term term, oo_dtype dtype);
/* float if the literal has a float in it, else int64. */
oo_dtype oo_literal_dtype(oo_term term);

/* A function that rules can call. Defining `const oo_helper oo_helpers_NAME[]` in any file under
 * patterns/, ended by an entry without a name, registers its helpers. */
typedef struct {
    const char *name;
    /* A letter for each parameter: v a graph value, i an integer, f a number, L a list of
     * integers, l any list, s text, a anything. The rule declines if an argument is not that.
     * The first may also be O or Q: the name of an operator or of a quirk, passed as its number. */
    const char *parameters;
    oo_term (*call)(oo_builder *b, const oo_term *arguments);
} oo_helper;

/* A helper that carries data: its own `call` is NULL. */
typedef struct oo_closure {
    oo_helper helper;
    oo_term (*call)(const struct oo_closure *closure, oo_builder *b, const oo_term *arguments);
} oo_closure;

/* The head of a helper's function: `static OO_HELPER(rank) { ... }` has `b` and `args`. */
#define OO_HELPER(name)                                                                            \
    oo_term name(oo_builder *b __attribute__((unused)), const oo_term *args __attribute__((unused)))
