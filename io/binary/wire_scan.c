#include "io/binary/wire_scan.h"

#include "io/files/file_source.h"
#include "ir/graph/model.h"

#include <inttypes.h>
#include <string.h>

enum {
    WINDOW_SIZE = 1 << 16,
    LAZY_FROM = 1024,    /* smaller payloads are read at once */
    OPAQUE_FIELD = 2000, /* wraps each field that the IR does not model */
    LENGTH_SIZE = 5,     /* of a length that is filled in afterwards */
};

/* A field being read, and through `outer` those that it lies in. */
typedef struct oo_field field;
struct oo_field {
    const field *outer;
    const ProtobufCFieldDescriptor *known;
    uint32_t number;
    oo_wire_type type;
    int index;      /* in a run of fields with this number */
    uint64_t start; /* of the tag */
    oo_span value;
};

/* What is left of a message: `rest`, then those of the walker's pieces from `next` to `end` that
 * have this number. */
typedef struct {
    oo_span rest;
    uint32_t number;
    int next, end;
} contents;

static void walk_message(oo_walker *walker, const ProtobufCMessageDescriptor *type, contents left,
                         const field *outer);

static inline bool has_field(const oo_walker *walker, contents *left)
{
    for (; left->rest.begin == left->rest.end && left->next < left->end; left->next++)
        if (walker->pieces.items[left->next].number == left->number)
            left->rest = walker->pieces.items[left->next].value;
    return left->rest.begin < left->rest.end;
}

static const char *place_of(oo_arena *arena, const field *at)
{
    const char *place = NULL;
    for (int shown = 0; at && shown < 12; at = at->outer) {
        if (!at->known)
            continue;
        const char *step = at->known->label == PROTOBUF_C_LABEL_REPEATED
                               ? oo_format(arena, "%s[%d]", at->known->name, at->index)
                               : at->known->name;
        place = place ? oo_format(arena, "%s > %s", step, place) : step;
        shown++;
    }
    return at ? oo_format(arena, "... > %s", place) : place;
}

static _Noreturn void fail(const oo_walker *walker, const field *at, oo_status status,
                           const char *message)
{
    oo_raise(oo_arena_ctx(walker->arena), (oo_diagnostic){.status = status,
                                                          .message = message,
                                                          .place = place_of(walker->arena, at)});
}

static _Noreturn void fail_malformed(const oo_walker *walker, const field *at, const char *what)
{
    fail(walker, at, OO_ERROR_MODEL,
         oo_format(walker->arena, "not an ONNX model, or a corrupt one: %s at byte %" PRIu64, what,
                   at->start));
}

/* The field runs past `end`, where the message around it stops. */
static _Noreturn void fail_overrun(const oo_walker *walker, const field *at, uint64_t end)
{
    if (end != walker->size)
        fail_malformed(walker, at, "a field longer than the message around it");
    fail(walker, at, OO_ERROR_MODEL,
         oo_format(walker->arena,
                   "the file is truncated: it ends at byte %" PRIu64
                   ", inside a field that starts at byte %" PRIu64,
                   end, at->start));
}

static void move_window(oo_walker *walker, uint64_t begin)
{
    if (!walker->window)
        walker->window =
            oo_alloc_raw(walker->arena, walker->size < WINDOW_SIZE ? walker->size : WINDOW_SIZE);
    size_t size = walker->size - begin < WINDOW_SIZE ? walker->size - begin : WINDOW_SIZE;
    walker->source->read(oo_arena_ctx(walker->arena), walker->source, begin, size, walker->window);
    walker->visible = (oo_span){begin, begin + size};
}

/* `span` is within the file and no longer than the window. */
static inline const uint8_t *peek(oo_walker *walker, oo_span span)
{
    if (!walker->window || span.begin < walker->visible.begin || span.end > walker->visible.end)
        move_window(walker, span.begin);
    return walker->window + (span.begin - walker->visible.begin);
}

static oo_span first_chunk(oo_span span, uint64_t size)
{
    return (oo_span){span.begin, span.end - span.begin < size ? span.end : span.begin + size};
}

static inline uint64_t take_varint(oo_walker *walker, const field *at, oo_span *rest)
{
    oo_span span = first_chunk(*rest, OO_VARINT_SIZE);
    const uint8_t *bytes = peek(walker, span);
    if (span.begin < span.end && *bytes < 0x80) {
        rest->begin++;
        return *bytes;
    }
    uint64_t value = 0;
    for (uint64_t i = 0; i < span.end - span.begin; i++) {
        value |= (uint64_t)(bytes[i] & 0x7F) << (7 * i);
        if (bytes[i] < 0x80) {
            rest->begin += i + 1;
            return value;
        }
    }
    if (span.end - span.begin == OO_VARINT_SIZE)
        fail_malformed(walker, at, "an endless number");
    fail_overrun(walker, at, rest->end);
}

static bool wire_type_fits(const ProtobufCFieldDescriptor *known, oo_wire_type type)
{
    if (type == OO_WIRE_BYTES && known->label == PROTOBUF_C_LABEL_REPEATED)
        return true;
    switch (known->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return type == OO_WIRE_BYTES;
    case PROTOBUF_C_TYPE_FLOAT:
        return type == OO_WIRE_FIXED32;
    case PROTOBUF_C_TYPE_DOUBLE:
        return type == OO_WIRE_FIXED64;
    default:
        return type == OO_WIRE_VARINT;
    }
}

static uint64_t take_value_size(oo_walker *walker, const field *at, oo_span *rest)
{
    oo_span after = *rest;
    switch (at->type) {
    case OO_WIRE_VARINT:
        take_varint(walker, at, &after);
        return after.begin - rest->begin;
    case OO_WIRE_FIXED64:
        return 8;
    case OO_WIRE_FIXED32:
        return 4;
    case OO_WIRE_BYTES:
        return take_varint(walker, at, rest);
    }
    fail_malformed(walker, at, "an invalid field");
}

static void walk_nested(oo_walker *walker, const field *at, contents left)
{
    const ProtobufCMessageDescriptor *type = at->known->descriptor;
    int graphs = type == &onnx__graph_proto__descriptor && at->number != PB_MODEL_GRAPH;
    int types = type == &onnx__type_proto__descriptor;
    walker->graph_depth += graphs;
    walker->type_depth += types;
    if (walker->graph_depth > OO_MAX_NESTING || walker->type_depth > OO_MAX_NESTING)
        fail(walker, at, OO_ERROR_LIMIT,
             oo_format(walker->arena, "%s are nested deeper than the limit of %d",
                       graphs ? "graphs" : "types", OO_MAX_NESTING));
    walk_message(walker, type, left, at);
    walker->graph_depth -= graphs;
    walker->type_depth -= types;
}

static bool is_message(const field *at)
{
    return at->known && at->known->type == PROTOBUF_C_TYPE_MESSAGE;
}

/* Moves `at` on to the field at the start of `rest`, and `rest` past it. */
static void take_field(oo_walker *walker, const ProtobufCMessageDescriptor *type, field *at,
                       oo_span *rest)
{
    at->start = rest->begin;
    at->known = NULL;
    uint64_t tag = take_varint(walker, at, rest);
    if (tag < 8 || tag > UINT32_MAX)
        fail_malformed(walker, at, "an invalid field");
    at->index = at->number == tag >> 3 ? at->index + 1 : 0;
    at->number = (uint32_t)(tag >> 3);
    at->type = (oo_wire_type)(tag & 7);
    at->known = protobuf_c_message_descriptor_get_field(type, at->number);
    if (at->known && !wire_type_fits(at->known, at->type))
        fail_malformed(walker, at, "a field of the wrong type");

    uint64_t size = take_value_size(walker, at, rest);
    if (size > rest->end - rest->begin) {
        at->value = *rest;
        /* The error should name the innermost field that is cut. */
        if (rest->end == walker->size && is_message(at))
            walk_nested(walker, at, (contents){.rest = at->value});
        fail_overrun(walker, at, rest->end);
    }
    at->value = (oo_span){rest->begin, rest->begin + size};
    rest->begin = at->value.end;
}

static void copy_span(oo_walker *walker, oo_span span)
{
    while (span.begin < span.end) {
        oo_span chunk = first_chunk(span, WINDOW_SIZE);
        oo_append(&walker->out, peek(walker, chunk), chunk.end - chunk.begin);
        span.begin = chunk.end;
    }
}

static void copy_field(oo_walker *walker, const field *at)
{
    copy_span(walker, (oo_span){at->start, at->value.end});
}

/* Returns where the contents start, for end_bytes. */
static size_t begin_bytes(oo_walker *walker, uint32_t number)
{
    uint8_t header[OO_VARINT_SIZE + LENGTH_SIZE] = {0};
    oo_append(&walker->out, header, oo_put_tag(header, number, OO_WIRE_BYTES) + LENGTH_SIZE);
    return walker->out.size;
}

static void end_bytes(oo_walker *walker, const field *at, size_t start)
{
    size_t size = walker->out.size - start;
    if (size > INT32_MAX)
        fail(walker, at, OO_ERROR_LIMIT, "a field passes protobuf's limit of 2 GiB");
    uint8_t *length = (uint8_t *)walker->out.data + start - LENGTH_SIZE;
    for (int i = 0; i < LENGTH_SIZE; i++, size >>= 7)
        length[i] = (uint8_t)((size & 0x7F) | (i + 1 < LENGTH_SIZE ? 0x80 : 0));
}

static void copy_escaped(oo_walker *walker, oo_span span)
{
    for (; span.begin < span.end; span.begin++) {
        uint8_t byte = *peek(walker, first_chunk(span, 1));
        uint8_t escaped[] = {OO_ESCAPE, byte ? OO_ESCAPED_NUL + 1 : OO_ESCAPED_NUL};
        if (byte == 0 || byte == OO_ESCAPE)
            oo_append(&walker->out, escaped, sizeof escaped);
        else
            oo_append(&walker->out, &byte, 1);
    }
}

static void copy_string(oo_walker *walker, const field *at)
{
    size_t before = walker->out.size;
    copy_field(walker, at);
    size_t size = at->value.end - at->value.begin;
    size_t start = walker->out.size - size;
    if (memchr(walker->out.data + start, 0, size) ||
        memchr(walker->out.data + start, OO_ESCAPE, size)) {
        walker->out.size = before;
        start = begin_bytes(walker, at->number);
        copy_escaped(walker, at->value);
        end_bytes(walker, at, start);
    }
    if (walker->strings)
        OO_PUSH(walker->arena, walker->strings,
                oo_memdup(walker->arena, walker->out.data + start, walker->out.size - start));
}

static void copy_message(oo_walker *walker, const field *at, contents left)
{
    size_t start = begin_bytes(walker, at->number);
    walk_nested(walker, at, left);
    end_bytes(walker, at, start);
}

static void lift_payload(oo_walker *walker, const field *at)
{
    oo_lifted lifted;
    memset(&lifted, 0, sizeof lifted);
    lifted.span = at->value;
    lifted.field = at->number;
    size_t size = at->value.end - at->value.begin;
    if (size < LAZY_FROM)
        lifted.data = oo_memdup(oo_arena_ctx(walker->arena)->arena, peek(walker, at->value), size);
    size_t start = begin_bytes(walker, PB_TENSOR_RAW_DATA);
    oo_append(&walker->out, &lifted, sizeof lifted);
    end_bytes(walker, at, start);
}

static bool is_modelled(const ProtobufCMessageDescriptor *type, const field *at)
{
    if (!at->known)
        return false;
    if (type == &onnx__model_proto__descriptor)
        return at->number != PB_MODEL_TRAINING_INFO && at->number != PB_MODEL_CONFIGURATION;
    if (type == &onnx__graph_proto__descriptor)
        return at->number != PB_GRAPH_QUANTIZATION_ANNOTATION;
    if (type == &onnx__node_proto__descriptor)
        return at->number != PB_NODE_DEVICE_CONFIGURATIONS;
    return type != &onnx__tensor_proto__descriptor || at->number != PB_TENSOR_SEGMENT;
}

static void walk_field(oo_walker *walker, const ProtobufCMessageDescriptor *type, const field *at)
{
    if (!at->known || (!walker->strings && !is_modelled(type, at))) {
        size_t start = begin_bytes(walker, OPAQUE_FIELD);
        copy_field(walker, at);
        end_bytes(walker, at, start);
    } else if (is_message(at)) {
        copy_message(walker, at, (contents){.rest = at->value});
    } else if (at->known->type == PROTOBUF_C_TYPE_STRING) {
        copy_string(walker, at);
    } else {
        copy_field(walker, at);
    }
}

static bool holds_elements(const field *at)
{
    return oo_is_verbatim_field(at->number) || at->number == PB_TENSOR_INT32_DATA ||
           at->number == PB_TENSOR_INT64_DATA || at->number == PB_TENSOR_UINT64_DATA;
}

/* A long packed list is lifted like raw_data, unless a second piece of it turns up. */
static void walk_tensor(oo_walker *walker, contents left, const field *outer)
{
    const ProtobufCMessageDescriptor *type = &onnx__tensor_proto__descriptor;
    field at = {.outer = outer};
    field held = {0};
    bool seen_payload = false;
    while (has_field(walker, &left)) {
        take_field(walker, type, &at, &left.rest);
        bool is_raw = at.number == PB_TENSOR_RAW_DATA;
        if (walker->strings && at.number == PB_TENSOR_EXTERNAL_DATA)
            fail(walker, &at, OO_ERROR_MODEL, "external data in training_info is not supported");
        if (!holds_elements(&at)) {
            walk_field(walker, type, &at);
            continue;
        }
        if (held.number)
            copy_field(walker, &held);
        held.number = 0;
        if (is_raw)
            lift_payload(walker, &at);
        else if (!seen_payload && at.value.end - at.value.begin >= LAZY_FROM)
            held = at;
        else
            copy_field(walker, &at);
        seen_payload = true;
    }
    if (held.number)
        lift_payload(walker, &held);
}

/* A single message may come in pieces. They are joined here, since protobuf-c would keep only the
 * last piece's unknown fields and kind of type. */
static void join_pieces(oo_walker *walker, int first)
{
    uint64_t joined = 0; /* a bit for each number; those of single messages are small */
    for (int i = first, end = walker->pieces.count; i < end; i++) {
        field at = walker->pieces.items[i];
        if (!(joined >> at.number & 1))
            copy_message(walker, &at, (contents){at.value, at.number, i + 1, end});
        joined |= UINT64_C(1) << at.number;
    }
    walker->pieces.count = first;
}

static void walk_message(oo_walker *walker, const ProtobufCMessageDescriptor *type, contents left,
                         const field *outer)
{
    if (type == &onnx__tensor_proto__descriptor) {
        walk_tensor(walker, left, outer);
        return;
    }
    bool is_main_graph = type == &onnx__graph_proto__descriptor && outer && !outer->outer &&
                         outer->number == PB_MODEL_GRAPH;
    field at = {.outer = outer};
    int first_piece = walker->pieces.count;
    while (has_field(walker, &left)) {
        take_field(walker, type, &at, &left.rest);
        if (!outer && at.number == walker->number_left_out)
            OO_PUSH(walker->arena, &walker->left_out, at.value);
        else if (is_main_graph && at.number == PB_GRAPH_NODE)
            OO_PUSH(walker->arena, &walker->nodes, at.value);
        else if (is_main_graph && at.number == PB_GRAPH_VALUE_INFO)
            OO_PUSH(walker->arena, &walker->value_infos, at.value);
        else if (is_message(&at) && at.known->label != PROTOBUF_C_LABEL_REPEATED)
            OO_PUSH(walker->arena, &walker->pieces, at);
        else
            walk_field(walker, type, &at);
    }
    join_pieces(walker, first_piece);
}

static void *allocate(void *arena, size_t size)
{
    return oo_alloc_raw(arena, size);
}

static void forget(void *arena, void *block)
{
    (void)arena;
    (void)block;
}

void *oo_unpack(oo_walker *walker, oo_arena *arena, const ProtobufCMessageDescriptor *type,
                oo_span span)
{
    walker->out.arena = walker->arena;
    walker->out.size = 0;
    walk_message(walker, type, (contents){.rest = span}, NULL);
    ProtobufCAllocator allocator = {allocate, forget, arena};
    void *message = protobuf_c_message_unpack(type, &allocator, walker->out.size,
                                              (const uint8_t *)walker->out.data);
    if (!message)
        fail_malformed(walker, &(field){.start = span.begin},
                       "a bad list of numbers in the message");
    return message;
}

void *oo_unpack_without(oo_walker *walker, oo_arena *arena, const ProtobufCMessageDescriptor *type,
                        oo_span span, uint32_t number)
{
    walker->left_out.count = 0;
    walker->number_left_out = number;
    void *message = oo_unpack(walker, arena, type, span);
    walker->number_left_out = 0;
    return message;
}

oo_bytes oo_peek(oo_walker *walker, oo_span span)
{
    return (oo_bytes){(const char *)peek(walker, span), span.end - span.begin};
}

oo_bytes oo_opaque_fields(oo_arena *arena, const ProtobufCMessage *message)
{
    if (!message->n_unknown_fields)
        return (oo_bytes){0};
    oo_buffer opaque = {.arena = arena};
    for (unsigned i = 0; i < message->n_unknown_fields; i++) {
        const ProtobufCMessageUnknownField *wrapper = &message->unknown_fields[i];
        oo_append(&opaque, wrapper->data + LENGTH_SIZE, wrapper->len - LENGTH_SIZE);
    }
    return (oo_bytes){oo_buffer_text(&opaque), opaque.size};
}

bool oo_opaque_has_field(oo_arena *arena, const ProtobufCMessageDescriptor *type, oo_bytes opaque,
                         uint32_t number)
{
    oo_walker walker = {.arena = arena, .size = opaque.size};
    walker.source = oo_memory_source(arena, opaque.data);
    field at = {0};
    for (oo_span rest = {0, opaque.size}; rest.begin < rest.end && at.number != number;)
        take_field(&walker, type, &at, &rest);
    return at.number == number;
}

void oo_opaque_strings(oo_arena *arena, const ProtobufCMessageDescriptor *type, oo_bytes opaque,
                       oo_strings *strings)
{
    oo_walker walker = {.arena = arena, .size = opaque.size, .strings = strings};
    walker.source = oo_memory_source(arena, opaque.data);
    walker.out.arena = arena;
    walk_message(&walker, type, (contents){.rest = {0, opaque.size}}, NULL);
}
