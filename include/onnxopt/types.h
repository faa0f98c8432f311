/* The types of values. They never change, and belong to their context. NULL is an unknown type. */
#ifndef ONNXOPT_TYPES_H
#define ONNXOPT_TYPES_H

#include "dimensions.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_type onnxopt_type;

typedef enum {
    ONNXOPT_TYPE_UNKNOWN,
    ONNXOPT_TYPE_TENSOR,
    ONNXOPT_TYPE_SEQUENCE,
    ONNXOPT_TYPE_OPTIONAL,
    ONNXOPT_TYPE_MAP,
    ONNXOPT_TYPE_SPARSE,
    ONNXOPT_TYPE_OPAQUE
} onnxopt_type_kind;

/* What inference has proven. */
ONNXOPT_API const onnxopt_type *onnxopt_value_type(const onnxopt_value *value);

ONNXOPT_API onnxopt_type_kind onnxopt_kind_of_type(const onnxopt_type *type);
/* The TensorProto.DataType of a tensor's elements or a map's keys; else zero. */
ONNXOPT_API int onnxopt_type_element_type(const onnxopt_type *type);
/* -1 where it is not known. A negative axis counts from the end. */
ONNXOPT_API int onnxopt_type_rank(const onnxopt_type *type);
ONNXOPT_API const onnxopt_dim *onnxopt_type_dim(const onnxopt_type *type, int axis);
/* What a sequence, an optional or a map holds. */
ONNXOPT_API const onnxopt_type *onnxopt_type_item(const onnxopt_type *type);
/* As ONNX text spells it: "float[batch,3]". */
ONNXOPT_API const char *onnxopt_type_text(onnxopt_context *context, const onnxopt_type *type);

/* A rank of -1 leaves the shape unknown, and a NULL among `dims` one size. */
ONNXOPT_API const onnxopt_type *onnxopt_tensor_type(onnxopt_context *context, int element_type,
                                                    const onnxopt_dim *const *dims, int rank);
ONNXOPT_API const onnxopt_type *onnxopt_sequence_type(onnxopt_context *context,
                                                      const onnxopt_type *item);
ONNXOPT_API const onnxopt_type *onnxopt_optional_type(onnxopt_context *context,
                                                      const onnxopt_type *item);

#ifdef __cplusplus
}
#endif

#endif
