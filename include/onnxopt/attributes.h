/* The attributes of nodes. One struct serves for reading and for building. */
#ifndef ONNXOPT_ATTRIBUTES_H
#define ONNXOPT_ATTRIBUTES_H

#include "tensors.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Numbered as in ONNX, but for the last two. */
typedef enum {
    ONNXOPT_ATTRIBUTE_NONE = 0, /* a name without a value */
    ONNXOPT_ATTRIBUTE_FLOAT = 1,
    ONNXOPT_ATTRIBUTE_INT = 2,
    ONNXOPT_ATTRIBUTE_STRING = 3,
    ONNXOPT_ATTRIBUTE_TENSOR = 4,
    ONNXOPT_ATTRIBUTE_GRAPH = 5,
    ONNXOPT_ATTRIBUTE_FLOATS = 6,
    ONNXOPT_ATTRIBUTE_INTS = 7,
    ONNXOPT_ATTRIBUTE_STRINGS = 8,
    ONNXOPT_ATTRIBUTE_TENSORS = 9,
    ONNXOPT_ATTRIBUTE_GRAPHS = 10,
    ONNXOPT_ATTRIBUTE_SPARSE = 11,
    ONNXOPT_ATTRIBUTE_SPARSES = 12,
    ONNXOPT_ATTRIBUTE_TYPE = 13,
    ONNXOPT_ATTRIBUTE_TYPES = 14,
    /* A string that holds NULs: `count` bytes at `s`. */
    ONNXOPT_ATTRIBUTE_BYTES = 100,
    /* In a function's body, what the call gives for the attribute named `s`, whose kind is `i`. */
    ONNXOPT_ATTRIBUTE_REFERENCE = 101
} onnxopt_attribute_kind;

/* Callers allocate these, so the size and the layout never change. */
typedef struct {
    const char *name;
    onnxopt_attribute_kind kind;
    float f;
    int64_t i;
    const char *s;
    const float *floats;
    __extension__ union {
        const int64_t *ints;
        const onnxopt_bytes *strings;
        const onnxopt_tensor *tensor;
        const onnxopt_tensor *const *tensors;
        onnxopt_graph *graph;
        onnxopt_graph *const *graphs;
        const onnxopt_sparse *sparse;
        const onnxopt_sparse *const *sparses;
        const onnxopt_type *type;
        const onnxopt_type *const *types;
    };
    size_t count; /* of a list */
} onnxopt_attribute;

/* The node's own, else the operator's default. False if there is none. */
ONNXOPT_API bool onnxopt_node_any_attribute(const onnxopt_node *node, const char *name,
                                            onnxopt_attribute *attribute);
/* The same, but only ever a FLOAT, an INT, a STRING, FLOATS or INTS; false for other kinds. */
ONNXOPT_API bool onnxopt_node_attribute(const onnxopt_node *node, const char *name,
                                        onnxopt_attribute *attribute);
/* Counts through the node's own; false past the last. */
ONNXOPT_API bool onnxopt_node_attribute_at(const onnxopt_node *node, size_t index,
                                           onnxopt_attribute *attribute);

#ifdef __cplusplus
}
#endif

#endif
