/* Builds graphs, functions and the model from unpacked messages. */
#include "io/binary/binary.h"

#include "base/strings.h"
#include "io/binary/decode.h"
#include "io/binary/lazy_nodes.h"
#include "io/name_scope.h"
#include "ir/graph/verify.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    oo_ctx *ctx;
    oo_model *model;
    oo_arena *arena; /* lasts for the reading */
    oo_walker walker;
    oo_decoder decoder;
    oo_strings names; /* scratch */
} model_reader;

/* Where a graph's contents go. */
typedef struct {
    oo_graph *graph;
    oo_scope *scope;
} site;

static void read_graph(model_reader *reader, oo_graph *graph, oo_scope *outer,
                       const Onnx__GraphProto *proto);

static const char *keep(const model_reader *reader, const char *text)
{
    return text && !*text ? "" : oo_strdup(reader->ctx->arena, text);
}

static const void *keep_array(const model_reader *reader, const void *items, size_t size)
{
    return size ? oo_memdup(reader->ctx->arena, items, size) : NULL;
}

/* Before IR 2 an attribute did not state its kind. */
static oo_attr_kind kind_of(const Onnx__AttributeProto *proto)
{
    const bool holds[] = {
        [OO_ATTR_FLOAT] = proto->has_f,       [OO_ATTR_INT] = proto->has_i,
        [OO_ATTR_STRING] = proto->has_s,      [OO_ATTR_TENSOR] = proto->t,
        [OO_ATTR_GRAPH] = proto->g,           [OO_ATTR_FLOATS] = proto->n_floats,
        [OO_ATTR_INTS] = proto->n_ints,       [OO_ATTR_STRINGS] = proto->n_strings,
        [OO_ATTR_TENSORS] = proto->n_tensors, [OO_ATTR_GRAPHS] = proto->n_graphs,
    };
    for (int kind = 0; !proto->type && kind < OO_COUNT(holds); kind++)
        if (holds[kind])
            return (oo_attr_kind)kind;
    return (oo_attr_kind)proto->type;
}

static oo_graph *read_subgraph(model_reader *reader, oo_node *owner, oo_scope *outer,
                               const Onnx__GraphProto *proto)
{
    oo_graph *graph = oo_graph_new(reader->model, NULL);
    graph->owner = owner; /* early, so that errors can name the place */
    read_graph(reader, graph, outer, proto);
    return graph;
}

static void read_object_list(model_reader *reader, oo_node *owner, oo_scope *scope, oo_attr *attr,
                             const Onnx__AttributeProto *proto)
{
    oo_arena *arena = reader->ctx->arena;
    if (attr->kind == OO_ATTR_TENSORS) {
        const oo_tensor **items = OO_NEW_ARRAY(arena, const oo_tensor *, proto->n_tensors);
        for (; (size_t)attr->count < proto->n_tensors; attr->count++)
            items[attr->count] = oo_decode_tensor(&reader->decoder, proto->tensors[attr->count]);
        attr->tensors = items;
    } else if (attr->kind == OO_ATTR_GRAPHS) {
        oo_graph **items = OO_NEW_ARRAY(arena, oo_graph *, proto->n_graphs);
        for (; (size_t)attr->count < proto->n_graphs; attr->count++)
            items[attr->count] = read_subgraph(reader, owner, scope, proto->graphs[attr->count]);
        attr->graphs = items;
    } else if (attr->kind == OO_ATTR_SPARSES) {
        const oo_sparse **items = OO_NEW_ARRAY(arena, const oo_sparse *, proto->n_sparse_tensors);
        for (; (size_t)attr->count < proto->n_sparse_tensors; attr->count++)
            items[attr->count] =
                oo_decode_sparse(&reader->decoder, proto->sparse_tensors[attr->count]);
        attr->sparses = items;
    } else {
        const oo_type **items = OO_NEW_ARRAY(arena, const oo_type *, proto->n_type_protos);
        for (; (size_t)attr->count < proto->n_type_protos; attr->count++)
            items[attr->count] = oo_decode_type(reader->ctx, proto->type_protos[attr->count]);
        attr->types = items;
    }
}

/* False if the attribute lacks a value of its kind. */
static bool read_attr_value(model_reader *reader, oo_node *owner, oo_scope *scope, oo_attr *attr,
                            const Onnx__AttributeProto *proto)
{
    switch (attr->kind) {
    case OO_ATTR_FLOAT:
        attr->f = proto->f;
        return true;
    case OO_ATTR_INT:
        attr->i = proto->i;
        return true;
    case OO_ATTR_STRING:
        attr->s = oo_decode_bytes(reader->ctx, proto->s);
        return true;
    case OO_ATTR_TENSOR:
        attr->tensor = proto->t ? oo_decode_tensor(&reader->decoder, proto->t) : NULL;
        return attr->tensor;
    case OO_ATTR_GRAPH:
        attr->graph = proto->g ? read_subgraph(reader, owner, scope, proto->g) : NULL;
        return attr->graph;
    case OO_ATTR_SPARSE:
        attr->sparse =
            proto->sparse_tensor ? oo_decode_sparse(&reader->decoder, proto->sparse_tensor) : NULL;
        return attr->sparse;
    case OO_ATTR_TYPE:
        attr->type = oo_decode_type(reader->ctx, proto->tp);
        return attr->type;
    case OO_ATTR_FLOATS:
        attr->count = (int)proto->n_floats;
        attr->floats = keep_array(reader, proto->floats, proto->n_floats * sizeof(float));
        return true;
    case OO_ATTR_INTS:
        attr->count = (int)proto->n_ints;
        attr->ints = keep_array(reader, proto->ints, proto->n_ints * sizeof(int64_t));
        return true;
    case OO_ATTR_STRINGS:
        attr->count = (int)proto->n_strings;
        attr->strings = oo_decode_strings(reader->ctx, proto->n_strings, proto->strings);
        return true;
    case OO_ATTR_TENSORS:
    case OO_ATTR_GRAPHS:
    case OO_ATTR_SPARSES:
    case OO_ATTR_TYPES:
        read_object_list(reader, owner, scope, attr, proto);
        return true;
    default:
        return false;
    }
}

/* `owner` and `scope` are NULL for a function's default. */
static oo_attr read_attr(model_reader *reader, oo_node *owner, oo_scope *scope,
                         const Onnx__AttributeProto *proto)
{
    oo_attr attr = {.name = keep(reader, proto->name ? proto->name : ""), .kind = kind_of(proto)};
    attr.notes = oo_decode_notes(reader->ctx, &proto->base, proto->doc_string, 0, NULL, NULL);
    if (proto->ref_attr_name && *proto->ref_attr_name)
        attr.reference = keep(reader, proto->ref_attr_name);
    bool known_kind = (unsigned)attr.kind <= OO_ATTR_TYPES;
    if (known_kind && (attr.reference || read_attr_value(reader, owner, scope, &attr, proto)))
        return attr;
    const char *name = oo_quoted(reader->arena, attr.name);
    if (owner)
        oo_fail_at(owner, OO_ERROR_MODEL, "attribute %s has no value of a known type", name);
    oo_fail(reader->ctx, OO_ERROR_MODEL, "the default of function attribute %s has no value", name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void require_distinct_attrs(model_reader *reader, const oo_node *node)
{
    reader->names.count = 0;
    for (int i = 0; i < node->attr_count; i++)
        OO_PUSH(reader->arena, &reader->names, node->attrs[i].name);
    const char **names = reader->names.items;
    qsort((void *)names, (size_t)node->attr_count, sizeof *names, compare_names);
    for (int i = 1; i < node->attr_count; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            oo_fail_at(node, OO_ERROR_MODEL, "attribute %s is given twice",
                       oo_quoted(reader->arena, names[i]));
}

/* Not through oo_set_attr, which searches and copies the whole list each time. */
static void read_attrs(model_reader *reader, oo_node *node, oo_scope *scope,
                       const Onnx__NodeProto *proto)
{
    node->attrs = OO_NEW_ARRAY(reader->ctx->arena, oo_attr, proto->n_attribute);
    for (size_t i = 0; i < proto->n_attribute; i++) {
        node->attrs[i] = read_attr(reader, node, scope, proto->attribute[i]);
        node->attr_count++;
    }
    node->has_subgraphs = oo_subgraph(node, 0) != NULL;
    node->graph->may_nest |= node->has_subgraphs;
    if (node->attr_count > 1)
        require_distinct_attrs(reader, node);
}

static void read_node(model_reader *reader, site at, const Onnx__NodeProto *proto,
                      const oo_notes *notes)
{
    const char *domain = keep(reader, proto->domain);
    const char *op_type = keep(reader, proto->op_type ? proto->op_type : "");
    oo_node *node =
        oo_node_new(at.graph, domain, op_type, (int)proto->n_input, (int)proto->n_output);
    node->name = keep(reader, proto->name);
    node->overload = keep(reader, proto->overload);
    node->notes = notes;
    oo_node_insert(at.graph, node, NULL);
    for (size_t i = 0; i < proto->n_input; i++)
        oo_scope_read(at.scope, node, (int)i, proto->input[i]);
    for (size_t i = 0; i < proto->n_output; i++)
        oo_scope_define(at.scope, node, (int)i, keep(reader, proto->output[i]));
    if (proto->n_attribute)
        read_attrs(reader, node, at.scope, proto);
}

static void read_nodes(model_reader *reader, site at, size_t count, Onnx__NodeProto **protos)
{
    const oo_notes *notes = NULL;
    for (size_t i = 0; i < count; i++) {
        const Onnx__NodeProto *proto = protos[i];
        notes = oo_decode_notes(reader->ctx, &proto->base, proto->doc_string,
                                proto->n_metadata_props, proto->metadata_props, notes);
        read_node(reader, at, proto, notes);
    }
}

static oo_info read_info(const model_reader *reader, const Onnx__ValueInfoProto *proto)
{
    oo_info info = {.type = oo_decode_type(reader->ctx, proto->type)};
    info.notes = OO_DECODE_NOTES(reader->ctx, proto);
    return info;
}

static void read_value_info(model_reader *reader, site at, const Onnx__ValueInfoProto *proto)
{
    oo_scope_declare(at.scope, proto->name, read_info(reader, proto));
}

/* What the walker left out of the main graph. */
static void read_postponed(model_reader *reader, site at)
{
    oo_walker *walker = &reader->walker;
    oo_postponed postponed = oo_postponed_open(walker);
    oo_scope_expect(at.scope, walker->nodes.count);
    for (int i = 0; i < walker->nodes.count; i++) {
        const oo_notes *notes = NULL;
        const Onnx__NodeProto *proto = oo_postponed_node(&postponed, i, &notes);
        read_node(reader, at, proto, notes);
    }
    for (int i = 0; i < walker->value_infos.count; i++) {
        oo_info info = {0};
        const char *name = oo_postponed_value_info(&postponed, i, &info);
        oo_scope_declare(at.scope, name, info);
    }
    oo_arena_close(postponed.scratch);
}

static void read_initializers(model_reader *reader, site at, const Onnx__GraphProto *proto)
{
    for (size_t i = 0; i < proto->n_initializer; i++) {
        oo_tensor *tensor = oo_decode_tensor(&reader->decoder, proto->initializer[i]);
        const char *name = tensor->name;
        tensor->name = NULL;
        oo_scope_initializer(at.scope, name, tensor);
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        const oo_sparse *sparse = oo_decode_sparse(&reader->decoder, proto->sparse_initializer[i]);
        oo_scope_sparse_initializer(at.scope, sparse->values->name, sparse);
    }
}

static void read_graph(model_reader *reader, oo_graph *graph, oo_scope *outer,
                       const Onnx__GraphProto *proto)
{
    site at = {graph, oo_scope_open(reader->arena, outer, graph)};
    graph->name = keep(reader, proto->name);
    graph->notes = OO_DECODE_NOTES(reader->ctx, proto);
    for (size_t i = 0; i < proto->n_input; i++) {
        const char *name = keep(reader, proto->input[i]->name);
        oo_scope_input(at.scope, name, read_info(reader, proto->input[i]));
    }
    read_initializers(reader, at, proto);
    if (graph == reader->model->graph)
        read_postponed(reader, at);
    read_nodes(reader, at, proto->n_node, proto->node);
    for (size_t i = 0; i < proto->n_value_info; i++)
        read_value_info(reader, at, proto->value_info[i]);
    for (size_t i = 0; i < proto->n_output; i++)
        oo_scope_output(at.scope, proto->output[i]->name, read_info(reader, proto->output[i]));
    oo_scope_close(at.scope);
}

static void read_opsets(model_reader *reader, oo_opsets *opsets, size_t count,
                        Onnx__OperatorSetIdProto **protos)
{
    for (size_t i = 0; i < count; i++)
        OO_PUSH(reader->ctx->arena, opsets,
                (oo_opset){keep(reader, protos[i]->domain), protos[i]->version});
}

static void read_function(model_reader *reader, const Onnx__FunctionProto *proto)
{
    oo_arena *arena = reader->ctx->arena;
    const char *domain = oo_same_text(proto->domain, "ai.onnx") ? "" : keep(reader, proto->domain);
    const char *name = keep(reader, proto->name ? proto->name : "");
    const char *overload = keep(reader, proto->overload);
    oo_function *function = oo_add_function(reader->model, domain, name, overload);
    function->notes = OO_DECODE_NOTES(reader->ctx, proto);
    read_opsets(reader, &function->opsets, proto->n_opset_import, proto->opset_import);
    for (size_t i = 0; i < proto->n_attribute; i++)
        OO_PUSH(arena, &function->attr_names, keep(reader, proto->attribute[i]));
    for (size_t i = 0; i < proto->n_attribute_proto; i++)
        OO_PUSH(arena, &function->attr_defaults,
                read_attr(reader, NULL, NULL, proto->attribute_proto[i]));

    site at = {function->body, oo_scope_open(reader->arena, NULL, function->body)};
    for (size_t i = 0; i < proto->n_input; i++)
        oo_scope_input(at.scope, keep(reader, proto->input[i]), (oo_info){0});
    read_nodes(reader, at, proto->n_node, proto->node);
    for (size_t i = 0; i < proto->n_value_info; i++)
        read_value_info(reader, at, proto->value_info[i]);
    for (size_t i = 0; i < proto->n_output; i++)
        oo_scope_output(at.scope, proto->output[i], (oo_info){0});
    oo_scope_close(at.scope);
}

/* A file that is cut between two of the model's fields still parses. */
static void require_essentials(oo_ctx *ctx, const Onnx__ModelProto *proto)
{
    if (!proto->graph)
        oo_fail(ctx, OO_ERROR_MODEL,
                "the file has no graph: it is truncated, or not an ONNX model");
    if (proto->ir_version >= 3 && !proto->n_opset_import)
        oo_fail(ctx, OO_ERROR_MODEL, "the model imports no opset: the file may be truncated");
}

static void read_model(model_reader *reader, const Onnx__ModelProto *proto)
{
    oo_model *model = reader->model;
    model->ir_version = proto->ir_version;
    model->producer_name = keep(reader, proto->producer_name);
    model->producer_version = keep(reader, proto->producer_version);
    model->domain = keep(reader, proto->domain);
    model->model_version = proto->model_version;
    model->has_model_version = proto->has_model_version;
    model->notes = OO_DECODE_NOTES(reader->ctx, proto);
    read_opsets(reader, &model->opsets, proto->n_opset_import, proto->opset_import);
    if (!proto->n_opset_import) /* implied before IR 3 */
        oo_set_opset(reader->ctx, &model->opsets, "", 1);
    read_graph(reader, model->graph, NULL, proto->graph);
    for (size_t i = 0; i < proto->n_functions; i++)
        read_function(reader, proto->functions[i]);
}

oo_model *oo_read_binary(oo_ctx *ctx, const oo_source *source, uint64_t size,
                         oo_data_folder *folder)
{
    model_reader reader = {
        .ctx = ctx, .model = oo_model_new(ctx), .decoder = {ctx, source, folder}};
    reader.arena = oo_arena_open(ctx);
    reader.walker = (oo_walker){.arena = reader.arena, .source = source, .size = size};
    const Onnx__ModelProto *proto =
        oo_unpack(&reader.walker, reader.arena, &onnx__model_proto__descriptor, (oo_span){0, size});
    require_essentials(ctx, proto);
    read_model(&reader, proto);
    oo_arena_close(reader.arena);
    return reader.model;
}
