/* What ONNX attaches to an object without affecting what it computes. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *key, *value;
} oo_property;

/* Immutable, so that objects can share one. A NULL pointer means no notes. */
typedef struct {
    const char *doc;
    const oo_property *properties; /* metadata_props */
    int property_count;
    oo_bytes opaque; /* fields that the IR does not model, as protobuf wire bytes */
} oo_notes;

const char *oo_notes_get(const oo_notes *notes, const char *key);
/* A copy with the property set, or removed if `value` is NULL. Keeps both strings. */
const oo_notes *oo_notes_with(oo_ctx *ctx, const oo_notes *notes, const char *key,
                              const char *value);
