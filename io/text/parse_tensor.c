/* Parsing the contents of tensors. */
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/strings.h"
#include "io/text/parse.h"
#include "io/text/syntax.h"

static const char *label(oo_parser *p, const char *name)
{
    return name ? oo_format(p->scratch, "tensor %s", oo_quoted(p->scratch, name)) : "this tensor";
}

static oo_tensor *tensor_header(oo_parser *p, const oo_type *type, const char *name, oo_token start)
{
    if (!type || type->kind != OO_TYPE_TENSOR || type->rank == OO_UNRANKED)
        oo_lexer_fail(&p->lexer, start, "%s needs a type with a shape, such as float[2,3] or int64",
                      label(p, name));
    int64_t *dims = OO_NEW_ARRAY(p->scratch, int64_t, (size_t)type->rank);
    for (int i = 0; i < type->rank; i++)
        if (!oo_dim_is_constant(type->dims[i], &dims[i]) || dims[i] < 0)
            oo_lexer_fail(&p->lexer, start, "each dimension of %s must be a number, zero or more",
                          label(p, name));
    return oo_tensor_header(p->ctx->arena, type->dtype, (oo_ints){dims, type->rank});
}

/* Any value of `bits` bits, with or without a sign. */
static uint64_t take_integer(oo_parser *p, int bits, bool is_signed, oo_dtype dtype)
{
    if (p->lexer.token.kind != OO_TOKEN_INTEGER)
        oo_lexer_expected(&p->lexer, "an integer");
    oo_token token = oo_lexer_take(&p->lexer);
    const char *text = oo_spelling(p, token);
    bool negative = is_signed && *text == '-';
    uint64_t largest = (UINT64_MAX >> (64 - bits + is_signed)) + negative;
    uint64_t size;
    if (!oo_parse_uint64(text + negative, NULL, &size) || size > largest)
        oo_lexer_fail(&p->lexer, token, "%.40s is out of range for %s", text,
                      oo_dtype_name(dtype) ? oo_dtype_name(dtype) : "a byte");
    return negative ? 0 - size : size;
}

/* The standard spelling is the bit pattern, but people write 0.5. */
static uint64_t take_small_float(oo_parser *p, oo_dtype dtype)
{
    oo_token token = p->lexer.token;
    uint64_t wide = oo_take_real(p, OO_DOUBLE);
    double value;
    memcpy(&value, &wide, sizeof value);
    uint64_t bits = oo_float_encode(dtype, value, false);
    bool is_clamped =
        oo_dtype_bits(dtype) < 8 &&
        !(fabs(value) <= oo_float_decode(dtype, oo_float_encode(dtype, INFINITY, true)));
    if (is_clamped || (isfinite(value) && !isfinite(oo_float_decode(dtype, bits))))
        oo_lexer_fail(&p->lexer, token, "this number is out of range for %s", oo_dtype_name(dtype));
    return bits;
}

static uint64_t take_item(oo_parser *p, oo_dtype dtype, oo_dtype item)
{
    if (item == OO_FLOAT || item == OO_DOUBLE)
        return oo_take_real(p, item);
    if (oo_dtype_is_float(dtype) && oo_dtype_bits(dtype) == oo_dtype_bits(item) && oo_at_real(p))
        return take_small_float(p, dtype);
    if (item == OO_BOOL) /* a file may hold any byte there */
        return take_integer(p, p->lexer.token.annotated ? 8 : 1, false, dtype);
    /* A byte of packed signed elements is spelled with or without a sign. */
    bool negative = p->lexer.token.size && *p->lexer.token.text == '-';
    bool is_signed = oo_dtype_is_signed(item) || (oo_dtype_is_signed(dtype) && negative);
    return take_integer(p, oo_dtype_bits(item), is_signed, dtype);
}

static _Noreturn void fail_count(oo_parser *p, const oo_tensor *tensor, const char *name,
                                 oo_token start, size_t expected, size_t found)
{
    int bits = oo_dtype_bits(tensor->dtype);
    const char *hint = NULL;
    if (bits < oo_dtype_bits(oo_text_item_type(tensor->dtype)))
        hint = oo_format(p->scratch, "each number is a byte of %d elements, lowest bits first",
                         8 / bits);
    oo_raise(p->ctx, (oo_diagnostic){.status = OO_ERROR_MODEL,
                                     .line = start.line,
                                     .column = start.column,
                                     .message = oo_format(p->scratch,
                                                          "the shape of %s needs %zu value%s, but "
                                                          "it has %zu",
                                                          label(p, name), expected,
                                                          expected == 1 ? "" : "s", found),
                                     .why = hint});
}

/* We leave the braces empty and say so at the end of the line; onnx.printer writes dots. */
static void refuse_abbreviation(oo_parser *p, const char *name, oo_token start, bool has_elements)
{
    oo_token token = p->lexer.token;
    if (has_elements && oo_token_is(token, "}")) {
        size_t left = (size_t)(p->lexer.end - token.text);
        if (!memmem(token.text, left, OO_TEXT_ABBREVIATED, strlen(OO_TEXT_ABBREVIATED)))
            return;
    } else if (!oo_token_is(token, ".") || p->lexer.end - token.text < 3 || token.text[1] != '.') {
        return;
    }
    oo_raise(p->ctx,
             (oo_diagnostic){.status = OO_ERROR_MODEL,
                             .line = start.line,
                             .column = start.column,
                             .message = oo_format(p->scratch,
                                                  "%s is abbreviated, so this text cannot be read",
                                                  label(p, name)),
                             .hint = "write complete text with -o FILE.onnxtxt"});
}

/* A type that we do not know has as many bytes as the text gives. */
static void take_unknown_bytes(oo_parser *p, oo_tensor *tensor)
{
    oo_buffer bytes = {.arena = p->ctx->arena};
    while (oo_lexer_more(&p->lexer, (int64_t)bytes.size, '}')) {
        uint8_t byte = (uint8_t)take_integer(p, 8, false, tensor->dtype);
        oo_append(&bytes, &byte, 1);
    }
    tensor->data = oo_buffer_text(&bytes);
    tensor->size = bytes.size;
}

static void take_items(oo_parser *p, oo_tensor *tensor, const char *name, oo_token start)
{
    oo_dtype item = oo_text_item_type(tensor->dtype);
    size_t expected = (size_t)oo_text_item_count(tensor);
    /* A shape alone must not make us allocate more than the text could fill. */
    size_t room = expected <= (size_t)(p->lexer.end - p->lexer.token.text) ? expected : 0;
    void *payload = oo_alloc_array(p->ctx->arena, oo_payload_size(item, (int64_t)room), 1);
    size_t found = 0;
    for (; oo_lexer_more(&p->lexer, (int64_t)found, '}'); found++) {
        if (item == OO_STRING) {
            oo_bytes text = oo_take_bytes(p);
            if (found < room)
                ((oo_bytes *)payload)[found] = text;
            continue;
        }
        uint64_t bits = take_item(p, tensor->dtype, item);
        if (found < room)
            oo_store_bits(item == OO_BOOL ? OO_UINT8 : item, payload, (int64_t)found, bits);
    }
    if (found != expected)
        fail_count(p, tensor, name, start, expected, found);
    tensor->data = payload;
    tensor->storage = item == OO_STRING ? OO_STORED_TYPED : OO_STORED_RAW;
}

oo_tensor *oo_take_elements(oo_parser *p, const oo_type *type, const char *name, oo_token start)
{
    oo_tensor *tensor = tensor_header(p, type, name, start);
    if (oo_lexer_accept(&p->lexer, '[')) {
        oo_properties entries = {0};
        oo_take_properties(p, &entries, ']');
        oo_make_external(p->folder, tensor, name ? name : "", entries.items, entries.count);
        return tensor;
    }
    refuse_abbreviation(p, name, start, false);
    oo_lexer_expect(&p->lexer, '{');
    refuse_abbreviation(p, name, start, tensor->count > 0);
    if (tensor->dtype != OO_STRING && oo_dtype_bits(tensor->dtype) == 0)
        take_unknown_bytes(p, tensor);
    else
        take_items(p, tensor, name, start);
    return tensor;
}

void oo_take_tensor_notes(oo_parser *p, oo_tensor *tensor)
{
    if (!oo_lexer_accept_note(&p->lexer, "tensor"))
        return;
    if (p->lexer.token.kind == OO_TOKEN_STRING)
        tensor->name = oo_take_string(p);
    tensor->notes = oo_take_notes(p);
    oo_lexer_expect(&p->lexer, ')');
}

bool oo_at_tensor(const oo_parser *p)
{
    oo_token token = p->lexer.token;
    if (token.kind == OO_TOKEN_WORD)
        return !oo_token_is(oo_lexer_peek(&p->lexer), "(");
    return token.kind == OO_TOKEN_STRING || oo_token_is(token, "{") || oo_token_is(token, "=") ||
           oo_token_is(token, ".");
}

const oo_tensor *oo_take_tensor(oo_parser *p, const oo_type *type, oo_token start)
{
    const char *name = NULL;
    if (p->lexer.token.kind == OO_TOKEN_WORD || p->lexer.token.kind == OO_TOKEN_STRING)
        name = oo_take_name(p, p->ctx->arena, "a name");
    oo_lexer_accept(&p->lexer, '=');
    oo_tensor *tensor = oo_take_elements(p, type, name, start);
    tensor->name = name;
    oo_take_tensor_notes(p, tensor);
    return tensor;
}

static const oo_tensor *take_sparse_part(oo_parser *p)
{
    oo_lexer_expect(&p->lexer, ',');
    oo_token start = p->lexer.token;
    const oo_type *type = oo_take_type(p);
    return type ? oo_take_tensor(p, type, start) : NULL;
}

const oo_sparse *oo_take_sparse(oo_parser *p)
{
    OO_VEC(int64_t) dims = {0};
    oo_lexer_expect(&p->lexer, '[');
    while (oo_lexer_more(&p->lexer, dims.count, ']'))
        OO_PUSH(p->ctx->arena, &dims, oo_take_int(p));
    oo_sparse *sparse = OO_NEW(p->ctx->arena, oo_sparse);
    sparse->dims = (oo_ints){dims.items, dims.count};
    oo_token start = p->lexer.token;
    sparse->values = take_sparse_part(p);
    if (!sparse->values)
        oo_lexer_fail(&p->lexer, start, "a sparse tensor needs values");
    sparse->indices = take_sparse_part(p);
    sparse->notes = oo_take_notes(p);
    oo_lexer_expect(&p->lexer, ')');
    return sparse;
}
