#include "passes/analysis/weights/exporter_notes.h"

#include "base/buffer.h"
#include "base/strings.h"
#include "ir/graph/embedding_calls.h"
#include "ir/graph/weight_marks.h"

#include <string.h>

#define SIGNATURE_KEY "pkg.torch.export.ExportedProgram.graph_signature"
#define FOLDED_KEY "pkg.onnxscript.optimizer.folded_from"
#define RULE_KEY "pkg.onnxscript.rewriter.rule_name"
#define SCOPES_KEY "pkg.torch.onnx.name_scopes"

static bool starts_with(const char *text, const char *start)
{
    return text && strncmp(text, start, strlen(start)) == 0;
}

/* The next text in single quotes, which `*cursor` is moved past; or NULL. */
static const char *next_quoted(oo_arena *arena, const char **cursor)
{
    const char *open = *cursor ? strchr(*cursor, '\'') : NULL;
    const char *close = open ? strchr(open + 1, '\'') : NULL;
    if (!close)
        return NULL;
    *cursor = close + 1;
    return oo_memdup(arena, open + 1, (size_t)(close - open - 1));
}

/* A line reads: p_fc_weight: PARAMETER target='fc.weight' */
static void read_line(oo_module *module, const char *line)
{
    const char *kind = strchr(line, ':'), *cursor = kind;
    bool is_parameter = starts_with(kind, ": PARAMETER target=");
    if (!is_parameter && !starts_with(kind, ": BUFFER target="))
        return;
    oo_module_tensor *tensor = OO_NEW(module->arena, oo_module_tensor);
    *tensor = (oo_module_tensor){next_quoted(module->arena, &cursor), is_parameter};
    if (!tensor->name)
        return;
    OO_PUSH(module->arena, &module->tensors, tensor);
    *oo_map_name_slot(&module->by_name, tensor->name) = tensor;
    *oo_map_slot(&module->by_placeholder, line, (size_t)(kind - line)) = tensor;
}

oo_module oo_exported_module(oo_arena *arena, const oo_model *model)
{
    const char *text = oo_notes_get(model->graph->notes, SIGNATURE_KEY);
    oo_module module = {arena, text != NULL, {0}, {.arena = arena}, {.arena = arena}};
    while (text && *text) {
        size_t length = strcspn(text, "\n");
        read_line(&module, oo_memdup(arena, text, length));
        text += length + (text[length] != 0);
    }
    return module;
}

bool oo_is_folded(const oo_value *value)
{
    return oo_value_note(value, FOLDED_KEY) != NULL;
}

oo_module_tensors oo_folded_from(const oo_module *module, const oo_value *value)
{
    oo_module_tensors sources = {0};
    const char *cursor = oo_value_note(value, FOLDED_KEY);
    for (const char *name; (name = next_quoted(module->arena, &cursor));) {
        const oo_module_tensor *tensor = oo_map_get_name(&module->by_name, name);
        if (tensor)
            OO_PUSH(module->arena, &sources, tensor);
    }
    return sources;
}

oo_names oo_folded_steps(const oo_module *module, const oo_value *value)
{
    oo_names steps = {0};
    const char *cursor = oo_value_note(value, FOLDED_KEY);
    if (cursor && value->name)
        OO_PUSH(module->arena, &steps, value->name);
    for (const char *name; (name = next_quoted(module->arena, &cursor));)
        if (!oo_map_get_name(&module->by_name, name))
            OO_PUSH(module->arena, &steps, name);
    return steps;
}

void oo_copy_folded_from(oo_value *value, const oo_value *folded)
{
    oo_set_value_note(value, FOLDED_KEY, oo_value_note(folded, FOLDED_KEY));
}

void oo_set_folded_from(oo_value *value, const char *name)
{
    oo_set_value_note(value, FOLDED_KEY,
                      oo_format(oo_graph_ctx(value->graph)->arena, "['%s']", name));
}

/* Moves `*at` to the next name in a call, or to NULL, and returns its length. A call reads:
 * %linear : ... = call_function[target=torch.ops.aten.linear.default](args = (%x, %p_fc_weight)) */
static size_t next_in_call(const char **at)
{
    const char *mark = *at ? strchr(*at, '%') : NULL;
    *at = mark ? mark + 1 : NULL;
    return mark ? strcspn(*at, " ,)]}") : 0;
}

oo_call oo_call_of(oo_arena *arena, const oo_node *node)
{
    oo_call call = {0};
    const char *at = oo_notes_get(node->notes, OO_CALL_KEY);
    for (size_t length = next_in_call(&at); at; length = next_in_call(&at)) {
        const char *name = oo_memdup(arena, at, length);
        if (call.name)
            OO_PUSH(arena, &call.arguments, name);
        else
            call.name = name;
    }
    return call;
}

static void forget_fold(oo_value *value)
{
    if (value && value->info && oo_is_folded(value))
        oo_set_value_note(value, FOLDED_KEY, NULL);
}

/* The call stays, since it also holds an embedding's settings, but its names match no others. */
static void respell_call(oo_node *node)
{
    const char *call = oo_notes_get(node->notes, OO_CALL_KEY);
    if (!call)
        return;
    oo_ctx *ctx = oo_node_ctx(node);
    oo_buffer text = {.arena = ctx->arena};
    for (const char *mark; (mark = strchr(call, '%')); call = mark + 1) {
        oo_append(&text, call, (size_t)(mark - call));
        oo_append_text(&text, "%other_");
    }
    oo_append_text(&text, call);
    node->notes = oo_notes_with(ctx, node->notes, OO_CALL_KEY, oo_buffer_text(&text));
}

static void forget_module(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_INITIALIZER (value, graph)
        forget_fold(value);
    OO_FOR_EACH_NODE (node, graph) {
        forget_fold(oo_result(node, 0));
        respell_call(node);
    }
}

void oo_forget_exported_module(oo_model *model)
{
    oo_visit_model(model, forget_module, NULL);
}

oo_module_tensors oo_called_with(const oo_module *module, const oo_node *node)
{
    oo_module_tensors arguments = {0};
    const char *at = oo_notes_get(node->notes, OO_CALL_KEY);
    for (size_t length = next_in_call(&at); at; length = next_in_call(&at)) {
        const oo_module_tensor *tensor = oo_map_get(&module->by_placeholder, at, length);
        if (tensor)
            OO_PUSH(module->arena, &arguments, tensor);
    }
    return arguments;
}

bool oo_is_call_of(const oo_node *node, const char *function)
{
    static const char lead[] = "target=torch.ops.aten.";
    const char *call = oo_notes_get(node->notes, OO_CALL_KEY);
    const char *target = call ? strstr(call, lead) : NULL;
    return target && starts_with(target + strlen(lead), function) &&
           target[strlen(lead) + strlen(function)] == '.';
}

bool oo_lost_its_bias(const oo_node *node)
{
    const char *rules = oo_notes_get(node->notes, RULE_KEY);
    return rules && strstr(rules, "RemoveOptionalBias");
}

/* ['', 'encoder', 'encoder.dense', 'linear']: the modules, and then the call. */
static const char *layer_from_scopes(oo_arena *arena, const char *scopes)
{
    const char *layer = NULL, *last = NULL;
    for (const char *scope; (scope = next_quoted(arena, &scopes));) {
        layer = last;
        last = scope;
    }
    return layer && *layer ? layer : NULL;
}

/* In /features/features.1/conv/Conv, an item of a container repeats the container's name. */
static const char *layer_from_name(oo_arena *arena, const char *name)
{
    oo_buffer path = {.arena = arena};
    const char *previous = NULL;
    size_t previous_size = 0;
    name += *name == '/';
    for (const char *end; (end = strchr(name, '/')); name = end + 1) {
        bool repeats =
            previous && strncmp(name, previous, previous_size) == 0 && name[previous_size] == '.';
        const char *start = repeats ? name + previous_size : name;
        oo_appendf(&path, "%s%.*s", previous && !repeats ? "." : "", (int)(end - start), start);
        previous = name;
        previous_size = (size_t)(end - name);
    }
    return path.size ? oo_buffer_text(&path) : NULL;
}

const char *oo_layer_of(oo_arena *arena, const oo_node *node)
{
    const char *scopes = oo_notes_get(node->notes, SCOPES_KEY);
    if (scopes)
        return layer_from_scopes(arena, scopes);
    return node->name ? layer_from_name(arena, node->name) : NULL;
}

bool oo_has_made_up_name(const oo_value *value)
{
    return oo_is_folded(value) || starts_with(value->name, "onnx::") ||
           starts_with(value->name, "/") || starts_with(value->name, "val_") ||
           (value->name && !value->name[strspn(value->name, "0123456789_v")]);
}

bool oo_is_merged_alias(const oo_node *node)
{
    if (!node || node->op != OO_OP_Identity || !starts_with(node->name, "Identity_"))
        return false;
    const oo_value *source = oo_input(node, 0);
    return source->initializer && !node->graph->owner && !oo_is_graph_output(oo_result(node, 0));
}
