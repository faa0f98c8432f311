#include "base/strings.h"
#include "io/binary/binary.h"
#include "io/detect.h"
#include "io/files/file_source.h"
#include "io/files/path.h"
#include "io/text/text.h"
#include "io/unmodelled_fields.h"
#include "ir/graph/edit.h"
#include "ir/graph/signature.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"

#include <inttypes.h>
#include <string.h>

/* onnx.checker accepts only the empty spelling of the default domain. */
static const char *respelled(const char *domain)
{
    return oo_same_text(domain, "ai.onnx") ? "" : domain;
}

static void finish_imports(oo_ctx *ctx, oo_opsets *opsets)
{
    for (int i = 0; i < opsets->count; i++) {
        oo_opset *import = &opsets->items[i];
        import->domain = respelled(import->domain);
        if (import->version < 0 || import->version > INT32_MAX)
            oo_fail(ctx, OO_ERROR_MODEL,
                    "domain %s is imported at %" PRId64 ", which is no version",
                    oo_quoted(ctx->arena, import->domain), import->version);
    }
}

/* onnxruntime runs its own operators without an import, so some tools leave that out. */
static void import_missing_domain(const oo_node *node)
{
    static const char standard[] = "ai.onnx";
    oo_model *model = node->graph->model;
    oo_opsets *imports = oo_graph_opsets(node->graph);
    if (oo_is_default_domain(node->domain) || !strncmp(node->domain, standard, strlen(standard)) ||
        oo_opset_version(imports, node->domain))
        return;
    if (!oo_opset_version(&model->opsets, node->domain)) {
        oo_warn(model->ctx, "domain %s has no opset import, so version 1 is imported",
                oo_quoted(model->ctx->arena, node->domain));
        oo_set_opset(model->ctx, &model->opsets, node->domain, 1);
    }
    oo_set_opset(model->ctx, imports, node->domain, oo_opset_version(&model->opsets, node->domain));
}

static void resolve_nodes(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph) {
        node->domain = respelled(node->domain);
        import_missing_domain(node);
        oo_node_resolve(node);
    }
}

static void warn_of_newer_opsets(oo_graph *graph, void *warned)
{
    OO_FOR_EACH_NODE (node, graph) {
        const char *domain = oo_is_default_domain(node->domain) ? "ai.onnx" : node->domain;
        if (node->schema || oo_map_get_name(warned, domain) || !oo_is_past_tables(node))
            continue;
        *oo_map_name_slot(warned, domain) = node;
        oo_warn(oo_graph_ctx(graph),
                "opset %" PRId64 " of %s is newer than %d, the newest that onnxopt knows, so its "
                "operators count as unknown and pass through as they are",
                oo_opset_version(oo_graph_opsets(graph), node->domain), domain,
                oo_newest_known_opset(node->domain));
    }
}

static oo_model *finish(oo_model *model)
{
    if (model->ir_version < 0)
        oo_fail(model->ctx, OO_ERROR_MODEL, "the ir_version is negative");
    finish_imports(model->ctx, &model->opsets);
    for (int i = 0; i < model->functions.count; i++)
        finish_imports(model->ctx, &model->functions.items[i]->opsets);
    oo_visit_model(model, resolve_nodes, NULL);
    oo_sort_graph(model->graph);
    for (int i = 0; i < model->functions.count; i++)
        oo_sort_graph(model->functions.items[i]->body);
    oo_pin_named_values(model);
    oo_verify(model);
    oo_signature_read(model);
    oo_visit_model(model, warn_of_newer_opsets, &(oo_map){.arena = model->ctx->arena});
    return model;
}

static oo_model *read_text(oo_ctx *ctx, const oo_source *source, uint64_t size,
                           oo_data_folder *folder)
{
    oo_arena *arena = oo_arena_open(ctx);
    char *text = oo_alloc_raw(arena, size + 1);
    source->read(ctx, source, 0, size, text);
    text[size] = '\0';
    oo_model *model = oo_parse_text(ctx, text, size, ctx->file, folder);
    oo_arena_close(arena);
    return model;
}

static oo_model *load(oo_ctx *ctx, const oo_source *source, uint64_t size, const char *folder,
                      const char *path)
{
    oo_data_folder *data = oo_data_folder_new(ctx, folder, path);
    if (oo_holds_text(ctx, source, size))
        return finish(read_text(ctx, source, size, data));
    return finish(oo_read_binary(ctx, source, size, data));
}

static oo_model *load_file(oo_ctx *ctx, const char *path, oo_file_role role)
{
    bool is_stdin = strcmp(path, "-") == 0;
    ctx->file = is_stdin ? "<stdin>" : oo_strdup(ctx->arena, path);
    uint64_t size = 0;
    const oo_source *source = oo_open_input(ctx, path, role, &size);
    if (!oo_path_has_folder(path))
        return load(ctx, source, size, NULL, NULL);
    return load(ctx, source, size, oo_path_folder(ctx->arena, path), path);
}

oo_model *oo_load_file(oo_ctx *ctx, const char *path)
{
    return load_file(ctx, path, OO_FILE_MODEL);
}

oo_model *oo_load_second_file(oo_ctx *ctx, const char *path)
{
    const char *first = ctx->file;
    oo_model *model = load_file(ctx, path, OO_FILE_OTHER);
    model->file = ctx->file;
    ctx->file = first;
    return model;
}

oo_model *oo_load_memory(oo_ctx *ctx, const void *data, size_t size, const char *name,
                         const char *folder)
{
    ctx->file = oo_strdup(ctx->arena, name);
    return load(ctx, oo_memory_source(ctx->arena, data), size, folder, NULL);
}
