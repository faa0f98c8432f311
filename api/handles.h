/* The handles that do not know their context: dimensions, tensors and types. One from another
 * context would dangle once that is freed, so each is checked on its way back in. */
#pragma once

#include "api/api.h"

/* The longest list that any call takes. */
enum {
    OO_API_LONGEST_LIST = 1 << 24
};

typedef enum {
    OO_HANDLE_TENSOR,
    OO_HANDLE_SPARSE,
    OO_HANDLE_TYPE,
    OO_HANDLE_DRAFT, /* the node that holds a new subgraph until a real one takes it */
} oo_handle_kind;

/* Records that the user has the object, and those that it leads to. Both accept NULL. */
const void *oo_api_lend(oo_ctx *ctx, oo_handle_kind kind, const void *object);
bool oo_api_is_lent(const oo_ctx *ctx, oo_handle_kind kind, const void *object);
/* For one that is about to be freed. */
void oo_api_take_back(oo_ctx *ctx, oo_handle_kind kind, const void *object);
/* Lends it from outside oo_api_call; NULL when out of memory. */
const void *oo_api_try_lend(oo_ctx *ctx, oo_handle_kind kind, const void *object);

/* Fails on a NULL that came from running out of memory, which must not pass for an unknown. */
bool oo_api_is_absent(oo_ctx *ctx, const void *handle);
/* The object behind a handle of this context, which may not be NULL. */
const void *oo_api_take(oo_ctx *ctx, oo_handle_kind kind, const void *handle);
/* These let NULL stand for unknown. */
const oo_type *oo_api_take_type(oo_ctx *ctx, const onnxopt_type *type);
const oo_dim *oo_api_take_dim(oo_ctx *ctx, const onnxopt_dim *dim);

static inline const char *oo_api_text(const char *text)
{
    return text ? text : "";
}

static inline bool oo_api_is_list(const void *items, size_t count)
{
    return (items || !count) && count < OO_API_LONGEST_LIST;
}
