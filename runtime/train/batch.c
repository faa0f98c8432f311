#include "runtime/train/batch.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/signature.h"
#include "ir/infer/infer.h"
#include "runtime/train/allowed_range.h"
#include "runtime/train/supplied_inputs.h"

enum {
    ELEMENTS_AT_ONCE = 1 << 16
};

typedef struct {
    oo_value *value;
    oo_supply supply;
    oo_allowed_range allowed;
    bool was_added;
} data_input;

struct oo_feeding {
    oo_ctx *ctx;
    OO_VEC(data_input *) inputs;
    oo_map by_name;
    const oo_value *rate;
};

/* Planning. */

oo_feeding *oo_plan_feeding(const oo_origin *origin, const oo_value *rate)
{
    oo_ctx *ctx = origin->step->ctx;
    oo_feeding *feeding = OO_NEW(ctx->arena, oo_feeding);
    *feeding = (oo_feeding){.ctx = ctx, .by_name.arena = ctx->arena, .rate = rate};
    /* Its fused operators say more about a cache than their decompositions do. */
    oo_model *described = origin->forward ? origin->forward : origin->step;
    oo_infer_model(described);
    oo_arena *scratch = oo_arena_open(ctx);
    oo_map twins = oo_collect_names(scratch, described->graph);
    for (int i = 0; i < origin->step->graph->inputs.count; i++) {
        oo_value *value = origin->step->graph->inputs.items[i];
        if (oo_is_state(value) || value->input->role == OO_ROLE_CONSTANT)
            continue;
        const oo_value *twin = oo_map_get_name(&twins, value->name);
        data_input *input = OO_NEW(ctx->arena, data_input);
        *input = (data_input){.value = value, .was_added = oo_was_added(origin, value)};
        if (twin && twin->input) {
            input->allowed = oo_allowed_range_of(twin);
            input->supply = value->initializer ? input->supply : oo_plan_supply(described, twin);
        }
        OO_PUSH(ctx->arena, &feeding->inputs, input);
        *oo_map_name_slot(&feeding->by_name, value->name) = input;
    }
    oo_arena_close(scratch);
    return feeding;
}

oo_values oo_data_inputs(const oo_feeding *feeding)
{
    oo_values values = {0};
    for (int i = 0; i < feeding->inputs.count; i++)
        if (feeding->inputs.items[i]->value != feeding->rate)
            OO_PUSH(feeding->ctx->arena, &values, feeding->inputs.items[i]->value);
    return values;
}

bool oo_needs_input(const oo_feeding *feeding, const oo_value *value)
{
    const data_input *input = oo_map_get_name(&feeding->by_name, value->name);
    return !value->initializer && !input->supply.tokens;
}

const oo_value *oo_mask_of(const oo_feeding *feeding, const oo_value *tokens)
{
    for (int i = 0; i < feeding->inputs.count; i++) {
        const data_input *input = feeding->inputs.items[i];
        if (input->supply.kind == OO_SUPPLY_MASK &&
            oo_same_text(input->supply.tokens, tokens->name))
            return input->value;
    }
    return NULL;
}

/* Types and shapes. */

const char *oo_describe_array(oo_arena *arena, oo_named_tensor array)
{
    oo_buffer text = {.arena = arena};
    oo_appendf(&text, "%s (%s[", oo_quoted(arena, array.name), oo_dtype_name(array.tensor->dtype));
    for (int axis = 0; axis < array.tensor->rank; axis++)
        oo_appendf(&text, "%s%" PRId64, axis ? "," : "", array.tensor->dims[axis]);
    oo_append_text(&text, "])");
    return oo_buffer_text(&text);
}

static void check_type(oo_arena *arena, const oo_value *input, const oo_tensor *array)
{
    const oo_type *declared = input->input->type;
    bool fits = !declared || (declared->kind == OO_TYPE_TENSOR && declared->dtype == array->dtype &&
                              (declared->rank == OO_UNRANKED || declared->rank == array->rank));
    int64_t size = 0;
    for (int axis = 0; fits && declared && axis < declared->rank; axis++)
        fits = !oo_dim_is_constant(declared->dims[axis], &size) || size == array->dims[axis];
    if (!fits)
        oo_fail(oo_arena_ctx(arena), OO_ERROR_USAGE,
                "the array %s does not fit its input, which is %s",
                oo_describe_array(arena, (oo_named_tensor){input->name, array}),
                oo_safe_text(arena, oo_type_text(arena, declared)));
}

static _Noreturn void refuse_pair(oo_arena *arena, const oo_map *batch, const char *name,
                                  const char *other, const char *why)
{
    oo_raise(
        oo_arena_ctx(arena),
        (oo_diagnostic){
            .status = OO_ERROR_USAGE,
            .message = oo_format(
                arena, "the array %s does not fit %s",
                oo_describe_array(arena, (oo_named_tensor){name, oo_map_get_name(batch, name)}),
                oo_describe_array(arena, (oo_named_tensor){other, oo_map_get_name(batch, other)})),
            .why = why});
}

/* An input that a pass has added, such as a target, has taken its sizes' names from the others.
 * Exporters give one name to different sizes, so any of those will do. */
static void check_named_axis(oo_arena *arena, const oo_feeding *feeding, const oo_map *batch,
                             const oo_value *input, int axis)
{
    const oo_dim *dim = input->input->type->dims[axis];
    const oo_tensor *array = oo_map_get_name(batch, input->name);
    const char *rival = NULL;
    for (int i = 0; dim && !oo_dim_is_constant(dim, NULL) && i < feeding->inputs.count; i++) {
        const oo_value *other = feeding->inputs.items[i]->value;
        const oo_tensor *given = oo_map_get_name(batch, other->name);
        for (int k = 0;
             given && other != input && other->input->type && k < other->input->type->rank; k++) {
            if (!oo_dim_equal(other->input->type->dims[k], dim))
                continue;
            if (given->dims[k] == array->dims[axis])
                return;
            rival = rival ? rival : other->name;
        }
    }
    if (rival)
        refuse_pair(arena, batch, input->name, rival,
                    oo_format(arena, "both have the size %s",
                              oo_quoted(arena, oo_dim_text(feeding->ctx, dim))));
}

/* If the batch has it and its tokens. */
static void check_mask(oo_arena *arena, const oo_map *batch, const char *name,
                       const oo_supply *supply)
{
    const oo_tensor *mask = oo_map_get_name(batch, name);
    const oo_tensor *tokens = oo_map_get_name(batch, supply->tokens);
    if (mask && tokens &&
        (mask->dims[0] != tokens->dims[0] || mask->dims[1] != oo_total_length(supply, batch)))
        refuse_pair(arena, batch, name, supply->tokens,
                    "a mask has an element for each token, cached or new");
}

static void check_sizes(oo_arena *arena, const oo_feeding *feeding, const oo_map *batch,
                        const data_input *input)
{
    const oo_value *value = input->value;
    const oo_supply *supply = &input->supply;
    if (supply->kind == OO_SUPPLY_MASK)
        check_mask(arena, batch, value->name, supply);
    const oo_type *declared = value->input->type;
    for (int axis = 0; input->was_added && declared && axis < declared->rank; axis++)
        check_named_axis(arena, feeding, batch, value, axis);
}

static _Noreturn void refuse_unknown(oo_arena *arena, const oo_feeding *feeding, const char *name)
{
    const char **names = OO_NEW_ARRAY(arena, const char *, feeding->inputs.count);
    for (int i = 0; i < feeding->inputs.count; i++)
        names[i] = feeding->inputs.items[i]->value->name;
    const char *nearest = oo_nearest(arena, name, names, feeding->inputs.count);
    oo_raise(
        feeding->ctx,
        (oo_diagnostic){.status = OO_ERROR_USAGE,
                        .message = oo_format(arena, "%s is no input", oo_quoted(arena, name)),
                        .hint = nearest ? oo_format(arena, "did you mean %s?", nearest) : NULL});
}

static oo_map checked_arrays(oo_arena *arena, const oo_feeding *feeding, oo_named_tensors batch)
{
    oo_map arrays = {.arena = arena};
    for (int i = 0; i < batch.count; i++) {
        const char *name = batch.items[i].name;
        const data_input *input = oo_map_get_name(&feeding->by_name, name);
        if (!input)
            refuse_unknown(arena, feeding, name);
        check_type(arena, input->value, batch.items[i].tensor);
        void **slot = oo_map_name_slot(&arrays, name);
        if (*slot)
            oo_fail(feeding->ctx, OO_ERROR_USAGE, "%s is given twice", oo_quoted(arena, name));
        *slot = (void *)batch.items[i].tensor;
    }
    for (int i = 0; i < batch.count; i++)
        check_sizes(arena, feeding, &arrays,
                    oo_map_get_name(&feeding->by_name, batch.items[i].name));
    return arrays;
}

/* Whether the trainer supplies it. Fails if it is missing. */
static bool is_supplied(oo_arena *arena, const data_input *input, const oo_map *arrays)
{
    const char *name = input->value->name, *tokens = input->supply.tokens;
    if (oo_map_get_name(arrays, name) || input->value->initializer)
        return false;
    if (!tokens || !oo_map_get_name(arrays, tokens))
        oo_fail(oo_arena_ctx(arena), OO_ERROR_USAGE, "the input %s is missing",
                oo_quoted(arena, tokens ? tokens : name));
    const oo_tensor *given = oo_map_get_name(arrays, tokens);
    if (input->supply.longest && given->dims[1] > input->supply.longest)
        oo_fail(oo_arena_ctx(arena), OO_ERROR_USAGE,
                "the array %s has longer sequences than the model's %" PRId64 " positions",
                oo_describe_array(arena, (oo_named_tensor){tokens, given}), input->supply.longest);
    if (input->supply.mask) /* positions are counted over it */
        check_mask(arena, arrays, input->supply.mask, &input->supply);
    return true;
}

void oo_check_batch(oo_arena *arena, const oo_feeding *feeding, oo_named_tensors batch)
{
    oo_map arrays = checked_arrays(arena, feeding, batch);
    for (int i = 0; i < feeding->inputs.count; i++)
        (void)is_supplied(arena, feeding->inputs.items[i], &arrays); /* for its refusals */
}

/* Elements. */

static bool counts_as_label(const oo_allowed_range *allowed, int64_t element, int64_t column)
{
    return !(allowed->has_ignored && element == allowed->ignored) &&
           !(allowed->skips_first && column == 0);
}

static _Noreturn void refuse_element(oo_arena *arena, const oo_allowed_range *allowed,
                                     const char *label, int64_t element, int64_t sample)
{
    oo_buffer why = {.arena = arena};
    oo_appendf(&why, "each must be %s %" PRId64, allowed->high == INT64_MAX ? "at least" : "from",
               allowed->low);
    if (allowed->high != INT64_MAX)
        oo_appendf(&why, " to %" PRId64, allowed->high);
    if (allowed->has_ignored)
        oo_appendf(&why, ", or %" PRId64 " to be ignored", allowed->ignored);
    oo_raise(oo_arena_ctx(arena),
             (oo_diagnostic){.status = OO_ERROR_USAGE,
                             .message =
                                 oo_format(arena,
                                           "the array %s has the %s %" PRId64 " in sample %" PRId64
                                           ", which is out of range",
                                           oo_quoted(arena, label), allowed->what, element, sample),
                             .why = oo_buffer_text(&why)});
}

static _Noreturn void refuse_padding(oo_arena *arena, const char *label, int64_t sample)
{
    oo_raise(oo_arena_ctx(arena),
             (oo_diagnostic){
                 .status = OO_ERROR_USAGE,
                 .message =
                     oo_format(arena, "the array %s has padding before a token in sample %" PRId64,
                               oo_quoted(arena, label), sample),
                 .why = "this model's attention only counts the mask's ones, and would attend to "
                        "that padding",
                 .hint = "pad the sequences at their ends"});
}

void oo_check_elements(const oo_feeding *feeding, const oo_value *value, const char *label,
                       const oo_tensor *array)
{
    const data_input *input = oo_map_get_name(&feeding->by_name, value->name);
    const oo_allowed_range *allowed = &input->allowed;
    if ((!allowed->what && !input->supply.pads_right) || array->dtype != oo_dtype_of(value) ||
        !array->count)
        return;
    oo_arena *arena = oo_arena_open(feeding->ctx);
    void *payload = NULL;
    int64_t room = array->count < ELEMENTS_AT_ONCE ? array->count : ELEMENTS_AT_ONCE;
    const oo_tensor *piece = oo_tensor_new(arena, array->dtype, OO_INTS(room), &payload);
    int64_t per_sample = array->rank ? array->count / array->dims[0] : 1;
    int64_t width = array->rank ? array->dims[array->rank - 1] : 1, previous = 0;
    for (int64_t i = 0, column = 0; i < array->count;
         i++, column = column + 1 < width ? column + 1 : 0) {
        int64_t at = i & (ELEMENTS_AT_ONCE - 1), left = array->count - i;
        if (at == 0) {
            if (i > 0)
                oo_progress(feeding->ctx, "checking data", (double)i / (double)array->count);
            oo_tensor_read(feeding->ctx, array, oo_payload_size(array->dtype, i),
                           oo_payload_size(array->dtype, left < room ? left : room), payload);
        }
        int64_t element = oo_tensor_int(piece, at);
        if (allowed->what && (element < allowed->low || element > allowed->high) &&
            counts_as_label(allowed, element, column))
            refuse_element(arena, allowed, label, element, i / per_sample);
        if (input->supply.pads_right && column > 0 && element && !previous)
            refuse_padding(arena, label, i / per_sample);
        previous = element;
    }
    oo_arena_close(arena);
}

int64_t oo_count_labels(const oo_feeding *feeding, oo_named_tensors batch)
{
    for (int i = 0; i < batch.count; i++) {
        const data_input *input = oo_map_get_name(&feeding->by_name, batch.items[i].name);
        const oo_tensor *labels = batch.items[i].tensor;
        if (!oo_same_text(input->allowed.what, "label"))
            continue;
        int64_t count = 0, width = labels->rank ? labels->dims[labels->rank - 1] : 1;
        for (int64_t k = 0; k < labels->count; k++)
            count += counts_as_label(&input->allowed, oo_tensor_int(labels, k), k % width);
        return count;
    }
    return -1;
}

oo_named_tensors oo_complete_batch(oo_arena *arena, const oo_feeding *feeding,
                                   oo_named_tensors batch, const oo_map *needed)
{
    oo_map arrays = checked_arrays(arena, feeding, batch);
    oo_named_tensors complete = {0};
    for (int i = 0; i < feeding->inputs.count; i++) {
        const data_input *input = feeding->inputs.items[i];
        const char *name = input->value->name;
        if (!oo_map_get_name(needed, name))
            continue;
        const oo_tensor *array = oo_map_get_name(&arrays, name);
        if (!array && is_supplied(arena, input, &arrays))
            array = oo_supplied_tensor(arena, &input->supply, &arrays);
        if (!array)
            continue;
        oo_check_elements(feeding, input->value, name, array);
        OO_PUSH(arena, &complete, (oo_named_tensor){name, array});
    }
    return complete;
}
