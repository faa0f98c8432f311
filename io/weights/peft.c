#include "io/weights/peft.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/map.h"
#include "base/strings.h"
#include "io/detect.h"
#include "io/files/file_source.h"
#include "io/files/path.h"
#include "io/files/transaction.h"
#include "io/weights/name_pattern.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define WRAPPER "base_model.model."
#define TENSORS_FILE "adapter_model.safetensors"

enum {
    DEFAULT_ALPHA = 8,
    LARGEST_CONFIG = 1 << 20,
};

static const char *config_beside(oo_arena *arena, const char *tensors)
{
    return oo_format(arena, "%s/adapter_config.json", oo_path_folder(arena, tensors));
}

/* Reading. */

static _Noreturn void refuse(oo_arena *arena, const char *file, const char *why, const char *hint)
{
    oo_raise(oo_arena_ctx(arena), (oo_diagnostic){.status = OO_ERROR_MODEL,
                                                  .file = file,
                                                  .message = "cannot use this adapter",
                                                  .why = why,
                                                  .hint = hint});
}

static void require_plain_lora(oo_arena *arena, const char *path, const oo_json_value *config)
{
    static const char *const variants[] = {"use_dora",          "use_qalora",
                                           "use_bdlora",        "lora_bias",
                                           "arrow_config",      "kasa_config",
                                           "layer_replication", "alora_invocation_tokens",
                                           "target_parameters", "trainable_token_indices"};
    static const char *const starts_that_rewrite[] = {"pissa*", "olora",   "corda",
                                                      "loftq",  "lora_ga", "astra"};
    const char *type = oo_json_get_string(config, "peft_type");
    if (type && strcmp(type, "LORA") != 0)
        refuse(arena, path,
               oo_format(arena, "its peft_type is %s, not LORA", oo_quoted(arena, type)), NULL);
    for (int i = 0; i < OO_COUNT(variants); i++)
        if (oo_json_is_set(oo_json_get(config, variants[i])))
            refuse(arena, path,
                   oo_format(arena, "it sets %s, and only plain LoRA is supported", variants[i]),
                   NULL);
    const char *start = oo_json_get_string(config, "init_lora_weights");
    for (int i = 0; start && i < OO_COUNT(starts_that_rewrite); i++)
        if (oo_glob_matches(starts_that_rewrite[i], start))
            refuse(arena, path,
                   oo_format(arena, "init_lora_weights is %s, which changes the base weights too",
                             oo_quoted(arena, start)),
                   "have PEFT convert it to plain LoRA while saving");
}

/* NULL if there is none, and none is needed. */
/* NULL if there is no such file. */
static const oo_json_value *read_object(oo_arena *arena, oo_json *json, const char *path)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    if (stat(path, &(struct stat){0}) != 0)
        return NULL;
    uint64_t size = 0;
    const oo_source *source = oo_open_input(ctx, path, OO_FILE_WEIGHTS, &size);
    if (size > LARGEST_CONFIG)
        refuse(arena, path, "it passes the limit of 1 MiB", NULL);
    char *text = oo_alloc_raw(arena, size);
    source->read(ctx, source, 0, size, text);
    oo_refuse_utf16(ctx, path, "JSON", (oo_bytes){text, size});
    const oo_json_value *object = oo_json_parse(json, ctx, text, size);
    if (!oo_json_is_object(object))
        refuse(arena, path, object ? "it is no JSON object" : "it is not valid JSON", NULL);
    return object;
}

static const oo_json_value *read_config(oo_arena *arena, oo_json *json, const char *path,
                                        bool is_needed)
{
    const oo_json_value *config = read_object(arena, json, path);
    if (config)
        require_plain_lora(arena, path, config);
    else if (is_needed)
        refuse(arena, path, "this file is missing, so the scale is not known",
               "give it with alpha=");
    return config;
}

const char *oo_built_model_type(oo_arena *arena, const char *model)
{
    oo_json json;
    const oo_json_value *config = read_object(
        arena, &json, oo_format(arena, "%s/genai_config.json", oo_path_folder(arena, model)));
    if (!config)
        return NULL;
    const char *type = oo_strdup(arena, oo_json_get_string(oo_json_get(config, "model"), "type"));
    oo_json_close(&json);
    return type;
}

static double alpha_of(oo_arena *arena, const char *path, const oo_json_value *config,
                       const char *layer)
{
    const oo_json_value *given = oo_json_get(config, "lora_alpha");
    oo_json_members patterns = oo_json_members_of(oo_json_get(config, "alpha_pattern"));
    for (int i = 0; i < patterns.count; i++) {
        const char *pattern = patterns.items[i].name;
        if (!oo_is_plain_pattern(pattern))
            refuse(arena, path,
                   oo_format(arena, "the key %s of alpha_pattern is too intricate",
                             oo_quoted(arena, pattern)),
                   "list the layers there one by one");
        if (oo_pattern_ends_name(arena, pattern, layer)) {
            given = patterns.items[i].value;
            break;
        }
    }
    double alpha = DEFAULT_ALPHA;
    if (given && (!oo_json_is_number(given, &alpha) || !isfinite((float)alpha)))
        refuse(arena, path,
               oo_format(arena, "the alpha of %s is no finite number", oo_quoted(arena, layer)),
               NULL);
    return alpha;
}

/* Tensors of another rank mean that the configuration, and so the scale, is another adapter's. */
static void require_rank(oo_arena *arena, const char *path, const oo_json_value *config,
                         const oo_peft_layer *pair)
{
    int64_t rank = 0;
    if (oo_json_is_int(oo_json_get(config, "r"), &rank) && rank != pair->a->dims[0] &&
        !oo_json_is_set(oo_json_get(config, "rank_pattern")))
        refuse(arena, path,
               oo_format(arena, "its r is %" PRId64 ", but the tensors of %s have rank %" PRId64,
                         rank, oo_quoted(arena, pair->layer), pair->a->dims[0]),
               "put the adapter's own configuration beside it, or give the scale with alpha=");
}

static const char *without(oo_arena *arena, const char *name, const char *part)
{
    const char *at = strstr(name, part);
    return at ? oo_format(arena, "%.*s%s", (int)(at - name), name, at + strlen(part)) : name;
}

static void take_tensor(oo_arena *arena, oo_peft_adapter *adapter, oo_map *places,
                        oo_named_tensor entry)
{
    const char *name = without(arena, entry.name, WRAPPER), *mark = strstr(name, ".lora_");
    if (!oo_dtype_is_differentiable(entry.tensor->dtype))
        refuse(arena, adapter->path,
               oo_format(arena, "%s is no float tensor", oo_quoted(arena, entry.name)), NULL);
    /* With bias="all", the biases of a module that is saved whole are there under these too. */
    if (strstr(name, ".modules_to_save.") || strstr(name, ".original_module."))
        return;
    if (!mark) {
        OO_PUSH(arena, &adapter->others,
                (oo_named_tensor){without(arena, name, ".base_layer"), entry.tensor});
        return;
    }
    bool is_a = oo_glob_matches(".lora_A.*weight", mark);
    if ((!is_a && !oo_glob_matches(".lora_B.*weight", mark)) || entry.tensor->rank != 2)
        refuse(arena, adapter->path,
               oo_format(arena, "%s is no lora_A or lora_B of a linear layer",
                         oo_quoted(arena, entry.name)),
               NULL);
    const char *layer = oo_memdup(arena, name, (size_t)(mark - name));
    void **slot = oo_map_name_slot(places, layer);
    if (!*slot) {
        adapter->layers.items[adapter->layers.count].layer = layer;
        *slot = &adapter->layers.items[adapter->layers.count++];
    }
    oo_peft_layer *pair = *slot;
    const oo_tensor **matrix = is_a ? &pair->a : &pair->b;
    if (*matrix)
        refuse(arena, adapter->path,
               oo_format(arena, "it has several adapters for %s", oo_quoted(arena, layer)), NULL);
    *matrix = entry.tensor;
}

static const char *tensors_in(oo_arena *arena, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return path;
    const char *file = oo_format(arena, "%s/" TENSORS_FILE, path);
    if (stat(file, &status) != 0)
        refuse(arena, path, "the folder has no " TENSORS_FILE,
               "save it with safe_serialization=True");
    return file;
}

oo_peft_adapter oo_read_peft(oo_arena *arena, const char *path, double alpha)
{
    oo_peft_adapter adapter = {.path = tensors_in(arena, path)};
    oo_named_tensors tensors = oo_read_safetensors(oo_arena_ctx(arena), adapter.path);
    const char *config_path = config_beside(arena, adapter.path);
    oo_json json;
    const oo_json_value *config = read_config(arena, &json, config_path, alpha == 0);
    oo_map places = {.arena = arena};
    adapter.layers.items = OO_NEW_ARRAY(arena, oo_peft_layer, tensors.count);
    adapter.layers.capacity = tensors.count;
    for (int i = 0; i < tensors.count; i++)
        take_tensor(arena, &adapter, &places, tensors.items[i]);
    if (!adapter.layers.count)
        refuse(arena, adapter.path, "it has no tensor called LAYER.lora_A.weight", NULL);
    for (int i = 0; i < adapter.layers.count; i++) {
        oo_peft_layer *pair = &adapter.layers.items[i];
        if (!pair->a || !pair->b || pair->a->dims[0] < 1 || pair->a->dims[0] != pair->b->dims[1])
            refuse(arena, adapter.path,
                   oo_format(arena, "%s lacks a lora_A and a lora_B of one rank",
                             oo_quoted(arena, pair->layer)),
                   NULL);
        if (alpha == 0)
            require_rank(arena, config_path, config, pair);
        pair->alpha = alpha != 0 ? alpha : alpha_of(arena, config_path, config, pair->layer);
        if (oo_json_is_set(oo_json_get(config, "use_rslora")))
            pair->alpha *= sqrt((double)pair->a->dims[0]);
    }
    if (config)
        oo_json_close(&json);
    return adapter;
}

/* Writing. */

static const char *exact_pattern(oo_arena *arena, const char *layer)
{
    oo_buffer pattern = {.arena = arena};
    oo_append_text(&pattern, "^");
    for (; *layer; layer++)
        oo_appendf(&pattern, "%s%c", strchr("\\.^$*+?()[]{}|", *layer) ? "\\" : "", *layer);
    return oo_buffer_text(&pattern);
}

static void add_alpha(oo_json *json, oo_json_value *object, const char *key, double alpha)
{
    if (alpha == floor(alpha) && fabs(alpha) < INT32_MAX)
        oo_json_add_int(json, object, key, (int64_t)alpha);
    else
        oo_json_add_number(json, object, key, alpha);
}

static void describe_layers(oo_json *json, oo_json_value *root, const oo_peft_adapter *adapter)
{
    const oo_peft_layer *first = adapter->layers.items;
    oo_json_add_int(json, root, "r", first->a->dims[0]);
    add_alpha(json, root, "lora_alpha", first->alpha);
    oo_json_value *targets = oo_json_add_array(json, root, "target_modules");
    oo_json_value *ranks = oo_json_add_object(json, root, "rank_pattern");
    oo_json_value *alphas = oo_json_add_object(json, root, "alpha_pattern");
    bool is_conv1d = false;
    for (const oo_peft_layer *pair = first; pair < first + adapter->layers.count; pair++) {
        oo_json_add_string(json, targets, NULL, pair->layer);
        if (pair->a->dims[0] != first->a->dims[0])
            oo_json_add_int(json, ranks, exact_pattern(json->arena, pair->layer), pair->a->dims[0]);
        if (pair->alpha != first->alpha)
            add_alpha(json, alphas, exact_pattern(json->arena, pair->layer), pair->alpha);
        is_conv1d |= oo_glob_matches("*.c_attn", pair->layer);
    }
    oo_json_add_bool(json, root, "fan_in_fan_out", is_conv1d);
}

static const char *module_of(oo_arena *arena, const char *tensor)
{
    const char *dot = strrchr(tensor, '.');
    return oo_memdup(arena, tensor, dot ? (size_t)(dot - tensor) : 0);
}

/* A module whose weight is there is saved whole. A bias alone stays in the layer that PEFT wraps.
 */
static void add_others(oo_json *json, oo_json_value *root, const oo_peft_adapter *adapter,
                       oo_named_tensors *tensors)
{
    oo_arena *arena = json->arena;
    oo_map whole = {.arena = arena}, adapted = {.arena = arena};
    oo_json_value *modules = NULL;
    for (int i = 0; i < adapter->layers.count; i++)
        *oo_map_name_slot(&adapted, adapter->layers.items[i].layer) = arena;
    for (int i = 0; i < adapter->others.count; i++) {
        const char *name = adapter->others.items[i].name, *module = module_of(arena, name);
        if (!oo_glob_matches("*.weight", name) || oo_map_get_name(&adapted, module))
            continue;
        modules = modules ? modules : oo_json_add_array(json, root, "modules_to_save");
        oo_json_add_string(json, modules, NULL, module);
        *oo_map_name_slot(&whole, module) = arena;
    }
    bool has_bias = false;
    for (int i = 0; i < adapter->others.count; i++) {
        oo_named_tensor entry = adapter->others.items[i];
        const char *module = module_of(arena, entry.name), *own = entry.name + strlen(module);
        has_bias |= !oo_map_get_name(&whole, module);
        entry.name = oo_format(arena, WRAPPER "%s%s%s", module,
                               oo_map_get_name(&adapted, module) ? ".base_layer" : "", own);
        OO_PUSH(arena, tensors, entry);
    }
    oo_json_add_string(json, root, "bias", has_bias ? "all" : "none");
}

/* Under another name, the tensors would share their folder's configuration with another adapter. */
static const char *tensors_to_write(oo_arena *arena, const char *path)
{
    if (!oo_path_ends_with(path, ".safetensors"))
        return oo_format(arena, "%s/" TENSORS_FILE, path);
    if (strcmp(oo_path_name(path), TENSORS_FILE) != 0)
        oo_raise(oo_arena_ctx(arena),
                 (oo_diagnostic){.status = OO_ERROR_USAGE,
                                 .file = path,
                                 .message = "an adapter for PEFT needs a folder of its own",
                                 .why = "it is two files, " TENSORS_FILE " and adapter_config.json",
                                 .hint = "name a folder, or NAME.onnx_adapter"});
    return path;
}

void oo_write_peft(oo_arena *arena, const oo_peft_adapter *adapter)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    const char *path = tensors_to_write(arena, adapter->path);
    oo_named_tensors tensors = {0};
    for (int i = 0; i < adapter->layers.count; i++) {
        const oo_peft_layer *pair = &adapter->layers.items[i];
        OO_PUSH(
            arena, &tensors,
            (oo_named_tensor){oo_format(arena, WRAPPER "%s.lora_A.weight", pair->layer), pair->a});
        OO_PUSH(
            arena, &tensors,
            (oo_named_tensor){oo_format(arena, WRAPPER "%s.lora_B.weight", pair->layer), pair->b});
    }
    oo_json json;
    oo_json_value *root = oo_json_open(&json, ctx);
    oo_json_add_string(&json, root, "peft_type", "LORA");
    oo_json_add_bool(&json, root, "inference_mode", true);
    describe_layers(&json, root, adapter);
    add_others(&json, root, adapter, &tensors);

    oo_transaction_add_folder(ctx->transaction, oo_path_folder(arena, path));
    oo_write_safetensors(ctx, path, tensors, &(oo_property){"format", "pt"}, 1);
    const char *text = oo_format(arena, "%s\n", oo_json_text(arena, root));
    oo_output_file *file =
        oo_transaction_add(ctx->transaction, config_beside(arena, path), OO_FILE_WEIGHTS);
    oo_output_file_write(file, text, strlen(text));
    oo_output_file_finish(file);
    oo_json_close(&json);
}
