/* Constant tensors. They never change, and belong to their context, so any number of attributes and
 * initializers can share one. A large one stays in its file until it is read. */
#ifndef ONNXOPT_TENSORS_H
#define ONNXOPT_TENSORS_H

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_tensor onnxopt_tensor;
typedef struct onnxopt_sparse onnxopt_sparse;

/* A string that may hold NULs. In those that the library gives, one more NUL follows. */
typedef struct {
    const char *data;
    size_t size;
} onnxopt_bytes;

/* What the value always equals; NULL if it is no constant. */
ONNXOPT_API const onnxopt_tensor *onnxopt_value_tensor(const onnxopt_value *value);
/* Its dense initializer, also one that a caller can override; NULL if it has none. */
ONNXOPT_API const onnxopt_tensor *onnxopt_value_initializer(const onnxopt_value *value);

/* `data` is laid out as ONNX's raw_data, or for strings is an onnxopt_bytes for each element. */
ONNXOPT_API const onnxopt_tensor *onnxopt_tensor_new(onnxopt_context *context, int element_type,
                                                     const int64_t *dims, size_t rank,
                                                     const void *data, size_t size);
/* A TensorProto.DataType. */
ONNXOPT_API int onnxopt_tensor_element_type(const onnxopt_tensor *tensor);
ONNXOPT_API const int64_t *onnxopt_tensor_dims(const onnxopt_tensor *tensor, size_t *rank);
/* The bytes of its data, in that layout. */
ONNXOPT_API size_t onnxopt_tensor_size(const onnxopt_tensor *tensor);
/* Copies its data; `size` must be theirs. */
ONNXOPT_API onnxopt_status onnxopt_tensor_read(onnxopt_context *context,
                                               const onnxopt_tensor *tensor, void *data,
                                               size_t size);

/* As in SparseTensorProto: `indices` are int64 and ascend, with a number or a row for each value.
 */
ONNXOPT_API const onnxopt_sparse *onnxopt_sparse_new(onnxopt_context *context,
                                                     const onnxopt_tensor *values,
                                                     const onnxopt_tensor *indices,
                                                     const int64_t *dims, size_t rank);
ONNXOPT_API const onnxopt_tensor *onnxopt_sparse_values(const onnxopt_sparse *sparse);
ONNXOPT_API const onnxopt_tensor *onnxopt_sparse_indices(const onnxopt_sparse *sparse);
ONNXOPT_API const int64_t *onnxopt_sparse_dims(const onnxopt_sparse *sparse, size_t *rank);

#ifdef __cplusplus
}
#endif

#endif
