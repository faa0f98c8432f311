#include "passes/adapters/layer_names.h"

#include "base/strings.h"
#include "passes/analysis/weights/module_names.h"

#include <string.h>

const char *oo_with_last_word(oo_arena *arena, const char *name, const char *word)
{
    return oo_format(arena, "%.*s%s", (int)(oo_last_word(name) - name), name, word);
}

bool oo_ends_with_words(const char *name, const char *ending)
{
    size_t size = strlen(name), tail = strlen(ending);
    return tail <= size && strcmp(name + size - tail, ending) == 0 &&
           (tail == size || name[size - tail - 1] == '.');
}

const char *oo_without_start(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0 ? name + strlen(start) : name;
}

static bool is_builders(const oo_value *weight)
{
    const char *producer = weight->graph->model->producer_name;
    return strstr(weight->name, ".MatMul.") || (producer && oo_glob_matches("*-genai", producer));
}

bool oo_is_from_builder(const oo_layer *layer)
{
    return is_builders(layer->weight);
}

bool oo_is_builders_invention(const oo_value *weight, const char *name)
{
    static const char *const blocks[] = {".moe.", ".linear_attn.", ".cross_attn."};
    for (int i = 0; is_builders(weight) && i < OO_COUNT(blocks); i++)
        if (strstr(name, blocks[i]))
            return true;
    return false;
}

bool oo_is_optimizers_qkv(const char *name)
{
    return strstr(name, "_qkv_weight") || strstr(name, "QKV_Weight");
}

bool oo_is_module_name(const char *name)
{
    return !strpbrk(name, ":/") && !oo_glob_matches("val_*", name) && !oo_is_optimizers_qkv(name);
}

/* One layer. */

/* The module of a tensor such as "dense.weight_quantized" or "dense.MatMul.qweight"; or NULL. */
static const char *owner_of(oo_arena *arena, const char *tensor, const char *word)
{
    const char *end = tensor && *tensor != '/' ? strstr(tensor, ".MatMul.") : NULL;
    for (const char *at = tensor; !end && at && *tensor != '/' && (at = strchr(at, '.')); at++)
        if (strncmp(oo_without_start(at + 1, "q"), word, strlen(word)) == 0)
            end = at;
    return end ? oo_memdup(arena, tensor, (size_t)(end - tensor)) : NULL;
}

/* That of the node, or of its result where an optimiser has renamed the node. */
static const char *path_of(oo_arena *arena, const oo_projection *p)
{
    const char *path = oo_layer_of(arena, p->node);
    const oo_value *results[] = {oo_result(p->node, 0), p->result};
    for (int i = 0; !path && i < OO_COUNT(results); i++)
        if (results[i] && results[i]->name && *results[i]->name == '/')
            path = oo_layer_of(arena, &(oo_node){.name = results[i]->name});
    return path;
}

/* A bias keeps its name, also where it has been fused into the next node. */
static const char *owner_of_bias(oo_arena *arena, const oo_projection *p, const char *path)
{
    const oo_node *next = p->result && !p->bias ? oo_sole_reader(p->result) : NULL;
    for (int i = 0; i < (next ? next->input_count : 1); i++) {
        const oo_value *bias = next ? oo_input(next, i) : p->bias;
        const char *owner = bias ? owner_of(arena, bias->name, "bias") : NULL;
        if (owner && (path ? oo_ends_with_words(owner, oo_last_word(path)) : !next))
            return owner;
    }
    return NULL;
}

static const char *owner_of_weight(const oo_module *module, const oo_value *weight)
{
    oo_module_tensors sources = oo_folded_from(module, weight);
    const char *name = sources.count == 1 ? sources.items[0]->name : oo_kept_module_name(weight);
    return owner_of(module->arena, name ? name : weight->name, "weight");
}

typedef struct {
    const char *path;  /* which lacks the modules that were never called */
    const char *owner; /* of its weight or bias */
} evidence;

static evidence gather(const oo_module *module, const oo_layer *layer)
{
    const oo_projection *p = &layer->readers.items[0];
    evidence found = {path_of(module->arena, p), owner_of_weight(module, layer->weight)};
    /* A tied head has the embedding's weight. */
    if (found.owner && found.path && !strstr(found.owner, oo_last_word(found.path)) &&
        oo_operator_of(p->node)->linear.use != OO_ATTENDS_TO_PRODUCT)
        found.owner = NULL;
    if (!found.owner)
        found.owner = owner_of_bias(module->arena, p, found.path);
    return found;
}

/* What the layers beside it show that this one's path lacks at its start. */
static const char *completed_path(oo_arena *arena, const evidence *all, int count, const char *path)
{
    const char *dot = strchr(path, '.');
    if (!dot)
        return path;
    size_t two_words = (size_t)(dot - path) + strcspn(dot + 1, ".") + 2;
    for (int i = 0; i < count; i++)
        if (all[i].owner && all[i].path && strncmp(all[i].path, path, two_words) == 0 &&
            oo_ends_with_words(all[i].owner, all[i].path))
            return oo_format(arena, "%.*s%s", (int)(strlen(all[i].owner) - strlen(all[i].path)),
                             all[i].owner, path);
    return path;
}

static const char *with_self_attn(oo_arena *arena, const char *name)
{
    const char *at = strstr(name, ".attn.");
    return at ? oo_format(arena, "%.*s.self_%s", (int)(at - name), name, at + 1) : name;
}

/* All layers. */

/* Those without a path, such as a head that a pass has added, have no say. */
static bool all_start_with(oo_layers layers, const char *start)
{
    bool any = false;
    for (int i = 0; i < layers.count; i++) {
        const char *name = layers.items[i]->full_name, *rest = oo_without_start(name, start);
        if (layers.items[i]->is_table || name == layers.items[i]->weight->name)
            continue;
        if (rest == name)
            return false;
        any |= oo_glob_matches("*?.0.*", rest);
    }
    return any;
}

/* People export a module of their own that holds the published one. */
static const char *wrapper_of(oo_arena *arena, oo_layers layers)
{
    for (int i = 0; i < layers.count; i++) {
        const char *name = layers.items[i]->full_name;
        if (!oo_ends_with_words(name, "lm_head"))
            continue;
        const char *start = oo_with_last_word(arena, name, "");
        return *start && all_start_with(layers, start) ? start : "";
    }
    static const char *const holders[] = {"0.auto_model.", "auto_model.", "_orig_mod.", "module.",
                                          "model."};
    const char *wrapper = "";
    for (int i = 0; i < OO_COUNT(holders); i++)
        for (const char *longer;
             all_start_with(layers, longer = oo_format(arena, "%s%s", wrapper, holders[i]));)
            wrapper = longer;
    return wrapper;
}

/* A wrapper that calls a decoder's blocks and its head itself leaves out what holds the blocks. */
static const char *with_holder(oo_arena *arena, const char *name)
{
    if (oo_glob_matches("layers.*", name))
        return oo_format(arena, "model.%s", name);
    return oo_glob_matches("h.*", name) ? oo_format(arena, "transformer.%s", name) : name;
}

/* The builder gives most layers Llama's names. One that it leaves alone tells the family. */
static const struct {
    const char *telltale, *built, *original;
} renamed_by_builder[] = {
    {"conv.in_proj", "mlp.gate_proj", "feed_forward.w1"}, /* LFM2 */
    {"conv.in_proj", "mlp.down_proj", "feed_forward.w2"},
    {"conv.in_proj", "mlp.up_proj", "feed_forward.w3"},
    {"conv.in_proj", "self_attn.o_proj", "self_attn.out_proj"},
    {"mlp.fc1", "self_attn.o_proj", "self_attn.dense"}, /* Phi-1 and Phi-2 */
};

static void undo_renaming(oo_arena *arena, oo_layers layers)
{
    for (int k = 0; k < OO_COUNT(renamed_by_builder); k++) {
        const char *built = renamed_by_builder[k].built;
        bool applies = false;
        for (int i = 0; i < layers.count; i++)
            applies |= oo_glob_matches("model.layers.*", layers.items[i]->full_name) &&
                       oo_ends_with_words(layers.items[i]->name, renamed_by_builder[k].telltale);
        for (int i = 0; applies && i < layers.count; i++) {
            oo_layer *layer = layers.items[i];
            if (oo_is_from_builder(layer) && oo_ends_with_words(layer->name, built))
                layer->name = oo_format(arena, "%.*s%s", (int)(strlen(layer->name) - strlen(built)),
                                        layer->name, renamed_by_builder[k].original);
        }
    }
}

void oo_name_layers(const oo_weight_survey *survey, oo_layers *layers)
{
    oo_arena *arena = survey->module.arena;
    evidence *all = OO_NEW_ARRAY(arena, evidence, layers->count);
    for (int i = 0; i < layers->count; i++)
        all[i] = gather(&survey->module, layers->items[i]);
    bool has_lm_head = false;
    for (int i = 0; i < layers->count; i++) {
        oo_layer *layer = layers->items[i];
        layer->full_name = all[i].owner  ? all[i].owner
                           : all[i].path ? completed_path(arena, all, layers->count, all[i].path)
                                         : layer->weight->name;
        has_lm_head |= oo_ends_with_words(layer->full_name, "lm_head");
    }
    layers->wrapper = wrapper_of(arena, *layers);
    for (int i = 0; i < layers->count; i++) {
        oo_layer *layer = layers->items[i];
        layer->name = oo_without_start(layer->full_name, layers->wrapper);
        if (has_lm_head)
            layer->name = with_holder(arena, layer->name);
        if (oo_is_from_builder(layer))
            layer->name = with_self_attn(arena, layer->name);
    }
    undo_renaming(arena, *layers);
}

const char *oo_name_of_part(oo_arena *arena, const oo_layer *layer, int part)
{
    return oo_with_last_word(arena, layer->name, layer->parts[part].name);
}
