/* A model or the tensors of a weight file, for describing and comparing. */
#pragma once

#include "api/api.h"
#include "inspect/weight_list.h"

struct onnxopt_contents {
    oo_ctx *ctx;
    oo_model *model; /* NULL for a weight file, which has the rest */
    const char *path;
    oo_weights tensors;
};

/* As oo_api_read. */
onnxopt_status oo_api_read_contents(const onnxopt_contents *contents, void (*body)(void *),
                                    void *argument);
/* As they are now. */
oo_weights oo_weights_in(const onnxopt_contents *contents);
