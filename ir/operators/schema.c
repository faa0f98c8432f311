#include "ir/operators/schema.h"

#include <string.h>

const oo_attr_spec *oo_schema_attr(const oo_schema *schema, const char *name)
{
    for (int i = 0; schema && name && i < schema->attr_count; i++)
        if (strcmp(schema->attrs[i].value.name, name) == 0)
            return &schema->attrs[i];
    return NULL;
}

static const oo_formal *formal_at(const oo_formal *formals, int count, int index)
{
    if (index < count)
        return &formals[index];
    return count && formals[count - 1].arity == OO_VARIADIC ? &formals[count - 1] : NULL;
}

const oo_formal *oo_schema_input(const oo_schema *schema, int index)
{
    return formal_at(schema->inputs, schema->input_count, index);
}

const oo_formal *oo_schema_output(const oo_schema *schema, int index)
{
    return formal_at(schema->outputs, schema->output_count, index);
}

bool oo_formal_allows(const oo_formal *formal, const oo_type *type)
{
    if (!type)
        return true;
    uint32_t mask = formal->tensors;
    if (type->kind == OO_TYPE_SEQUENCE)
        mask = formal->sequences;
    else if (type->kind == OO_TYPE_OPTIONAL)
        mask = formal->optionals;
    while (type && (type->kind == OO_TYPE_SEQUENCE || type->kind == OO_TYPE_OPTIONAL))
        type = type->element;
    if (!type || type->kind != OO_TYPE_TENSOR || !type->dtype ||
        (unsigned)type->dtype >= OO_DTYPE_COUNT)
        return true;
    return (mask >> type->dtype & 1) != 0;
}

oo_dtype oo_formal_fixed_dtype(const oo_formal *formal)
{
    if (__builtin_popcount(formal->tensors) == 1 && !formal->sequences && !formal->optionals)
        return __builtin_ctz(formal->tensors);
    return OO_UNDEFINED;
}
