#include "base/json.h"

#include "base/buffer.h"
#include "base/number.h"
#include "base/strings.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>

enum {
    /* Writing a tree recurses along its nesting, which must fit a small thread's stack. */
    DEEPEST = 64
};

typedef enum {
    LITERAL, /* a number, true, false or null, as it is written */
    STRING,
    ARRAY,
    OBJECT
} value_kind;

struct oo_json_value {
    value_kind kind;
    const char *text;
    oo_json_members members; /* those of an array have no names */
};

static oo_json_value *append(oo_json *json, oo_json_value *parent, const char *name,
                             oo_json_value given)
{
    oo_json_value *value = OO_NEW(json->arena, oo_json_value);
    *value = given;
    if (parent)
        OO_PUSH(json->arena, &parent->members, (oo_json_member){name, value});
    else
        json->root = value;
    return value;
}

oo_json_value *oo_json_open(oo_json *json, oo_ctx *ctx)
{
    *json = (oo_json){.ctx = ctx, .arena = oo_arena_open(ctx)};
    return append(json, NULL, NULL, (oo_json_value){.kind = OBJECT});
}

void oo_json_close(oo_json *json)
{
    oo_arena_close(json->arena);
    json->root = NULL;
}

/* Memory. yajl does not check its allocations. Those from an arena need no check: a failure unwinds
 * through yajl, which holds nothing else. */

/* Each block follows its size. */
static void *reallocate(void *arena, void *old, size_t size)
{
    size_t *block = OO_NEW_ARRAY(arena, size_t, size / sizeof size + 2);
    size_t old_size = old ? ((size_t *)old)[-1] : 0;
    if (old)
        memcpy(block + 1, old, old_size < size ? old_size : size);
    *block = size;
    return block + 1;
}

static void *allocate(void *arena, size_t size)
{
    return reallocate(arena, NULL, size);
}

static void leave_to_arena(void *arena, void *block)
{
    (void)arena;
    (void)block;
}

/* Parsing. A callback that returns false stops it. */

typedef struct {
    oo_json *json;
    const char *name;                 /* of the next member */
    oo_json_value *open[DEEPEST + 1]; /* by depth; nothing is open at 0 */
    int depth;
} parser;

static int on_name(void *user, const unsigned char *text, size_t size)
{
    parser *p = user;
    p->name = oo_memdup(p->json->arena, text, size);
    return true;
}

static oo_json_value *take(parser *p, value_kind kind, const char *text)
{
    const char *name = p->name;
    p->name = NULL;
    return append(p->json, p->open[p->depth], name, (oo_json_value){.kind = kind, .text = text});
}

static int on_null(void *user)
{
    return take(user, LITERAL, "null") != NULL;
}

static int on_bool(void *user, int value)
{
    return take(user, LITERAL, value ? "true" : "false") != NULL;
}

static int on_number(void *user, const char *text, size_t size)
{
    parser *p = user;
    return take(p, LITERAL, oo_memdup(p->json->arena, text, size)) != NULL;
}

static int on_string(void *user, const unsigned char *text, size_t size)
{
    parser *p = user;
    return take(p, STRING, oo_memdup(p->json->arena, text, size)) != NULL;
}

static bool descend(parser *p, value_kind kind)
{
    if (p->depth == DEEPEST)
        return false;
    oo_json_value *value = take(p, kind, NULL);
    p->open[++p->depth] = value;
    return true;
}

static int on_object(void *user)
{
    return descend(user, OBJECT);
}

static int on_array(void *user)
{
    return descend(user, ARRAY);
}

static int on_end(void *user)
{
    ((parser *)user)->depth--;
    return true;
}

/* The X of \uDXxx, in lower case: 8 to b for the first half of a pair, c to f for the second. */
static int surrogate_digit(const char *at)
{
    return at[0] == '\\' && at[1] == 'u' && (at[2] | 0x20) == 'd' ? at[3] | 0x20 : 0;
}

/* In a text that yajl has accepted. It turns half a pair into some other character. */
static bool has_half_a_pair(const char *at, const char *end)
{
    for (; (at = memchr(at, '\\', (size_t)(end - at))); at += 2) {
        int digit = surrogate_digit(at);
        if (digit < '8')
            continue;
        at += 6;
        if (digit >= 'c' || surrogate_digit(at) < 'c')
            return true;
    }
    return false;
}

const oo_json_value *oo_json_parse(oo_json *json, oo_ctx *ctx, const char *text, size_t size)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_bool,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_name,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    *json = (oo_json){.ctx = ctx, .arena = oo_arena_open(ctx)};
    parser p = {.json = json};
    yajl_alloc_funcs memory = {allocate, reallocate, leave_to_arena, json->arena};
    yajl_handle handle = yajl_alloc(&callbacks, &memory, &p);
    yajl_config(handle, yajl_dont_validate_strings, 1); /* a name need not be UTF-8 */
    size_t mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    /* Without the newline, yajl would overlook an unclosed string after the value. */
    if (yajl_parse(handle, (const unsigned char *)text + mark, size - mark) != yajl_status_ok ||
        yajl_parse(handle, (const unsigned char *)"\n", 1) != yajl_status_ok ||
        yajl_complete_parse(handle) != yajl_status_ok || has_half_a_pair(text, text + size))
        oo_json_close(json);
    return json->root;
}

/* Writing. */

static void print(void *user, const char *piece, size_t size)
{
    oo_buffer *text = user;
    oo_append(text, piece, size);
    /* Stored files spell \u001b in lower case. yajl gives each escape as a piece of its own. */
    if (size == 6 && piece[0] == '\\')
        text->data[text->size - 1] |= 0x20;
}

/* yajl refuses only what no tree can hold, and nesting past YAJL_MAX_DEPTH. */
_Static_assert(DEEPEST < YAJL_MAX_DEPTH, "whatever parses can be written");

static void generate(yajl_gen generator, const char *name, const oo_json_value *value)
{
    if (name)
        yajl_gen_string(generator, (const unsigned char *)name, strlen(name));
    if (value->kind == LITERAL) {
        yajl_gen_number(generator, value->text, strlen(value->text));
    } else if (value->kind == STRING) {
        yajl_gen_string(generator, (const unsigned char *)value->text, strlen(value->text));
    } else {
        (value->kind == OBJECT ? yajl_gen_map_open : yajl_gen_array_open)(generator);
        for (int i = 0; i < value->members.count; i++)
            generate(generator, value->members.items[i].name, value->members.items[i].value);
        (value->kind == OBJECT ? yajl_gen_map_close : yajl_gen_array_close)(generator);
    }
}

const char *oo_json_text(oo_arena *arena, const oo_json_value *value)
{
    oo_buffer text = {.arena = oo_arena_open(oo_arena_ctx(arena))};
    yajl_alloc_funcs memory = {allocate, reallocate, leave_to_arena, text.arena};
    yajl_gen generator = yajl_gen_alloc(&memory);
    yajl_gen_config(generator, yajl_gen_print_callback, print, &text);
    generate(generator, NULL, value);
    const char *result = oo_memdup(arena, text.data, text.size);
    oo_arena_close(text.arena);
    return result;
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

/* Building a tree. */

static const char *spelled_copy(oo_json *json, const char *text)
{
    return text ? oo_strdup(json->arena, oo_json_spelling(json->arena, text)) : NULL;
}

static oo_json_value *add(oo_json *json, oo_json_value *parent, const char *key, value_kind kind,
                          const char *text)
{
    return append(json, parent, spelled_copy(json, key),
                  (oo_json_value){.kind = kind, .text = text});
}

oo_json_value *oo_json_add_object(oo_json *json, oo_json_value *parent, const char *key)
{
    return add(json, parent, key, OBJECT, NULL);
}

oo_json_value *oo_json_add_array(oo_json *json, oo_json_value *parent, const char *key)
{
    return add(json, parent, key, ARRAY, NULL);
}

void oo_json_add_string(oo_json *json, oo_json_value *parent, const char *key, const char *value)
{
    add(json, parent, key, value ? STRING : LITERAL, value ? spelled_copy(json, value) : "null");
}

void oo_json_add_int(oo_json *json, oo_json_value *parent, const char *key, int64_t value)
{
    add(json, parent, key, LITERAL, oo_format(json->arena, "%" PRId64, value));
}

/* yajl would write 0.1 with 20 digits and the locale's point, and a count of bytes as 8.0. */
static const char *number_text(oo_arena *arena, double value)
{
    char *text = oo_format(arena, "%.15g", value);
    if (!(fabs(strtod(text, NULL) - value) <= fabs(value) * DBL_EPSILON))
        text = oo_format(arena, "%.17g", value);
    char *point = text + strspn(text, "-0123456789"); /* the locale's, of any length */
    const char *fraction = point + strcspn(point, "e0123456789");
    if (fraction > point) {
        *point = '.';
        memmove(point + 1, fraction, strlen(fraction) + 1);
    }
    return text;
}

void oo_json_add_number(oo_json *json, oo_json_value *parent, const char *key, double value)
{
    add(json, parent, key, LITERAL, isfinite(value) ? number_text(json->arena, value) : "null");
}

void oo_json_add_bool(oo_json *json, oo_json_value *parent, const char *key, bool value)
{
    add(json, parent, key, LITERAL, value ? "true" : "false");
}

/* Reading a tree. */

bool oo_json_is_object(const oo_json_value *item)
{
    return item && item->kind == OBJECT;
}

bool oo_json_is_array(const oo_json_value *item)
{
    return item && item->kind == ARRAY;
}

bool oo_json_is_number(const oo_json_value *item, double *value)
{
    return item && item->kind == LITERAL && oo_parse_double(item->text, NULL, value);
}

bool oo_json_is_int(const oo_json_value *item, int64_t *value)
{
    double number = 0;
    if (!oo_json_is_number(item, &number) || !(fabs(number) < 0x1p53) || number != floor(number))
        return false;
    *value = (int64_t)number;
    return true;
}

bool oo_json_is_set(const oo_json_value *item)
{
    if (item && item->kind == LITERAL)
        return strcmp(item->text, "null") != 0 && strcmp(item->text, "false") != 0;
    return item && (item->kind == STRING ? *item->text != 0 : item->members.count > 0);
}

const char *oo_json_string(const oo_json_value *item)
{
    return item && item->kind == STRING ? item->text : NULL;
}

int oo_json_count(const oo_json_value *array)
{
    return oo_json_is_array(array) ? array->members.count : 0;
}

const oo_json_value *oo_json_item(const oo_json_value *array, int index)
{
    return index >= 0 && index < oo_json_count(array) ? array->members.items[index].value : NULL;
}

oo_json_members oo_json_members_of(const oo_json_value *object)
{
    return oo_json_is_object(object) ? object->members : (oo_json_members){0};
}

const oo_json_value *oo_json_get(const oo_json_value *object, const char *key)
{
    oo_json_members members = oo_json_members_of(object);
    for (int i = 0; i < members.count; i++)
        if (strcmp(members.items[i].name, key) == 0)
            return members.items[i].value;
    return NULL;
}

const char *oo_json_get_string(const oo_json_value *object, const char *key)
{
    return oo_json_string(oo_json_get(object, key));
}
