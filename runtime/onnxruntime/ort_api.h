/* The part of onnxruntime's C interface that we call, so that the build needs no header of theirs.
 * tests/onnxruntime/api_matches.c compares it with the real one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtApi OrtApi;
typedef struct OrtArenaCfg OrtArenaCfg;
typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtEnv OrtEnv;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorRTProviderOptionsV2 OrtTensorRTProviderOptionsV2;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtValue OrtValue;

/* The type that each of its enumerations has. */
typedef unsigned oo_ort_enum;

enum {
    OO_ORT_CHECKING_VERSION = 10, /* the first with HasValue */
    OO_ORT_TRAINING_VERSION = 23, /* the oldest that training is tested on */
    OO_ORT_ARENA_ALLOCATOR = 1,
    OO_ORT_DEFAULT_MEMORY = 0,
    OO_ORT_FAIL = 1,
    OO_ORT_LOG_FATAL = 4,
    OO_ORT_NO_OPTIMIZATION = 0,
    OO_ORT_TENSOR = 1,
    OO_ORT_SEQUENCE = 2,
    OO_ORT_UINT2 = 24 /* the element types before it are numbered as in ONNX */
};

/* Each function's place in OrtApi, a table that only ever grows at its end, and its type. */
/* clang-format off */
#define OO_ORT_FUNCTIONS(F) \
    F(2, const char *, GetErrorMessage, const OrtStatus *) \
    F(3, OrtStatus *, CreateEnv, oo_ort_enum, const char *, OrtEnv **) \
    F(6, OrtStatus *, DisableTelemetryEvents, const OrtEnv *) \
    F(7, OrtStatus *, CreateSession, const OrtEnv *, const char *, const OrtSessionOptions *, \
      OrtSession **) \
    F(9, OrtStatus *, Run, OrtSession *, const OrtRunOptions *, const char *const *, \
      const OrtValue *const *, size_t, const char *const *, size_t, OrtValue **) \
    F(10, OrtStatus *, CreateSessionOptions, OrtSessionOptions **) \
    F(17, OrtStatus *, DisableMemPattern, OrtSessionOptions *) \
    F(22, OrtStatus *, SetSessionLogSeverityLevel, OrtSessionOptions *, int) \
    F(23, OrtStatus *, SetSessionGraphOptimizationLevel, OrtSessionOptions *, oo_ort_enum) \
    F(24, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int) \
    F(26, OrtStatus *, CreateCustomOpDomain, const char *, OrtCustomOpDomain **) \
    F(27, OrtStatus *, CustomOpDomain_Add, OrtCustomOpDomain *, const OrtCustomOp *) \
    F(28, OrtStatus *, AddCustomOpDomain, OrtSessionOptions *, OrtCustomOpDomain *) \
    F(48, OrtStatus *, CreateTensorAsOrtValue, OrtAllocator *, const int64_t *, size_t, \
      oo_ort_enum, OrtValue **) \
    F(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *, size_t, \
      const int64_t *, size_t, oo_ort_enum, OrtValue **) \
    F(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    F(52, OrtStatus *, FillStringTensor, OrtValue *, const char *const *, size_t) \
    F(53, OrtStatus *, GetStringTensorDataLength, const OrtValue *, size_t *) \
    F(54, OrtStatus *, GetStringTensorContent, const OrtValue *, void *, size_t, size_t *, \
      size_t) \
    F(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, oo_ort_enum *) \
    F(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    F(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    F(64, OrtStatus *, GetTensorShapeElementCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    F(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **) \
    F(67, OrtStatus *, GetValueType, const OrtValue *, oo_ort_enum *) \
    F(68, OrtStatus *, CreateMemoryInfo, const char *, int, int, int, OrtMemoryInfo **) \
    F(76, OrtStatus *, AllocatorFree, OrtAllocator *, void *) \
    F(77, OrtStatus *, AllocatorGetInfo, const OrtAllocator *, const OrtMemoryInfo **) \
    F(78, OrtStatus *, GetAllocatorWithDefaultOptions, OrtAllocator **) \
    F(80, OrtStatus *, GetValue, const OrtValue *, int, OrtAllocator *, OrtValue **) \
    F(81, OrtStatus *, GetValueCount, const OrtValue *, size_t *) \
    F(82, OrtStatus *, CreateValue, const OrtValue *const *, size_t, oo_ort_enum, OrtValue **) \
    F(86, OrtStatus *, KernelInfoGetAttribute_int64, const OrtKernelInfo *, const char *, \
      int64_t *) \
    F(90, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t, \
      const OrtValue **) \
    F(91, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t, const int64_t *, \
      size_t, OrtValue **) \
    F(92, void, ReleaseEnv, OrtEnv *) \
    F(93, void, ReleaseStatus, OrtStatus *) \
    F(94, void, ReleaseMemoryInfo, OrtMemoryInfo *) \
    F(95, void, ReleaseSession, OrtSession *) \
    F(96, void, ReleaseValue, OrtValue *) \
    F(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *) \
    F(100, void, ReleaseSessionOptions, OrtSessionOptions *) \
    F(101, void, ReleaseCustomOpDomain, OrtCustomOpDomain *) \
    F(125, OrtStatus *, GetAvailableProviders, char ***, int *) \
    F(126, OrtStatus *, ReleaseAvailableProviders, char **, int) \
    F(130, OrtStatus *, AddSessionConfigEntry, OrtSessionOptions *, const char *, const char *) \
    F(133, OrtStatus *, RunWithBinding, OrtSession *, const OrtRunOptions *, \
      const OrtIoBinding *) \
    F(134, OrtStatus *, CreateIoBinding, OrtSession *, OrtIoBinding **) \
    F(135, void, ReleaseIoBinding, OrtIoBinding *) \
    F(136, OrtStatus *, BindInput, OrtIoBinding *, const char *, const OrtValue *) \
    F(138, OrtStatus *, BindOutputToDevice, OrtIoBinding *, const char *, const OrtMemoryInfo *) \
    F(140, OrtStatus *, GetBoundOutputValues, const OrtIoBinding *, OrtAllocator *, OrtValue ***, \
      size_t *) \
    F(144, OrtStatus *, CreateAndRegisterAllocator, OrtEnv *, const OrtMemoryInfo *, \
      const OrtArenaCfg *) \
    F(170, OrtStatus *, SessionOptionsAppendExecutionProvider_TensorRT_V2, OrtSessionOptions *, \
      const OrtTensorRTProviderOptionsV2 *) \
    F(171, OrtStatus *, CreateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2 **) \
    F(172, OrtStatus *, UpdateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2 *, \
      const char *const *, const char *const *, size_t) \
    F(174, void, ReleaseTensorRTProviderOptions, OrtTensorRTProviderOptionsV2 *) \
    F(192, OrtStatus *, HasValue, const OrtValue *, int *) \
    F(204, OrtStatus *, SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions *, \
      const OrtCUDAProviderOptionsV2 *) \
    F(205, OrtStatus *, CreateCUDAProviderOptions, OrtCUDAProviderOptionsV2 **) \
    F(206, OrtStatus *, UpdateCUDAProviderOptions, OrtCUDAProviderOptionsV2 *, \
      const char *const *, const char *const *, size_t) \
    F(208, void, ReleaseCUDAProviderOptions, OrtCUDAProviderOptionsV2 *) \
    F(216, OrtStatus *, SessionOptionsAppendExecutionProvider, OrtSessionOptions *, const char *, \
      const char *const *, const char *const *, size_t)
/* clang-format on */

/* Laid over OrtApi, it has each of those functions in its place. */
typedef union {
    OrtStatus *(*CreateStatus)(oo_ort_enum, const char *); /* in the first place */
#define OO_ORT_MEMBER(place, result, name, ...)                                                    \
    struct {                                                                                       \
        void (*before_##name[place])(void);                                                        \
        result (*name)(__VA_ARGS__);                                                               \
    };
    OO_ORT_FUNCTIONS(OO_ORT_MEMBER)
#undef OO_ORT_MEMBER
} oo_ort_api;

/* What OrtGetApiBase, the library's one entry point, returns. */
typedef struct {
    const OrtApi *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} oo_ort_base;

/* The start of OrtCustomOp, as far as this version of it goes. */
enum {
    OO_ORT_CUSTOM_OP_VERSION = 16
};
typedef struct {
    uint32_t version;
    void *(*CreateKernel)(const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *);
    const char *(*GetName)(const OrtCustomOp *);
    const char *(*GetExecutionProviderType)(const OrtCustomOp *);
    oo_ort_enum (*GetInputType)(const OrtCustomOp *, size_t);
    size_t (*GetInputTypeCount)(const OrtCustomOp *);
    oo_ort_enum (*GetOutputType)(const OrtCustomOp *, size_t);
    size_t (*GetOutputTypeCount)(const OrtCustomOp *);
    void (*KernelCompute)(void *, OrtKernelContext *);
    void (*KernelDestroy)(void *);
    oo_ort_enum (*GetInputCharacteristic)(const OrtCustomOp *, size_t);
    oo_ort_enum (*GetOutputCharacteristic)(const OrtCustomOp *, size_t);
    int (*GetInputMemoryType)(const OrtCustomOp *, size_t);
    int (*for_variadic_operands[4])(const OrtCustomOp *);
    OrtStatus *(*CreateKernelV2)(const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *,
                                 void **);
    OrtStatus *(*KernelComputeV2)(void *, OrtKernelContext *);
} oo_ort_custom_op;
