#include "ir/types/attr.h"

#include <string.h>

oo_attr oo_attr_int(const char *name, int64_t value)
{
    return (oo_attr){.name = name, .kind = OO_ATTR_INT, .i = value};
}

oo_attr oo_attr_float(const char *name, float value)
{
    return (oo_attr){.name = name, .kind = OO_ATTR_FLOAT, .f = value};
}

oo_attr oo_attr_string(const char *name, const char *value)
{
    return (oo_attr){.name = name, .kind = OO_ATTR_STRING, .s = {value, strlen(value)}};
}

oo_attr oo_attr_ints(const char *name, oo_ints values)
{
    return (oo_attr){
        .name = name, .kind = OO_ATTR_INTS, .count = values.count, .ints = values.items};
}

oo_attr oo_attr_floats(const char *name, const float *values, int count)
{
    return (oo_attr){.name = name, .kind = OO_ATTR_FLOATS, .count = count, .floats = values};
}

oo_attr oo_attr_tensor(const char *name, const oo_tensor *value)
{
    return (oo_attr){.name = name, .kind = OO_ATTR_TENSOR, .tensor = value};
}

oo_attr oo_attr_graph(const char *name, oo_graph *value)
{
    return (oo_attr){.name = name, .kind = OO_ATTR_GRAPH, .graph = value};
}

static oo_bytes copy_bytes(oo_arena *arena, oo_bytes bytes)
{
    return (oo_bytes){oo_memdup(arena, bytes.data, bytes.size), bytes.size};
}

oo_attr oo_attr_copy(oo_arena *arena, oo_attr attr)
{
    if (attr.reference)
        return attr;
    if (attr.kind == OO_ATTR_STRING) {
        attr.s = copy_bytes(arena, attr.s);
    } else if (attr.kind == OO_ATTR_INTS) {
        attr.ints = oo_memdup(arena, attr.ints, attr.count * sizeof *attr.ints);
    } else if (attr.kind == OO_ATTR_FLOATS) {
        attr.floats = oo_memdup(arena, attr.floats, attr.count * sizeof *attr.floats);
    } else if (attr.kind == OO_ATTR_STRINGS) {
        oo_bytes *strings = OO_NEW_ARRAY(arena, oo_bytes, attr.count);
        for (int i = 0; i < attr.count; i++)
            strings[i] = copy_bytes(arena, attr.strings[i]);
        attr.strings = strings;
    }
    return attr;
}

static bool same_memory(const void *a, const void *b, size_t size)
{
    return !size || memcmp(a, b, size) == 0;
}

static bool same_bytes(oo_bytes a, oo_bytes b)
{
    return a.size == b.size && same_memory(a.data, b.data, a.size);
}

bool oo_attr_equal(oo_ctx *ctx, const oo_attr *a, const oo_attr *b)
{
    if (a->kind != b->kind || a->count != b->count)
        return false;
    if (a->reference || b->reference)
        return a->reference && b->reference && strcmp(a->reference, b->reference) == 0;
    switch (a->kind) {
    case OO_ATTR_FLOAT:
        return same_memory(&a->f, &b->f, sizeof a->f);
    case OO_ATTR_INT:
        return a->i == b->i;
    case OO_ATTR_STRING:
        return same_bytes(a->s, b->s);
    case OO_ATTR_FLOATS:
        return same_memory(a->floats, b->floats, a->count * sizeof *a->floats);
    case OO_ATTR_INTS:
        return same_memory(a->ints, b->ints, a->count * sizeof *a->ints);
    case OO_ATTR_STRINGS:
        for (int i = 0; i < a->count; i++)
            if (!same_bytes(a->strings[i], b->strings[i]))
                return false;
        return true;
    case OO_ATTR_TENSOR:
        return a->tensor && b->tensor && oo_tensor_equal(ctx, a->tensor, b->tensor);
    case OO_ATTR_TYPE:
        return oo_type_identical(a->type, b->type);
    case OO_ATTR_UNDEFINED:
        return false;
    default: /* the other kinds are all one pointer */
        return a->graph == b->graph;
    }
}

const char *oo_attr_kind_name(oo_attr_kind kind)
{
    static const char *const names[] = {
        "undefined",      "float",      "int",        "string",  "tensor", "graph",
        "floats",         "ints",       "strings",    "tensors", "graphs", "sparse_tensor",
        "sparse_tensors", "type_proto", "type_protos"};
    return names[(unsigned)kind < OO_COUNT(names) ? kind : OO_ATTR_UNDEFINED];
}
