/* Models, comparisons and pipeline runs as rows and as JSON. */
#pragma once

#include "base/json.h"
#include "inspect/compare.h"
#include "passes/manager/session.h"

/* An input, an output, or a tensor of a weight file. */
typedef struct {
    const char *name, *type, *kind, *target;
    bool has_default;
} oo_row;
typedef OO_VEC(oo_row) oo_rows;

oo_rows oo_input_rows(const oo_model *model);
oo_rows oo_output_rows(const oo_model *model);
oo_rows oo_tensor_rows(oo_ctx *ctx, oo_weights weights);
const char *oo_tensor_type_text(oo_ctx *ctx, const oo_tensor *tensor);
/* The default domain is "ai.onnx". */
const char *oo_domain_name(const char *domain);

/* These add members to the document's root. `model` is NULL for a weight file. */
void oo_describe_file(oo_json *json, oo_model *model, oo_weights weights);
void oo_describe_run(oo_json *json, const oo_tally *tally, const oo_summary *before,
                     const oo_summary *after);
void oo_describe_comparison(oo_json *json, const oo_comparison *found);
