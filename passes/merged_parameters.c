/* Two habits of exporters that change what training does while inference stays the same. */
#include "passes/parameters.h"

#include "ir/words.h"

#include <string.h>

enum {
    SAMPLES = 8
};

/* A warning for each pair would run to hundreds of lines. */
typedef struct {
    const oo_value *first, *second;
    int count;
} findings;

static void note(findings *found, const oo_value *first, const oo_value *second)
{
    if (found->count++ == 0) {
        found->first = first;
        found->second = second;
    }
}

static const char *name_pair(oo_arena *arena, const findings *found)
{
    const char *first = oo_quoted(arena, found->first->name ? found->first->name : "");
    const char *second = oo_quoted(arena, found->second->name ? found->second->name : "");
    if (found->count == 1)
        return oo_format(arena, "%s and %s", first, second);
    return oo_format(arena, "%s and %s (one of %d such pairs)", first, second, found->count);
}

/* The TorchScript exporter keeps one of several equal weights, and derives the rest by Identity. */
static void find_aliases(findings *found, const oo_value *value)
{
    if (oo_exported_kind(value) || value->use_count < 2)
        return;
    OO_FOR_EACH_USE (use, value) {
        if (!use->node || use->node->op != OO_OP_Identity || use->node->graph != value->graph)
            continue;
        const oo_value *alias = oo_result(use->node, 0);
        if (alias && !oo_is_graph_output(alias))
            note(found, value, alias);
    }
}

static uint64_t element_bits(oo_ctx *ctx, const oo_tensor *matrix, int64_t row, int64_t column)
{
    size_t width = oo_payload_size(matrix->dtype, 1);
    uint64_t bits = 0;
    oo_tensor_read(ctx, matrix, (uint64_t)(row * matrix->dims[1] + column) * width, width, &bits);
    return bits;
}

/* What a matrix shares with its transpose. False if the diagonal is too regular to tell by. */
static bool fingerprint(oo_ctx *ctx, const oo_tensor *matrix, uint64_t key[SAMPLES + 2])
{
    int64_t shorter = matrix->dims[0] < matrix->dims[1] ? matrix->dims[0] : matrix->dims[1];
    bool varies = false;
    for (int i = 0; i < SAMPLES; i++) {
        int64_t at = (shorter - 1) * i / (SAMPLES - 1);
        key[i] = element_bits(ctx, matrix, at, at);
        varies = varies || key[i] != key[0];
    }
    key[SAMPLES] = (uint64_t)matrix->count;
    key[SAMPLES + 1] = matrix->dtype;
    return varies;
}

static bool samples_agree(oo_ctx *ctx, const oo_tensor *a, const oo_tensor *b, bool transposed)
{
    if (a->dims[0] != b->dims[transposed])
        return false;
    for (int i = 0; i < SAMPLES; i++) {
        int64_t at[2] = {(a->dims[0] - 1) * i / (SAMPLES - 1),
                         (a->dims[1] - 1) * (SAMPLES - 1 - i) / (SAMPLES - 1)};
        if (element_bits(ctx, a, at[0], at[1]) !=
            element_bits(ctx, b, at[transposed], at[!transposed]))
            return false;
    }
    return true;
}

static void find_twin(findings *found, oo_map *seen, oo_value *value)
{
    oo_ctx *ctx = oo_arena_ctx(seen->arena);
    const oo_tensor *matrix = value->initializer;
    if (!matrix || matrix->rank != 2 || matrix->count == 0 ||
        !oo_dtype_is_differentiable(matrix->dtype) || !oo_tensor_available(ctx, matrix))
        return;
    if (!matrix->data && matrix->source->computed)
        return; /* each sample would cost the whole tensor */
    uint64_t key[SAMPLES + 2];
    if (!fingerprint(ctx, matrix, key))
        return;
    void **slot = oo_map_slot(seen, key, sizeof key);
    const oo_value *earlier = *slot;
    if (!earlier)
        *slot = value;
    else if (samples_agree(ctx, earlier->initializer, matrix, false) ||
             samples_agree(ctx, earlier->initializer, matrix, true))
        note(found, earlier, value);
}

void oo_warn_of_merged_parameters(oo_model *model, oo_values chosen)
{
    oo_arena *arena = oo_arena_open(model->ctx);
    oo_map seen = {.arena = arena};
    findings merged = {0};
    findings twins = {0};
    for (int i = 0; i < chosen.count; i++) {
        find_aliases(&merged, chosen.items[i]);
        find_twin(&twins, &seen, chosen.items[i]);
    }
    if (merged.count)
        oo_warn(model->ctx,
                "the exporter seems to have merged the parameters %s because their values were "
                "equal; they will train as one. Export with dynamo=True, or with "
                "keep_initializers_as_inputs=True, to keep them apart",
                name_pair(arena, &merged));
    if (twins.count)
        oo_warn(model->ctx,
                "the parameters %s seem to be one tied weight, stored twice; each copy gets its "
                "own gradient. Export with do_constant_folding=False to keep them tied",
                name_pair(arena, &twins));
    oo_arena_close(arena);
}
