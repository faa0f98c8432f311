/* The public forms of results that several calls give. They last as long as the context. */
#pragma once

#include "api/api.h"
#include "inspect/summary.h"
#include "ir/types/tensor_difference.h"

/* A lasting copy of a compound literal. */
#define OO_PUBLISH(ctx, type, ...)                                                                 \
    ((type *)oo_memdup((ctx)->arena, &(type){__VA_ARGS__}, sizeof(type)))
/* Room for `count` pointers to results, and a NULL. */
#define OO_RESULT_LIST(ctx, type, count) OO_NEW_ARRAY((ctx)->arena, const type *, (count) + 1)

const onnxopt_summary *oo_publish_summary(oo_ctx *ctx, const oo_summary *summary);
const onnxopt_operator_change *const *oo_publish_operator_changes(oo_ctx *ctx,
                                                                  oo_operator_changes changes);
const onnxopt_difference *oo_publish_difference(oo_ctx *ctx, const oo_difference *difference);
/* Closes the document. */
const char *oo_publish_json(oo_json *json);
