/* JSON documents: trees in an arena, which yajl reads and writes. */
#pragma once

#include "base/arena.h"

typedef struct oo_json_value oo_json_value;

/* A failure closes it; otherwise the caller does. */
typedef struct {
    oo_ctx *ctx;
    oo_arena *arena;
    oo_json_value *root;
} oo_json;

/* Starts a document and returns its root, an empty object. */
oo_json_value *oo_json_open(oo_json *json, oo_ctx *ctx);
/* NULL, with nothing to close, unless the text is white space and one JSON value, which nests at
 * most 64 deep. Members with one name are all kept, and oo_json_get finds the first. */
const oo_json_value *oo_json_parse(oo_json *json, oo_ctx *ctx, const char *text, size_t size);
void oo_json_close(oo_json *json);
/* Without a final newline. */
const char *oo_json_text(oo_arena *arena, const oo_json_value *value);

/* These append to an object, or with `key` NULL to an array, and copy their strings. */
oo_json_value *oo_json_add_object(oo_json *json, oo_json_value *parent, const char *key);
oo_json_value *oo_json_add_array(oo_json *json, oo_json_value *parent, const char *key);
/* NULL gives null. */
void oo_json_add_string(oo_json *json, oo_json_value *parent, const char *key, const char *value);
void oo_json_add_int(oo_json *json, oo_json_value *parent, const char *key, int64_t value);
/* Infinities and NaN give null. */
void oo_json_add_number(oo_json *json, oo_json_value *parent, const char *key, double value);
void oo_json_add_bool(oo_json *json, oo_json_value *parent, const char *key, bool value);

/* These accept NULL, and find nothing in a value of another type. */
bool oo_json_is_object(const oo_json_value *item);
bool oo_json_is_array(const oo_json_value *item);
/* A whole number below 2^53 in size, which every reader of JSON holds exactly. */
bool oo_json_is_int(const oo_json_value *item, int64_t *value);
bool oo_json_is_number(const oo_json_value *item, double *value);
/* It is there, and is neither null, false nor empty. */
bool oo_json_is_set(const oo_json_value *item);
const char *oo_json_string(const oo_json_value *item);
int oo_json_count(const oo_json_value *array);
const oo_json_value *oo_json_item(const oo_json_value *array, int index);
const oo_json_value *oo_json_get(const oo_json_value *object, const char *key);
const char *oo_json_get_string(const oo_json_value *object, const char *key);

typedef struct {
    const char *name;
    const oo_json_value *value;
} oo_json_member;
typedef OO_VEC(oo_json_member) oo_json_members;
/* In the document's order. */
oo_json_members oo_json_members_of(const oo_json_value *object);

/* A name as documents hold it: JSON is UTF-8, so each byte that is not becomes the text \xNN. */
const char *oo_json_spelling(oo_arena *arena, const char *name);
