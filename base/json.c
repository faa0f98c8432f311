#include "base/json.h"

#include "base/buffer.h"
#include "base/strings.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void delete_tree(void *root)
{
    cJSON_Delete(root);
}

static cJSON *adopt(oo_json *json, oo_ctx *ctx, cJSON *root)
{
    if (!root)
        oo_fail_memory(ctx);
    *json = (oo_json){.ctx = ctx, .root = root};
    oo_defer(ctx, &json->cleanup, delete_tree, root);
    return root;
}

cJSON *oo_json_open(oo_json *json, oo_ctx *ctx)
{
    return adopt(json, ctx, cJSON_CreateObject());
}

const cJSON *oo_json_parse(oo_json *json, oo_ctx *ctx, const char *text, size_t size)
{
    /* cJSON notes each parse's error position in a global, which threads must not write at once. */
    static pthread_mutex_t parsing = PTHREAD_MUTEX_INITIALIZER;
    const char *end = NULL;
    pthread_mutex_lock(&parsing);
    errno = 0; /* the only sign that tells a failed allocation from bad syntax */
    cJSON *root = cJSON_ParseWithLengthOpts(text, size, &end, false);
    bool out_of_memory = errno == ENOMEM;
    pthread_mutex_unlock(&parsing);
    if (!root && !out_of_memory)
        return NULL;
    adopt(json, ctx, root);
    for (; end < text + size; end++) {
        if (*end != ' ' && *end != '\t' && *end != '\r' && *end != '\n') {
            oo_json_close(json);
            return NULL;
        }
    }
    return root;
}

void oo_json_close(oo_json *json)
{
    oo_cleanup_run(json->ctx, &json->cleanup);
    json->root = NULL;
}

const char *oo_json_text(oo_arena *arena, const oo_json *json, bool indented)
{
    char *printed = indented ? cJSON_Print(json->root) : cJSON_PrintUnformatted(json->root);
    if (!printed)
        oo_fail_memory(json->ctx);
    oo_cleanup cleanup;
    oo_defer(json->ctx, &cleanup, cJSON_free, printed);
    const char *text = oo_strdup(arena, printed);
    oo_cleanup_run(json->ctx, &cleanup);
    return text;
}

const char *oo_json_spelling(oo_arena *arena, const char *name)
{
    oo_buffer spelled = {.arena = arena};
    const char *pending = name;
    for (const char *at = name; *at;) {
        uint32_t code = 0;
        int length = oo_utf8_size(at, SIZE_MAX, &code);
        if (length) {
            at += length;
            continue;
        }
        oo_append(&spelled, pending, (size_t)(at - pending));
        oo_appendf(&spelled, "\\x%02x", (unsigned char)*at);
        pending = ++at;
    }
    if (pending == name)
        return name;
    oo_append_text(&spelled, pending);
    return oo_buffer_text(&spelled);
}

static cJSON *attach(oo_json *json, cJSON *parent, const char *key, cJSON *item)
{
    oo_cleanup cleanup;
    oo_defer(json->ctx, &cleanup, delete_tree, item);
    bool added = key ? cJSON_AddItemToObject(parent, oo_json_spelling(json->ctx->arena, key), item)
                     : cJSON_AddItemToArray(parent, item);
    if (!added)
        oo_fail_memory(json->ctx);
    oo_cleanup_cancel(json->ctx, &cleanup);
    return item;
}

cJSON *oo_json_add_object(oo_json *json, cJSON *parent, const char *key)
{
    return attach(json, parent, key, cJSON_CreateObject());
}

cJSON *oo_json_add_array(oo_json *json, cJSON *parent, const char *key)
{
    return attach(json, parent, key, cJSON_CreateArray());
}

void oo_json_add_string(oo_json *json, cJSON *parent, const char *key, const char *value)
{
    attach(json, parent, key,
           value ? cJSON_CreateString(oo_json_spelling(json->ctx->arena, value))
                 : cJSON_CreateNull());
}

void oo_json_add_int(oo_json *json, cJSON *parent, const char *key, int64_t value)
{
    /* cJSON's numbers are doubles, which would round large ones or give them an exponent. */
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRId64, value);
    attach(json, parent, key, cJSON_CreateRaw(digits));
}

void oo_json_add_number(oo_json *json, cJSON *parent, const char *key, double value)
{
    attach(json, parent, key, isfinite(value) ? cJSON_CreateNumber(value) : cJSON_CreateNull());
}

void oo_json_add_bool(oo_json *json, cJSON *parent, const char *key, bool value)
{
    attach(json, parent, key, cJSON_CreateBool(value));
}

const cJSON *oo_json_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *oo_json_get_string(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(oo_json_get(object, key));
}

bool oo_json_is_int(const cJSON *item, int64_t *value)
{
    if (!cJSON_IsNumber(item))
        return false;
    double number = item->valuedouble;
    if (!(fabs(number) < 0x1p53) || number != floor(number))
        return false;
    *value = (int64_t)number;
    return true;
}
