/* It compiles only if our declarations of onnxruntime's interface agree with its own header.
 * `.ci/run onnxruntime` fetches that header. */
#include <onnxruntime_c_api.h>

#include "ir/types/dtype.h"
#include "runtime/onnxruntime/ort_api.h"

#define TYPE_OF(table, name) __typeof__(((table *)0)->name)
#define SAME_MEMBER(ours, theirs, name)                                                            \
    _Static_assert(offsetof(ours, name) == offsetof(theirs, name), #name " is in another place");  \
    _Static_assert(__builtin_types_compatible_p(TYPE_OF(ours, name), TYPE_OF(theirs, name)),       \
                   #name " has another type");
#define SAME_FUNCTION(place, result, name, ...) SAME_MEMBER(oo_ort_api, OrtApi, name)
#define SAME_VALUE(ours, theirs)                                                                   \
    _Static_assert((int)(ours) == (int)(theirs), #ours " is not " #theirs)
#define SAME_DTYPE(name) SAME_VALUE(OO_##name, ONNX_TENSOR_ELEMENT_DATA_TYPE_##name)

OO_ORT_FUNCTIONS(SAME_FUNCTION)
SAME_MEMBER(oo_ort_api, OrtApi, CreateStatus)
SAME_MEMBER(oo_ort_base, OrtApiBase, GetApi)
SAME_MEMBER(oo_ort_base, OrtApiBase, GetVersionString)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, version)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetName)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetExecutionProviderType)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetInputType)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetInputTypeCount)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetOutputType)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetOutputTypeCount)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, KernelDestroy)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetInputCharacteristic)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetOutputCharacteristic)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, GetInputMemoryType)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, CreateKernelV2)
SAME_MEMBER(oo_ort_custom_op, OrtCustomOp, KernelComputeV2)
_Static_assert(__builtin_types_compatible_p(__typeof__(OrtGetApiBase), const OrtApiBase *(void)),
               "OrtGetApiBase has another type");
_Static_assert(OO_ORT_TRAINING_VERSION <= ORT_API_VERSION, "the header is older than the table");

SAME_VALUE(OO_ORT_FAIL, ORT_FAIL);
SAME_VALUE(OO_ORT_LOG_FATAL, ORT_LOGGING_LEVEL_FATAL);
SAME_VALUE(OO_ORT_NO_OPTIMIZATION, ORT_DISABLE_ALL);
SAME_VALUE(OO_ORT_ARENA_ALLOCATOR, OrtArenaAllocator);
SAME_VALUE(OO_ORT_DEFAULT_MEMORY, OrtMemTypeDefault);
SAME_VALUE(0, INPUT_OUTPUT_REQUIRED);
SAME_VALUE(OO_ORT_TENSOR, ONNX_TYPE_TENSOR);
SAME_VALUE(OO_ORT_SEQUENCE, ONNX_TYPE_SEQUENCE);
SAME_VALUE(OO_ORT_UINT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2);
SAME_VALUE(OO_ORT_UINT2 + 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2);

SAME_DTYPE(FLOAT);
SAME_DTYPE(UINT8);
SAME_DTYPE(INT8);
SAME_DTYPE(UINT16);
SAME_DTYPE(INT16);
SAME_DTYPE(INT32);
SAME_DTYPE(INT64);
SAME_DTYPE(STRING);
SAME_DTYPE(BOOL);
SAME_DTYPE(FLOAT16);
SAME_DTYPE(DOUBLE);
SAME_DTYPE(UINT32);
SAME_DTYPE(UINT64);
SAME_DTYPE(COMPLEX64);
SAME_DTYPE(COMPLEX128);
SAME_DTYPE(BFLOAT16);
SAME_DTYPE(FLOAT8E4M3FN);
SAME_DTYPE(FLOAT8E4M3FNUZ);
SAME_DTYPE(FLOAT8E5M2);
SAME_DTYPE(FLOAT8E5M2FNUZ);
SAME_DTYPE(UINT4);
SAME_DTYPE(INT4);
SAME_DTYPE(FLOAT4E2M1);
