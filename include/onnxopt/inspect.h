/* What a model or a weight file holds, as `onnxopt info` shows it. No weight is read. */
#ifndef ONNXOPT_INSPECT_H
#define ONNXOPT_INSPECT_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model, or the tensors of a weight file. */
typedef struct onnxopt_contents onnxopt_contents;

/* What onnxopt_load accepts, a safetensors file, or the index of several. */
ONNXOPT_API onnxopt_contents *onnxopt_load_contents(onnxopt_context *context, const char *path);
/* It follows the model through later changes. */
ONNXOPT_API onnxopt_contents *onnxopt_model_contents(onnxopt_model *model);

typedef struct {
    const char *name; /* "Relu", or for another domain "com.acme.Warp" */
    int64_t count;
} onnxopt_operator_count;

/* The size of a model. Subgraphs and the bodies of functions count too, each once. */
typedef struct {
    int64_t opset; /* of the default domain */
    int64_t inputs, outputs, nodes, initializers, functions;
    uint64_t weight_bytes;
    const onnxopt_operator_count *const *operators; /* by name */
    size_t operator_count;
} onnxopt_summary;

/* An operator whose count differs between two models. */
typedef struct {
    const char *name;
    int64_t before, after;
} onnxopt_operator_change;

typedef struct {
    const char *domain; /* the default one is "ai.onnx" */
    int64_t version;
} onnxopt_opset_info;

/* An input, an output, or a tensor of a weight file. */
typedef struct {
    const char *name;
    const char *type;          /* "float[N,3]" */
    const char *kind, *target; /* from the signature, as "gradient" and a weight's name; or NULL */
    bool has_default;
} onnxopt_entry;

typedef struct {
    const char *label;
    int64_t tensors, elements;
    uint64_t bytes;
} onnxopt_weight_total;

typedef struct {
    const onnxopt_summary *summary; /* NULL for a weight file, which has only the last two lists */
    int64_t ir_version;
    const char *producer_name, *producer_version; /* or NULL */
    bool has_signature;
    const onnxopt_opset_info *const *opsets;
    size_t opset_count;
    const onnxopt_entry *const *inputs;
    size_t input_count;
    const onnxopt_entry *const *outputs;
    size_t output_count;
    const onnxopt_weight_total *const *roles; /* "parameters", "buffers" and so on */
    size_t role_count;
    const onnxopt_weight_total *const *element_types; /* of all stored tensors */
    size_t element_type_count;
    const onnxopt_entry *const *tensors; /* empty for a model */
    size_t tensor_count;
} onnxopt_info;

ONNXOPT_API const onnxopt_info *onnxopt_describe(onnxopt_contents *contents);
/* What `onnxopt info --json` shows, less the warnings. */
ONNXOPT_API const char *onnxopt_describe_json(onnxopt_contents *contents);

#ifdef __cplusplus
}
#endif

#endif
