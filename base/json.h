/* JSON documents: cJSON, tied to the context. Read a tree with cJSON's own functions. */
#pragma once

#include "base/arena.h"

#include <cJSON.h>

/* It must stay in place until it is closed. A failure closes it; otherwise the caller does. */
typedef struct {
    oo_ctx *ctx;
    cJSON *root;
    oo_cleanup cleanup;
} oo_json;

/* Starts a document and returns its root, an empty object. */
cJSON *oo_json_open(oo_json *json, oo_ctx *ctx);
/* NULL, with nothing to close, unless the text is one JSON value and white space. */
const cJSON *oo_json_parse(oo_json *json, oo_ctx *ctx, const char *text, size_t size);
void oo_json_close(oo_json *json);
/* Without a final newline. */
const char *oo_json_text(oo_arena *arena, const oo_json *json, bool indented);

/* These append to an object, or with `key` NULL to an array, and copy their strings. */
cJSON *oo_json_add_object(oo_json *json, cJSON *parent, const char *key);
cJSON *oo_json_add_array(oo_json *json, cJSON *parent, const char *key);
/* NULL gives null. */
void oo_json_add_string(oo_json *json, cJSON *parent, const char *key, const char *value);
void oo_json_add_int(oo_json *json, cJSON *parent, const char *key, int64_t value);
/* Infinities and NaN give null. */
void oo_json_add_number(oo_json *json, cJSON *parent, const char *key, double value);
void oo_json_add_bool(oo_json *json, cJSON *parent, const char *key, bool value);

/* A member of an object; NULL or false if `object` is none, or the member is of another type. */
const cJSON *oo_json_get(const cJSON *object, const char *key);
const char *oo_json_get_string(const cJSON *object, const char *key);
/* A whole number small enough to have been read exactly. Accepts NULL. */
bool oo_json_is_int(const cJSON *item, int64_t *value);

/* A name as documents hold it: JSON is UTF-8, so each byte that is not becomes the text \xNN. */
const char *oo_json_spelling(oo_arena *arena, const char *name);
