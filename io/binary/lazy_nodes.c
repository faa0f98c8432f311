#include "io/binary/lazy_nodes.h"

#include "io/binary/decode.h"

enum {
    LONGEST_REMEMBERED = 8 << 10
};

oo_postponed oo_postponed_open(oo_walker *walker)
{
    return (oo_postponed){.walker = walker,
                          .scratch = oo_arena_open(oo_arena_ctx(walker->arena)),
                          .properties = oo_memo_new(walker->arena),
                          .types = oo_memo_new(walker->arena)};
}

static const void **recall(oo_postponed *from, oo_memo *memo, oo_span span)
{
    if (span.end - span.begin > LONGEST_REMEMBERED)
        return OO_NEW(from->scratch, const void *);
    return oo_memo_slot(memo, oo_peek(from->walker, span));
}

/* Remembers an earlier place that holds the same property. */
static void read_property(oo_postponed *from, oo_span span, oo_property *property)
{
    const void **earlier = recall(from, from->properties, span);
    if (*earlier) {
        *property = *(const oo_property *)*earlier;
        return;
    }
    oo_arena *arena = oo_arena_ctx(from->scratch)->arena;
    const Onnx__StringStringEntryProto *entry =
        oo_unpack(from->walker, from->scratch, &onnx__string_string_entry_proto__descriptor, span);
    property->key = entry->key ? oo_strdup(arena, entry->key) : "";
    property->value = entry->value ? oo_strdup(arena, entry->value) : "";
    *earlier = property;
}

const Onnx__NodeProto *oo_postponed_node(oo_postponed *from, int index, const oo_notes **notes)
{
    oo_ctx *ctx = oo_arena_ctx(from->scratch);
    oo_walker *walker = from->walker;
    oo_arena_reset(from->scratch);
    const Onnx__NodeProto *proto =
        oo_unpack_without(walker, from->scratch, &onnx__node_proto__descriptor,
                          walker->nodes.items[index], PB_NODE_METADATA_PROPS);
    *notes = OO_DECODE_NOTES(ctx, proto);
    int count = walker->left_out.count;
    if (!count)
        return proto;
    oo_property *properties = OO_NEW_ARRAY(ctx->arena, oo_property, count);
    for (int i = 0; i < count; i++)
        read_property(from, walker->left_out.items[i], &properties[i]);
    oo_notes *whole = OO_NEW(ctx->arena, oo_notes);
    if (*notes)
        *whole = **notes;
    whole->properties = properties;
    whole->property_count = count;
    *notes = whole;
    return proto;
}

const char *oo_postponed_value_info(oo_postponed *from, int index, oo_info *info)
{
    oo_ctx *ctx = oo_arena_ctx(from->scratch);
    oo_walker *walker = from->walker;
    const ProtobufCMessageDescriptor *kind = &onnx__value_info_proto__descriptor;
    oo_span span = walker->value_infos.items[index];
    oo_arena_reset(from->scratch);
    const Onnx__ValueInfoProto *proto =
        oo_unpack_without(walker, from->scratch, kind, span, PB_VALUE_INFO_TYPE);
    /* Protobuf merges a message that comes in several pieces. */
    const void **type = walker->left_out.count == 1
                            ? recall(from, from->types, walker->left_out.items[0])
                            : OO_NEW(from->scratch, const void *);
    if (!*type) {
        proto = oo_unpack(walker, from->scratch, kind, span);
        *type = oo_decode_type(ctx, proto->type);
    }
    *info = (oo_info){.type = *type, .notes = OO_DECODE_NOTES(ctx, proto)};
    return proto->name;
}
