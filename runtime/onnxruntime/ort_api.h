/* The part of onnxruntime's C interface that we call, so that the build needs no header of theirs.
 * tests/onnxruntime/api_matches.c compares it with the real one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtApi OrtApi;
typedef struct OrtEnv OrtEnv;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtValue OrtValue;

/* The type that each of its enumerations has. */
typedef unsigned oo_ort_enum;

enum {
    OO_ORT_API_VERSION = 10, /* the first with HasValue */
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
    F(22, OrtStatus *, SetSessionLogSeverityLevel, OrtSessionOptions *, int) \
    F(23, OrtStatus *, SetSessionGraphOptimizationLevel, OrtSessionOptions *, oo_ort_enum) \
    F(24, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int) \
    F(48, OrtStatus *, CreateTensorAsOrtValue, OrtAllocator *, const int64_t *, size_t, \
      oo_ort_enum, OrtValue **) \
    F(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *, size_t, \
      const int64_t *, size_t, oo_ort_enum, OrtValue **) \
    F(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    F(52, OrtStatus *, FillStringTensor, OrtValue *, const char *const *, size_t) \
    F(53, OrtStatus *, GetStringTensorDataLength, const OrtValue *, size_t *) \
    F(54, OrtStatus *, GetStringTensorContent, const OrtValue *, void *, size_t, size_t *, size_t) \
    F(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, oo_ort_enum *) \
    F(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    F(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    F(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **) \
    F(67, OrtStatus *, GetValueType, const OrtValue *, oo_ort_enum *) \
    F(77, OrtStatus *, AllocatorGetInfo, const OrtAllocator *, const OrtMemoryInfo **) \
    F(78, OrtStatus *, GetAllocatorWithDefaultOptions, OrtAllocator **) \
    F(80, OrtStatus *, GetValue, const OrtValue *, int, OrtAllocator *, OrtValue **) \
    F(81, OrtStatus *, GetValueCount, const OrtValue *, size_t *) \
    F(82, OrtStatus *, CreateValue, const OrtValue *const *, size_t, oo_ort_enum, OrtValue **) \
    F(92, void, ReleaseEnv, OrtEnv *) \
    F(93, void, ReleaseStatus, OrtStatus *) \
    F(95, void, ReleaseSession, OrtSession *) \
    F(96, void, ReleaseValue, OrtValue *) \
    F(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *) \
    F(100, void, ReleaseSessionOptions, OrtSessionOptions *) \
    F(192, OrtStatus *, HasValue, const OrtValue *, int *)
/* clang-format on */

/* Laid over OrtApi, it has each of those functions in its place. */
typedef union {
#define OO_ORT_MEMBER(place, result, name, ...)                                                    \
    struct {                                                                                       \
        void (*before_##name[place])(void);                                                        \
        result (*name)(__VA_ARGS__);                                                               \
    };
    OO_ORT_FUNCTIONS(OO_ORT_MEMBER)
#undef OO_ORT_MEMBER
} oo_ort_api;

/* The start of what OrtGetApiBase, the library's one entry point, returns. */
typedef struct {
    const OrtApi *(*GetApi)(uint32_t version);
} oo_ort_base;
