/* Printing notes, types and tensors. */
#include <string.h>

#include "io/text/print.h"
#include "io/text/syntax.h"

enum {
    MAX_SHOWN_ELEMENTS = 64,
    SHORT_NOTES = 120,
    CHUNK_SIZE = 1 << 16,
};

/* Notes. */

static bool has_notes(const oo_notes *notes)
{
    return notes && (notes->doc || notes->property_count || notes->opaque.size);
}

static size_t length(const char *text)
{
    return text ? strlen(text) : 0;
}

static bool are_short(const oo_notes *notes)
{
    size_t size = length(notes->doc) + 4 * notes->opaque.size;
    for (int i = 0; i < notes->property_count; i++)
        size += length(notes->properties[i].key) + length(notes->properties[i].value) + 8;
    return size <= SHORT_NOTES;
}

static void open_note(oo_writer *w, const char *word)
{
    if (w->exact.size && w->exact.data[w->exact.size - 1] != '(')
        oo_put(w, " ");
    oo_put(w, word);
    oo_put(w, "(");
}

/* `word("text")`, unless `text` is NULL. */
static void print_note(oo_writer *w, const char *word, oo_bytes text)
{
    if (!text.data)
        return;
    w->hidden++;
    open_note(w, word);
    oo_put_bytes(w, text);
    oo_put(w, ")");
    w->hidden--;
}

static void print_text_note(oo_writer *w, const char *word, const char *text)
{
    print_note(w, word, (oo_bytes){text, length(text)});
}

void oo_print_property(oo_writer *w, oo_property property)
{
    oo_put_string(w, property.key);
    oo_put(w, " : ");
    oo_put_string(w, property.value);
}

static void print_properties(oo_writer *w, const oo_property *properties, int count)
{
    open_note(w, "meta");
    for (int i = 0; i < count; i++) {
        oo_put(w, i ? ", " : "");
        oo_print_property(w, properties[i]);
    }
    oo_put(w, ")");
}

void oo_print_notes(oo_writer *w, const oo_notes *notes)
{
    if (!has_notes(notes))
        return;
    bool trailing = are_short(notes);
    w->hidden++;
    w->indent++;
    if (!trailing)
        oo_end_line(w);
    print_text_note(w, "doc", notes->doc);
    if (trailing && notes->property_count)
        print_properties(w, notes->properties, notes->property_count);
    for (int i = 0; !trailing && i < notes->property_count; i++) {
        oo_end_line(w);
        print_properties(w, &notes->properties[i], 1);
    }
    if (notes->opaque.size)
        print_note(w, "wire", notes->opaque);
    if (!trailing)
        oo_end_line(w);
    w->indent--;
    w->hidden--;
}

/* Types. */

static void print_dtype(oo_writer *w, oo_dtype dtype)
{
    if (oo_dtype_name(dtype)) {
        oo_put(w, oo_dtype_name(dtype));
        return;
    }
    oo_put(w, "dtype(");
    oo_put_int(w, (int32_t)dtype);
    oo_put(w, ")");
}

bool oo_type_is_printable(const oo_type *type)
{
    return type && type->kind != OO_TYPE_UNSET && oo_dtype_name(type->dtype) &&
           (!type->element || oo_type_is_printable(type->element));
}

static void print_dim(oo_writer *w, const oo_dim *dim)
{
    int64_t size;
    if (oo_dim_is_constant(dim, &size)) {
        oo_put_int(w, size);
        return;
    }
    const char *text = oo_dim_text(w->ctx, dim);
    if (!text || oo_text_is_word(text))
        oo_put(w, text ? text : "?");
    else
        oo_put_string(w, text);
}

static void print_dtype_and_shape(oo_writer *w, const oo_type *type)
{
    print_dtype(w, type->dtype);
    if (type->rank == 0)
        return;
    oo_put(w, "[");
    for (int i = 0; i < type->rank; i++) {
        oo_put(w, i ? "," : "");
        print_dim(w, type->dims ? type->dims[i] : NULL);
        if (type->notes && type->notes->dim_denotations)
            print_text_note(w, "denotes", type->notes->dim_denotations[i]);
    }
    oo_put(w, "]");
}

static void print_opaque_names(oo_writer *w, const oo_type_notes *notes)
{
    if (notes && notes->opaque_domain) {
        oo_put_dotted_name(w, notes->opaque_domain);
        oo_put(w, ",");
    }
    if (notes && notes->opaque_name)
        oo_put_dotted_name(w, notes->opaque_name);
}

static void print_bare_type(oo_writer *w, const oo_type *type)
{
    switch (type->kind) {
    case OO_TYPE_TENSOR:
        print_dtype_and_shape(w, type);
        return;
    case OO_TYPE_SPARSE:
        oo_put(w, "sparse_tensor(");
        print_dtype_and_shape(w, type);
        break;
    case OO_TYPE_SEQUENCE:
    case OO_TYPE_OPTIONAL:
        oo_put(w, type->kind == OO_TYPE_SEQUENCE ? "seq(" : "optional(");
        break;
    case OO_TYPE_MAP:
        oo_put(w, "map(");
        print_dtype(w, type->dtype);
        oo_put(w, ", ");
        break;
    case OO_TYPE_OPAQUE:
        oo_put(w, "opaque(");
        print_opaque_names(w, type->notes);
        break;
    default:
        oo_put(w, "unset(");
    }
    if (type->element)
        oo_print_type(w, type->element);
    oo_put(w, ")");
}

void oo_print_type(oo_writer *w, const oo_type *type)
{
    if (!type) {
        oo_put(w, "?");
        return;
    }
    print_bare_type(w, type);
    if (!type->notes)
        return;
    print_text_note(w, "denotes", type->notes->denotation);
    if (type->notes->opaque.size)
        print_note(w, "type_wire", type->notes->opaque);
}

/* Tensors. */

static void print_dims(oo_writer *w, oo_ints dims)
{
    oo_put(w, "[");
    for (int i = 0; i < dims.count; i++) {
        oo_put(w, i ? "," : "");
        oo_put_int(w, dims.items[i]);
    }
    oo_put(w, "]");
}

void oo_print_tensor_type(oo_writer *w, const oo_tensor *tensor)
{
    bool unknown = tensor->dtype == OO_UNDEFINED || !oo_dtype_name(tensor->dtype);
    if (unknown)
        oo_put_in(w, OO_PLAIN, oo_format(w->arena, "uint8[%zu]", tensor->size));
    w->hidden += unknown;
    print_dtype(w, tensor->dtype);
    if (tensor->rank)
        print_dims(w, oo_tensor_dims(tensor));
    w->hidden -= unknown;
}

static void print_bool(oo_writer *w, uint8_t byte)
{
    if (byte > 1)
        oo_put_in(w, OO_PLAIN, "1");
    w->hidden += byte > 1;
    oo_put_uint(w, byte);
    w->hidden -= byte > 1;
}

static void print_item(oo_writer *w, oo_dtype type, const void *items, int64_t index)
{
    oo_tensor view = {.dtype = type, .data = items};
    if (type == OO_STRING) {
        oo_put_bytes(w, ((const oo_bytes *)items)[index]);
    } else if (type == OO_FLOAT || type == OO_DOUBLE) {
        oo_put_real(w, type, oo_load_bits(type, items, index));
    } else if (oo_dtype_is_signed(type)) {
        oo_put_int(w, oo_tensor_int(&view, index));
    } else if (type == OO_BOOL) {
        print_bool(w, ((const uint8_t *)items)[index]);
    } else {
        oo_put_uint(w, oo_load_bits(type, items, index));
    }
}

static void print_items(oo_writer *w, const oo_tensor *tensor)
{
    oo_dtype type = oo_text_item_type(tensor->dtype);
    int64_t count = oo_text_item_count(tensor);
    int64_t step = tensor->data ? count : (int64_t)(CHUNK_SIZE / oo_payload_size(type, 1));
    if (!tensor->data && !w->chunk)
        w->chunk = oo_alloc_raw(w->arena, CHUNK_SIZE);
    for (int64_t first = 0; first < count; first += step) {
        int64_t part = count - first < step ? count - first : step;
        if (!tensor->data)
            oo_tensor_read(w->ctx, tensor, oo_payload_size(type, first),
                           oo_payload_size(type, part), w->chunk);
        for (int64_t i = 0; i < part; i++) {
            oo_put_separator(w, first + i, count);
            print_item(w, type, tensor->data ? tensor->data : w->chunk, i);
        }
    }
}

void oo_print_elements(oo_writer *w, const oo_tensor *tensor)
{
    oo_put(w, "{");
    if (w->abbreviate && tensor->count > MAX_SHOWN_ELEMENTS) {
        w->abbreviated += tensor->count;
        w->is_incomplete = true;
    } else if (!tensor->data && tensor->source && tensor->source->computed) {
        oo_arena *scratch = oo_arena_open(w->ctx);
        print_items(w, oo_tensor_load(scratch, tensor));
        oo_arena_close(scratch);
    } else {
        print_items(w, tensor);
    }
    oo_put(w, "}");
}

void oo_print_tensor_notes(oo_writer *w, const char *name, const oo_notes *notes)
{
    if (!name && !has_notes(notes))
        return;
    w->hidden++;
    open_note(w, "tensor");
    if (name)
        oo_put_string(w, name);
    oo_print_notes(w, notes);
    oo_put(w, ")");
    w->hidden--;
}

void oo_print_tensor(oo_writer *w, const oo_tensor *tensor)
{
    /* Here the standard syntax takes a name only without quotes. */
    bool bare = tensor->name && oo_text_is_word(tensor->name);
    oo_print_tensor_type(w, tensor);
    oo_put(w, " ");
    if (bare) {
        oo_put(w, tensor->name);
        oo_put(w, " ");
    }
    oo_print_elements(w, tensor);
    oo_print_tensor_notes(w, bare ? NULL : tensor->name, tensor->notes);
}

void oo_print_sparse(oo_writer *w, const oo_sparse *sparse)
{
    const oo_tensor *parts[] = {sparse->values, sparse->indices};
    oo_put(w, "sparse(");
    print_dims(w, sparse->dims);
    for (int i = 0; i < OO_COUNT(parts); i++) {
        oo_put(w, ", ");
        if (parts[i])
            oo_print_tensor(w, parts[i]);
        else
            oo_put(w, "?");
    }
    oo_print_notes(w, sparse->notes);
    oo_put(w, ")");
}
