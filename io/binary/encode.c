#include "io/binary/encode.h"

#include "io/binary/packed_lists.h"
#include "io/value_info.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    LARGE_TENSOR = 1024,
    LARGE_INTEGER_LIST = 64 * 1024,
    SMALL_ALIGNMENT = 64,
};

static void encode_graph(oo_encoding *encoding, int number, const oo_graph *graph);

/* Notes. */

static void encode_doc(oo_emitter *out, int number, const oo_notes *notes)
{
    if (notes)
        oo_emit_string(out, number, notes->doc);
}

static void encode_property(oo_emitter *out, int number, oo_property property)
{
    oo_open_message entry = oo_emit_begin(out, number);
    oo_emit_string(out, PB_STRING_STRING_ENTRY_KEY, property.key);
    oo_emit_string(out, PB_STRING_STRING_ENTRY_VALUE, property.value);
    oo_emit_end(out, entry);
}

static void encode_properties(oo_emitter *out, int number, const oo_notes *notes)
{
    for (int i = 0; notes && i < notes->property_count; i++)
        encode_property(out, number, notes->properties[i]);
}

static void encode_opaque(oo_emitter *out, const oo_notes *notes)
{
    if (notes)
        oo_emit_raw(out, notes->opaque.data, notes->opaque.size);
}

/* Types. */

static void encode_shape(oo_emitter *out, const oo_type *type)
{
    const char *const *denotations = type->notes ? type->notes->dim_denotations : NULL;
    oo_open_message shape = oo_emit_begin(out, PB_TYPE_TENSOR_SHAPE);
    for (int i = 0; i < type->rank; i++) {
        oo_open_message dim = oo_emit_begin(out, PB_TENSOR_SHAPE_DIM);
        int64_t value = 0;
        if (oo_dim_is_constant(type->dims[i], &value))
            oo_emit_int(out, PB_TENSOR_SHAPE_DIMENSION_DIM_VALUE, value);
        else
            oo_emit_string(out, PB_TENSOR_SHAPE_DIMENSION_DIM_PARAM,
                           oo_dim_text(oo_arena_ctx(out->arena), type->dims[i]));
        if (denotations)
            oo_emit_string(out, PB_TENSOR_SHAPE_DIMENSION_DENOTATION, denotations[i]);
        oo_emit_end(out, dim);
    }
    oo_emit_end(out, shape);
}

static void encode_type(oo_emitter *out, int number, const oo_type *type);

/* Sparse tensors number their fields as tensors do, and optionals as sequences. */
static void encode_type_kind(oo_emitter *out, const oo_type *type)
{
    static const int numbers[] = {
        [OO_TYPE_TENSOR] = PB_TYPE_TENSOR_TYPE,        [OO_TYPE_SEQUENCE] = PB_TYPE_SEQUENCE_TYPE,
        [OO_TYPE_OPTIONAL] = PB_TYPE_OPTIONAL_TYPE,    [OO_TYPE_MAP] = PB_TYPE_MAP_TYPE,
        [OO_TYPE_SPARSE] = PB_TYPE_SPARSE_TENSOR_TYPE, [OO_TYPE_OPAQUE] = PB_TYPE_OPAQUE_TYPE,
    };
    oo_open_message message = oo_emit_begin(out, numbers[type->kind]);
    if (type->kind == OO_TYPE_TENSOR || type->kind == OO_TYPE_SPARSE) {
        oo_emit_int(out, PB_TYPE_TENSOR_ELEM_TYPE, (int32_t)type->dtype);
        if (type->rank != OO_UNRANKED)
            encode_shape(out, type);
    } else if (type->kind == OO_TYPE_MAP) {
        oo_emit_int(out, PB_TYPE_MAP_KEY_TYPE, (int32_t)type->dtype);
        encode_type(out, PB_TYPE_MAP_VALUE_TYPE, type->element);
    } else if (type->kind != OO_TYPE_OPAQUE) {
        encode_type(out, PB_TYPE_SEQUENCE_ELEM_TYPE, type->element);
    } else if (type->notes) {
        oo_emit_string(out, PB_TYPE_OPAQUE_DOMAIN, type->notes->opaque_domain);
        oo_emit_string(out, PB_TYPE_OPAQUE_NAME, type->notes->opaque_name);
    }
    oo_emit_end(out, message);
}

static void encode_type(oo_emitter *out, int number, const oo_type *type)
{
    if (!type)
        return;
    oo_open_message message = oo_emit_begin(out, number);
    if (type->kind != OO_TYPE_UNSET)
        encode_type_kind(out, type);
    if (type->notes) {
        oo_emit_string(out, PB_TYPE_DENOTATION, type->notes->denotation);
        oo_emit_raw(out, type->notes->opaque.data, type->notes->opaque.size);
    }
    oo_emit_end(out, message);
}

/* Tensors. */

/* By a pass; a packed list from the input is computed too, but keeps its form. */
static bool is_computed(const oo_tensor *tensor)
{
    return !tensor->data && tensor->source && tensor->source->computed &&
           !oo_is_packed(tensor->source);
}

/* It may be a shape, axes, scales or the sizes of a Split. ONNX's inference needs those, and does
 * not read data files. */
static bool is_small(const oo_tensor *tensor)
{
    bool is_list = tensor->dtype == OO_INT64 && tensor->rank == 1;
    return tensor->size < (is_list ? LARGE_INTEGER_LIST : LARGE_TENSOR);
}

static bool goes_to_data_file(const oo_encoding *encoding, const oo_tensor *tensor)
{
    oo_placement placement = encoding->placement;
    if (placement == OO_MOVE_NONE || tensor->dtype == OO_STRING || is_small(tensor))
        return false;
    /* Kernels read their attributes themselves, and some cannot read a data file. */
    if (encoding->in_kernel_attribute && placement != OO_MOVE_LARGE)
        return false;
    if (tensor->storage == OO_STORED_EXTERNAL)
        return true;
    if (!oo_dtype_bits(tensor->dtype))
        return false;
    return placement == OO_MOVE_LARGE || (placement == OO_MOVE_COMPUTED && is_computed(tensor));
}

/* Tensors that share a payload share it in the data file too. */
static uint64_t place(oo_encoding *encoding, const oo_tensor *tensor)
{
    const uint64_t key[] = {(uintptr_t)tensor->data, (uintptr_t)tensor->source, tensor->offset,
                            tensor->size};
    void **slot = oo_map_slot(&encoding->offsets, key, sizeof key);
    if (!*slot) {
        uint64_t alignment = tensor->size >= OO_DATA_PAGE ? OO_DATA_PAGE : SMALL_ALIGNMENT;
        uint64_t offset = (encoding->data_size + alignment - 1) / alignment * alignment;
        OO_PUSH(encoding->out.arena, &encoding->placed, (oo_placed_tensor){tensor, offset});
        encoding->data_size = offset + tensor->size;
        *slot = oo_memdup(encoding->out.arena, &offset, sizeof offset);
    }
    return *(const uint64_t *)*slot;
}

static void encode_external_number(oo_emitter *out, const char *key, uint64_t value)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, value);
    encode_property(out, PB_TENSOR_EXTERNAL_DATA, (oo_property){key, text});
}

static void encode_external(oo_encoding *encoding, const oo_tensor *tensor)
{
    oo_emitter *out = &encoding->out;
    encode_property(out, PB_TENSOR_EXTERNAL_DATA, (oo_property){"location", encoding->location});
    encode_external_number(out, "offset", place(encoding, tensor));
    encode_external_number(out, "length", tensor->size);
    oo_emit_int(out, PB_TENSOR_DATA_LOCATION, 1);
}

static void encode_integers(oo_emitter *out, int number, const oo_tensor *tensor)
{
    oo_arena *arena = tensor->data ? NULL : oo_arena_open(oo_arena_ctx(out->arena));
    const char *payload = (arena ? oo_tensor_load(arena, tensor) : tensor)->data;
    size_t width = oo_typed_width(tensor->dtype);
    int bits = oo_dtype_bits(tensor->dtype);
    bool is_signed = !bits || (bits >= 8 && oo_dtype_is_integer(tensor->dtype) &&
                               oo_dtype_is_signed(tensor->dtype));
    uint64_t sign = is_signed ? UINT64_C(1) << (8 * width - 1) : 0;
    oo_open_message list = oo_emit_begin(out, number);
    bool straddles = oo_dtype_straddles_bytes(tensor->dtype);
    for (int64_t i = 0; straddles && i < tensor->count; i++)
        oo_emit_varint(out, oo_load_bits(tensor->dtype, payload, i));
    for (size_t at = 0; !straddles && at + width <= tensor->size; at += width) {
        uint64_t entry = 0;
        memcpy(&entry, payload + at, width);
        oo_emit_varint(out, (entry ^ sign) - sign);
    }
    oo_emit_end(out, list);
    if (arena)
        oo_arena_close(arena);
}

static void encode_elements(oo_emitter *out, int number, const oo_tensor *tensor)
{
    if (number == PB_TENSOR_STRING_DATA)
        for (int64_t i = 0; i < tensor->count; i++)
            oo_emit_bytes(out, number, ((const oo_bytes *)tensor->data)[i]);
    else if (number != PB_TENSOR_RAW_DATA && !tensor->size)
        return;
    else if (oo_is_verbatim_field((uint32_t)number))
        oo_emit_payload(out, number, tensor);
    else
        encode_integers(out, number, tensor);
}

static void encode_tensor(oo_encoding *encoding, int number, const oo_tensor *tensor,
                          const char *name)
{
    oo_emitter *out = &encoding->out;
    bool is_external = goes_to_data_file(encoding, tensor);
    bool is_typed = tensor->storage == OO_STORED_TYPED || tensor->dtype == OO_STRING;
    int elements = is_typed ? oo_typed_field(tensor->dtype) : PB_TENSOR_RAW_DATA;
    if (is_computed(tensor))
        encoding->has_computed = true;
    if (!is_external && !tensor->data &&
        (is_computed(tensor) || tensor->storage == OO_STORED_EXTERNAL))
        encoding->inlines_data = true;

    oo_open_message message = oo_emit_begin(out, number);
    for (int i = 0; i < tensor->rank; i++)
        oo_emit_int(out, PB_TENSOR_DIMS, tensor->dims[i]);
    oo_emit_int(out, PB_TENSOR_DATA_TYPE, (int32_t)tensor->dtype);
    if (!is_external && elements < PB_TENSOR_NAME)
        encode_elements(out, elements, tensor);
    oo_emit_string(out, PB_TENSOR_NAME, name);
    if (!is_external && elements > PB_TENSOR_NAME)
        encode_elements(out, elements, tensor);
    encode_doc(out, PB_TENSOR_DOC_STRING, tensor->notes);
    encode_opaque(out, tensor->notes); /* first, as it may state a data_location */
    if (is_external)
        encode_external(encoding, tensor);
    encode_properties(out, PB_TENSOR_METADATA_PROPS, tensor->notes);
    oo_emit_end(out, message);
}

static void encode_sparse(oo_encoding *encoding, int number, const oo_sparse *sparse,
                          const char *name)
{
    oo_emitter *out = &encoding->out;
    oo_open_message message = oo_emit_begin(out, number);
    encode_tensor(encoding, PB_SPARSE_TENSOR_VALUES, sparse->values, name);
    encode_tensor(encoding, PB_SPARSE_TENSOR_INDICES, sparse->indices, sparse->indices->name);
    for (int i = 0; i < sparse->dims.count; i++)
        oo_emit_int(out, PB_SPARSE_TENSOR_DIMS, sparse->dims.items[i]);
    encode_opaque(out, sparse->notes);
    oo_emit_end(out, message);
}

/* Nodes. */

static void encode_attr_item(oo_encoding *encoding, const oo_attr *attr, int i)
{
    oo_emitter *out = &encoding->out;
    if (attr->kind == OO_ATTR_FLOATS)
        oo_emit_float(out, PB_ATTRIBUTE_FLOATS, &attr->floats[i]);
    else if (attr->kind == OO_ATTR_INTS)
        oo_emit_int(out, PB_ATTRIBUTE_INTS, attr->ints[i]);
    else if (attr->kind == OO_ATTR_STRINGS)
        oo_emit_bytes(out, PB_ATTRIBUTE_STRINGS, attr->strings[i]);
    else if (attr->kind == OO_ATTR_TENSORS)
        encode_tensor(encoding, PB_ATTRIBUTE_TENSORS, attr->tensors[i], attr->tensors[i]->name);
    else if (attr->kind == OO_ATTR_GRAPHS)
        encode_graph(encoding, PB_ATTRIBUTE_GRAPHS, attr->graphs[i]);
    else if (attr->kind == OO_ATTR_SPARSES)
        encode_sparse(encoding, PB_ATTRIBUTE_SPARSE_TENSORS, attr->sparses[i],
                      attr->sparses[i]->values->name);
    else if (attr->kind == OO_ATTR_TYPES)
        encode_type(out, PB_ATTRIBUTE_TYPE_PROTOS, attr->types[i]);
}

static void encode_attr_value(oo_encoding *encoding, const oo_attr *attr)
{
    oo_emitter *out = &encoding->out;
    if (attr->kind == OO_ATTR_FLOAT)
        oo_emit_float(out, PB_ATTRIBUTE_F, &attr->f);
    else if (attr->kind == OO_ATTR_INT)
        oo_emit_int(out, PB_ATTRIBUTE_I, attr->i);
    else if (attr->kind == OO_ATTR_STRING)
        oo_emit_bytes(out, PB_ATTRIBUTE_S, attr->s);
    else if (attr->kind == OO_ATTR_TENSOR)
        encode_tensor(encoding, PB_ATTRIBUTE_T, attr->tensor, attr->tensor->name);
    else if (attr->kind == OO_ATTR_GRAPH)
        encode_graph(encoding, PB_ATTRIBUTE_G, attr->graph);
    else if (attr->kind == OO_ATTR_SPARSE)
        encode_sparse(encoding, PB_ATTRIBUTE_SPARSE_TENSOR, attr->sparse,
                      attr->sparse->values->name);
    else if (attr->kind == OO_ATTR_TYPE)
        encode_type(out, PB_ATTRIBUTE_TP, attr->type);
    else
        for (int i = 0; i < attr->count; i++)
            encode_attr_item(encoding, attr, i);
}

static void encode_attr(oo_encoding *encoding, int number, const oo_attr *attr)
{
    oo_emitter *out = &encoding->out;
    oo_open_message message = oo_emit_begin(out, number);
    oo_emit_string(out, PB_ATTRIBUTE_NAME, attr->name);
    if (!attr->reference)
        encode_attr_value(encoding, attr);
    encode_doc(out, PB_ATTRIBUTE_DOC_STRING, attr->notes);
    if (attr->kind != OO_ATTR_UNDEFINED)
        oo_emit_int(out, PB_ATTRIBUTE_TYPE, attr->kind);
    oo_emit_string(out, PB_ATTRIBUTE_REF_ATTR_NAME, attr->reference);
    encode_opaque(out, attr->notes);
    oo_emit_end(out, message);
}

static const char *name_of(const oo_value *value)
{
    return value ? value->name : "";
}

static void encode_node(oo_encoding *encoding, int number, const oo_node *node)
{
    oo_emitter *out = &encoding->out;
    oo_open_message message = oo_emit_begin(out, number);
    for (int i = 0; i < node->input_count; i++)
        oo_emit_string(out, PB_NODE_INPUT, name_of(node->inputs[i].value));
    for (int i = 0; i < node->output_count; i++)
        oo_emit_string(out, PB_NODE_OUTPUT, name_of(node->outputs[i]));
    oo_emit_string(out, PB_NODE_NAME, node->name);
    oo_emit_string(out, PB_NODE_OP_TYPE, node->op_type);
    for (int i = 0; i < node->attr_count; i++) {
        const oo_attr *attr = &node->attrs[i];
        encoding->in_kernel_attribute =
            attr->kind == OO_ATTR_TENSOR && node->schema && node->op != OO_OP_Constant;
        encode_attr(encoding, PB_NODE_ATTRIBUTE, attr);
    }
    encoding->in_kernel_attribute = false;
    encode_doc(out, PB_NODE_DOC_STRING, node->notes);
    oo_emit_string(out, PB_NODE_DOMAIN, node->domain);
    oo_emit_string(out, PB_NODE_OVERLOAD, node->overload);
    encode_properties(out, PB_NODE_METADATA_PROPS, node->notes);
    encode_opaque(out, node->notes);
    oo_emit_end(out, message);
}

/* Graphs. */

static void encode_info(oo_emitter *out, int number, const oo_value *value, const oo_info *info)
{
    oo_open_message message = oo_emit_begin(out, number);
    oo_emit_string(out, PB_VALUE_INFO_NAME, value->name);
    encode_type(out, PB_VALUE_INFO_TYPE, info->type);
    encode_doc(out, PB_VALUE_INFO_DOC_STRING, info->notes);
    encode_properties(out, PB_VALUE_INFO_METADATA_PROPS, info->notes);
    encode_opaque(out, info->notes);
    oo_emit_end(out, message);
}

static void encode_value_infos(oo_emitter *out, int number, const oo_graph *graph)
{
    oo_values declared = oo_declared_values(out->arena, graph);
    for (int i = 0; i < declared.count; i++)
        encode_info(out, number, declared.items[i], declared.items[i]->info);
}

static void encode_graph(oo_encoding *encoding, int number, const oo_graph *graph)
{
    oo_emitter *out = &encoding->out;
    oo_open_message message = oo_emit_begin(out, number);
    OO_FOR_EACH_NODE (node, graph)
        encode_node(encoding, PB_GRAPH_NODE, node);
    oo_emit_string(out, PB_GRAPH_NAME, graph->name);
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (value->initializer)
            encode_tensor(encoding, PB_GRAPH_INITIALIZER, value->initializer, value->name);
    encode_doc(out, PB_GRAPH_DOC_STRING, graph->notes);
    for (int i = 0; i < graph->inputs.count; i++)
        encode_info(out, PB_GRAPH_INPUT, graph->inputs.items[i], graph->inputs.items[i]->input);
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        encode_info(out, PB_GRAPH_OUTPUT, output->use.value, &output->info);
    }
    encode_value_infos(out, PB_GRAPH_VALUE_INFO, graph);
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (value->sparse_initializer)
            encode_sparse(encoding, PB_GRAPH_SPARSE_INITIALIZER, value->sparse_initializer,
                          value->name);
    encode_properties(out, PB_GRAPH_METADATA_PROPS, graph->notes);
    encode_opaque(out, graph->notes);
    oo_emit_end(out, message);
}

static void encode_opsets(oo_emitter *out, int number, const oo_opsets *opsets)
{
    for (int i = 0; i < opsets->count; i++) {
        oo_open_message message = oo_emit_begin(out, number);
        oo_emit_string(out, PB_OPERATOR_SET_ID_DOMAIN, opsets->items[i].domain);
        oo_emit_int(out, PB_OPERATOR_SET_ID_VERSION, opsets->items[i].version);
        oo_emit_end(out, message);
    }
}

static void encode_function(oo_encoding *encoding, const oo_function *function)
{
    oo_emitter *out = &encoding->out;
    const oo_graph *body = function->body;
    oo_open_message message = oo_emit_begin(out, PB_MODEL_FUNCTIONS);
    oo_emit_string(out, PB_FUNCTION_NAME, function->name);
    for (int i = 0; i < body->inputs.count; i++)
        oo_emit_string(out, PB_FUNCTION_INPUT, body->inputs.items[i]->name);
    for (int i = 0; i < body->outputs.count; i++)
        oo_emit_string(out, PB_FUNCTION_OUTPUT, body->outputs.items[i]->use.value->name);
    for (int i = 0; i < function->attr_names.count; i++)
        oo_emit_string(out, PB_FUNCTION_ATTRIBUTE, function->attr_names.items[i]);
    OO_FOR_EACH_NODE (node, body)
        encode_node(encoding, PB_FUNCTION_NODE, node);
    encode_doc(out, PB_FUNCTION_DOC_STRING, function->notes);
    encode_opsets(out, PB_FUNCTION_OPSET_IMPORT, &function->opsets);
    oo_emit_string(out, PB_FUNCTION_DOMAIN, function->domain);
    for (int i = 0; i < function->attr_defaults.count; i++)
        encode_attr(encoding, PB_FUNCTION_ATTRIBUTE_PROTO, &function->attr_defaults.items[i]);
    encode_value_infos(out, PB_FUNCTION_VALUE_INFO, body);
    oo_emit_string(out, PB_FUNCTION_OVERLOAD, function->overload);
    encode_properties(out, PB_FUNCTION_METADATA_PROPS, function->notes);
    encode_opaque(out, function->notes);
    oo_emit_end(out, message);
}

static void encode_model(oo_encoding *encoding, const oo_model *model)
{
    oo_emitter *out = &encoding->out;
    oo_emit_int(out, PB_MODEL_IR_VERSION, model->ir_version);
    oo_emit_string(out, PB_MODEL_PRODUCER_NAME, model->producer_name);
    oo_emit_string(out, PB_MODEL_PRODUCER_VERSION, model->producer_version);
    oo_emit_string(out, PB_MODEL_DOMAIN, model->domain);
    if (model->has_model_version)
        oo_emit_int(out, PB_MODEL_MODEL_VERSION, model->model_version);
    encode_doc(out, PB_MODEL_DOC_STRING, model->notes);
    encode_graph(encoding, PB_MODEL_GRAPH, model->graph);
    if (model->ir_version >= 3 || oo_opset_version(&model->opsets, "") != 1)
        encode_opsets(out, PB_MODEL_OPSET_IMPORT, &model->opsets);
    encode_properties(out, PB_MODEL_METADATA_PROPS, model->notes);
    for (int i = 0; i < model->functions.count; i++)
        encode_function(encoding, model->functions.items[i]);
    encode_opaque(out, model->notes);
}

oo_encoding *oo_measure_model(oo_arena *arena, const oo_model *model, oo_placement placement,
                              const char *location)
{
    oo_encoding *encoding = OO_NEW(arena, oo_encoding);
    encoding->out.arena = arena;
    encoding->offsets.arena = arena;
    encoding->placement = placement;
    encoding->location = location;
    encode_model(encoding, model);
    return encoding;
}

void oo_encode_model(oo_encoding *encoding, const oo_model *model, oo_output_file *file,
                     char *memory)
{
    oo_emitter_aim(&encoding->out, file, memory);
    encode_model(encoding, model);
}
