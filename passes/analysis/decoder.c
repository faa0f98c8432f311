#include "passes/analysis/decoder.h"

#include <string.h>

#include "ir/graph/operand.h"

static bool is_called(const oo_value *input, const char *part)
{
    return input->name && strstr(input->name, part);
}

static bool is_dynamic(const oo_value *input, int axis)
{
    return oo_static_dim(input, axis) < 0;
}

/* The dynamic axis along which a Concat appends to the input; or -1. */
static int appended_axis(const oo_value *input)
{
    OO_FOR_EACH_USE (use, input) {
        if (!use->node || use->node->op != OO_OP_Concat || use != use->node->inputs)
            continue;
        int64_t axis = oo_get_int(use->node, "axis", 0);
        if (oo_normalize_axis(&axis, oo_rank(input)) && axis > 0 && is_dynamic(input, (int)axis))
            return (int)axis;
    }
    return -1;
}

int oo_cache_length_axis(const oo_value *input)
{
    int rank = oo_rank(input);
    if (rank < 3 || !oo_dtype_is_float(oo_dtype_of(input)))
        return -1;
    bool named = is_called(input, "past") || is_called(input, "cache");
    if ((named || rank == 4) && appended_axis(input) >= 0)
        return appended_axis(input);
    return named && is_dynamic(input, rank - 2) ? rank - 2 : -1;
}

static bool has_foreign_reader(const oo_value *input)
{
    OO_FOR_EACH_USE (use, input)
        if (use->node && use->node->op == OO_OP_UNKNOWN && !oo_callee(use->node))
            return true;
    return false;
}

int64_t oo_cache_window(const oo_value *cache)
{
    OO_FOR_EACH_USE (use, cache)
        if (use->node && oo_get_int(use->node, "sliding_window_cache", 0))
            return oo_get_int(use->node, "local_window_size", 0);
    return 0;
}

int64_t oo_cache_head_size(const oo_value *cache)
{
    OO_FOR_EACH_USE (use, cache)
        for (int i = 0; use->node && i < use->node->output_count; i++) {
            const oo_value *result = oo_result(use->node, i);
            if (oo_rank(result) == oo_rank(cache) && oo_static_dim(result, -1) >= 0)
                return oo_static_dim(result, -1);
        }
    return -1;
}

oo_decoder oo_find_decoder(oo_arena *arena, const oo_model *model)
{
    oo_decoder decoder = {0};
    for (int i = 0; i < model->graph->inputs.count; i++) {
        oo_value *input = model->graph->inputs.items[i];
        /* What belongs to an encoder has the length of its text, which does not grow. */
        if (input->initializer || is_called(input, "encoder"))
            continue;
        if (oo_cache_length_axis(input) >= 0) {
            OO_PUSH(arena, &decoder.caches, input);
            decoder.fused |= has_foreign_reader(input);
        } else if (oo_dtype_of(input) == OO_BOOL && is_called(input, "cache")) {
            decoder.cache_switch = input;
        } else if (oo_rank(input) >= 2 && is_called(input, "mask")) {
            if (!decoder.mask && is_dynamic(input, oo_rank(input) - 1))
                decoder.mask = input;
        } else if (oo_rank(input) >= 2 && !decoder.tokens) {
            decoder.tokens = input;
        }
    }
    return decoder.tokens ? decoder : (oo_decoder){0};
}
