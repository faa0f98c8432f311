#include "base/json.h"

#include "base/buffer.h"
#include "base/map.h"
#include "base/strings.h"

#include <errno.h>
#include <float.h>
#include <json-c/json.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Freeing a tree recurses along its nesting, which must fit a small thread's stack. */
    DEEPEST = 64
};

static void delete_tree(void *root)
{
    json_object_put(root);
}

static oo_json_value *adopt(oo_json *json, oo_ctx *ctx, oo_json_value *root)
{
    *json = (oo_json){.ctx = ctx, .root = root};
    oo_defer(ctx, &json->cleanup, delete_tree, root);
    return root;
}

oo_json_value *oo_json_open(oo_json *json, oo_ctx *ctx)
{
    return adopt(json, ctx, oo_require_memory(ctx, json_object_new_object()));
}

void oo_json_close(oo_json *json)
{
    oo_cleanup_run(json->ctx, &json->cleanup);
    json->root = NULL;
}

/* Parsing. */

/* Just past the string that opens at `at`, or `end` if it never closes. */
static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at < end ? at + 1 : end;
}

/* Just past the next string or closing brace. NULL at a single quote, which json-c would accept
 * around a name. */
static const char *piece_end(const char *at, const char *end)
{
    for (; at < end; at++) {
        if (*at == '"')
            return skip_string(at, end);
        if (*at == '}')
            return at + 1;
        if (*at == '\'')
            return NULL;
    }
    return end;
}

/* json-c 0.16 carries on after a failed allocation, with a string cut short or a member missing.
 * The only sign is errno, which the next number clears, so the text goes in piece by piece.
 * Returns where the value ends, or NULL. */
static const char *parse_value(json_tokener *parser, const char *at, const char *end,
                               oo_json_value **root)
{
    for (const char *stop; (stop = piece_end(at, end)); at = stop) {
        /* A NUL tells it that the text has ended. */
        *root = at < end ? json_tokener_parse_ex(parser, at, (int)(stop - at))
                         : json_tokener_parse_ex(parser, "", 1);
        if (*root)
            return at < end ? at + json_tokener_get_parse_end(parser) : end;
        if (at == end || errno == ENOMEM || json_tokener_get_error(parser) != json_tokener_continue)
            break;
    }
    return NULL;
}

const oo_json_value *oo_json_parse(oo_json *json, oo_ctx *ctx, const char *text, size_t size)
{
    if (size > INT_MAX)
        return NULL;
    json_tokener *parser = oo_require_memory(ctx, json_tokener_new_ex(DEEPEST + 1));
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    oo_json_value *root = NULL;
    errno = 0;
    size_t mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; /* of UTF-8 */
    const char *rest = parse_value(parser, text + mark, text + size, &root);
    bool out_of_memory = errno == ENOMEM;
    json_tokener_free(parser);
    adopt(json, ctx, root);
    if (out_of_memory)
        oo_fail_memory(ctx);
    while (rest && rest < text + size && *rest && strchr(" \t\r\n", *rest))
        rest++;
    if (rest != text + size)
        oo_json_close(json);
    return json->root;
}

static const char *read_name(oo_arena *arena, const char *quoted, const char *end)
{
    size_t size = (size_t)(skip_string(quoted, end) - quoted);
    if (!memchr(quoted, '\\', size))
        return oo_memdup(arena, quoted + 1, size - 2);
    oo_json json;
    const oo_json_value *string = oo_json_parse(&json, oo_arena_ctx(arena), quoted, size);
    if (!string)
        return "";
    const char *name = oo_strdup(arena, oo_json_string(string));
    oo_json_close(&json);
    return name;
}

/* json-c's tree keeps no trace of a repeated name. */
const char *oo_json_repeated_name(oo_arena *arena, const char *text, size_t size, int depth)
{
    oo_map seen = {.arena = arena};
    const char *last_string = text, *end = text + size;
    int level = 0;
    for (const char *at = text; at < end; at = *at == '"' ? skip_string(at, end) : at + 1) {
        level += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        if (*at == '"') {
            last_string = at;
        } else if (*at == '{' && level == depth) {
            seen = (oo_map){.arena = arena};
        } else if (*at == ':' && level == depth) {
            const char *name = read_name(arena, last_string, end);
            void **slot = oo_map_name_slot(&seen, name);
            if (*slot)
                return name;
            *slot = &seen;
        }
    }
    return NULL;
}

/* Writing. */

const char *oo_json_text(oo_arena *arena, const oo_json *json, bool indented)
{
    int style = JSON_C_TO_STRING_NOSLASHESCAPE | (indented ? JSON_C_TO_STRING_PRETTY : 0);
    errno = 0; /* the only sign that a piece was left out for want of memory */
    const char *text = json_object_to_json_string_ext(json->root, style);
    if (!text || errno == ENOMEM)
        oo_fail_memory(json->ctx);
    return oo_strdup(arena, text);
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

static oo_json_value *attach(oo_json *json, oo_json_value *parent, const char *key,
                             oo_json_value *item)
{
    oo_cleanup cleanup;
    oo_defer(json->ctx, &cleanup, delete_tree, item);
    /* Two names can have one spelling, and neither may replace the other. */
    int failed = key ? json_object_object_add_ex(parent, oo_json_spelling(json->ctx->arena, key),
                                                 item, JSON_C_OBJECT_ADD_KEY_IS_NEW)
                     : json_object_array_add(parent, item);
    if (failed)
        oo_fail_memory(json->ctx);
    oo_cleanup_cancel(json->ctx, &cleanup);
    return item;
}

static oo_json_value *attach_new(oo_json *json, oo_json_value *parent, const char *key,
                                 oo_json_value *item)
{
    return attach(json, parent, key, oo_require_memory(json->ctx, item));
}

oo_json_value *oo_json_add_object(oo_json *json, oo_json_value *parent, const char *key)
{
    return attach_new(json, parent, key, json_object_new_object());
}

oo_json_value *oo_json_add_array(oo_json *json, oo_json_value *parent, const char *key)
{
    return attach_new(json, parent, key, json_object_new_array());
}

void oo_json_add_string(oo_json *json, oo_json_value *parent, const char *key, const char *value)
{
    if (value)
        attach_new(json, parent, key,
                   json_object_new_string(oo_json_spelling(json->ctx->arena, value)));
    else
        attach(json, parent, key, NULL);
}

void oo_json_add_int(oo_json *json, oo_json_value *parent, const char *key, int64_t value)
{
    attach_new(json, parent, key, json_object_new_int64(value));
}

/* json-c would write 0.1 with 17 digits, and a count of bytes as 8.0. */
static oo_json_value *new_number(double value)
{
    char text[48];
    (void)snprintf(text, sizeof text, "%.15g", value);
    if (!(fabs(strtod(text, NULL) - value) <= fabs(value) * DBL_EPSILON))
        (void)snprintf(text, sizeof text, "%.17g", value);
    char *point = text + strspn(text, "-0123456789"); /* the locale's, of any length */
    const char *fraction = point + strcspn(point, "e0123456789");
    if (fraction > point) {
        *point = '.';
        memmove(point + 1, fraction, strlen(fraction) + 1);
    }
    return json_object_new_double_s(value, text);
}

void oo_json_add_number(oo_json *json, oo_json_value *parent, const char *key, double value)
{
    if (isfinite(value))
        attach_new(json, parent, key, new_number(value));
    else
        attach(json, parent, key, NULL);
}

void oo_json_add_bool(oo_json *json, oo_json_value *parent, const char *key, bool value)
{
    attach_new(json, parent, key, json_object_new_boolean(value));
}

/* Reading a tree. */

bool oo_json_is_object(const oo_json_value *item)
{
    return json_object_is_type(item, json_type_object);
}

bool oo_json_is_array(const oo_json_value *item)
{
    return json_object_is_type(item, json_type_array);
}

bool oo_json_is_int(const oo_json_value *item, int64_t *value)
{
    if (!json_object_is_type(item, json_type_int) && !json_object_is_type(item, json_type_double))
        return false;
    double number = json_object_get_double(item);
    if (!(fabs(number) < 0x1p53) || number != floor(number))
        return false;
    *value = (int64_t)number;
    return true;
}

const char *oo_json_string(const oo_json_value *item)
{
    /* json-c changes only values of other types, which it would print. */
    return json_object_is_type(item, json_type_string)
               ? json_object_get_string((oo_json_value *)item)
               : NULL;
}

int oo_json_count(const oo_json_value *array)
{
    return oo_json_is_array(array) ? (int)json_object_array_length(array) : 0;
}

const oo_json_value *oo_json_item(const oo_json_value *array, int index)
{
    return oo_json_is_array(array) ? json_object_array_get_idx(array, (size_t)index) : NULL;
}

const oo_json_value *oo_json_get(const oo_json_value *object, const char *key)
{
    return json_object_object_get(object, key);
}

const char *oo_json_get_string(const oo_json_value *object, const char *key)
{
    return oo_json_string(oo_json_get(object, key));
}

oo_json_members oo_json_members_of(oo_arena *arena, const oo_json_value *object)
{
    oo_json_members members = {0};
    if (!oo_json_is_object(object))
        return members;
    json_object_iter member;
    json_object_object_foreachC(object, member)
    {
        OO_PUSH(arena, &members, (oo_json_member){member.key, member.val});
    }
    return members;
}
