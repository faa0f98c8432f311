/* The signatures of the standard operators, version by version. */
#pragma once

#include "ir/operators/generated/op_ids.h"
#include "ir/types/attr.h"

typedef enum {
    OO_SINGLE,
    OO_OPTIONAL,
    OO_VARIADIC
} oo_arity;

/* An input or output. The masks have the bit 1 << dtype for each allowed element type. */
typedef struct {
    const char *name;
    oo_arity arity;
    int group; /* formals with one group share a type; -1 where variadic ones need not */
    uint32_t tensors, sequences, optionals;
} oo_formal;

typedef struct {
    oo_attr value; /* the name, the kind and any default */
    bool has_default, required;
} oo_attr_spec;

typedef struct {
    oo_op op;
    int since;
    bool deprecated;
    int min_inputs, max_inputs, min_outputs, max_outputs;
    int input_count, output_count, attr_count;
    const oo_formal *inputs, *outputs;
    const oo_attr_spec *attrs;
} oo_schema;

const oo_attr_spec *oo_schema_attr(const oo_schema *schema, const char *name);
/* NULL past the end; a variadic formal covers every later position. */
const oo_formal *oo_schema_input(const oo_schema *schema, int index);
const oo_formal *oo_schema_output(const oo_schema *schema, int index);
/* True also when the type is not known. */
bool oo_formal_allows(const oo_formal *formal, const oo_type *type);
/* The element type, if tensors of just one are all that it allows; else OO_UNDEFINED. */
oo_dtype oo_formal_fixed_dtype(const oo_formal *formal);
