#include "passes/adapters/adapter_record.h"

#include "base/number.h"
#include "base/strings.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/infer.h"
#include "passes/adapters/projections.h"

#include <inttypes.h>
#include <math.h>

/* These are notes of B. */
#define A_KEY OO_ADAPTER_KEY ".a"
#define ALPHA_KEY OO_ADAPTER_KEY ".alpha"
#define WEIGHT_KEY OO_ADAPTER_KEY ".weight"
#define READERS_KEY OO_ADAPTER_KEY ".readers"
#define ROW_KEY OO_ADAPTER_KEY ".row"
#define COLUMN_KEY OO_ADAPTER_KEY ".column"

int64_t oo_adapter_rank(const oo_adapter *adapter)
{
    return oo_static_dim(adapter->a, 0);
}

static void reconsider(oo_value *value)
{
    oo_infer_source(value);
    oo_touch_users(value);
}

static void make_variable(oo_value *value)
{
    oo_set_value_note(value, OO_VARIABLE_KEY, "true");
    reconsider(value);
}

void oo_record_adapter(const oo_adapter *adapter)
{
    oo_arena *arena = oo_graph_ctx(adapter->a->graph)->arena;
    oo_value *matrices[] = {adapter->a, adapter->b};
    for (int i = 0; i < OO_COUNT(matrices); i++) {
        oo_mark_weight(matrices[i], OO_MARK_PARAMETER);
        oo_set_value_note(matrices[i], OO_ADAPTER_KEY, oo_strdup(arena, adapter->layer));
        make_variable(matrices[i]);
    }
    oo_buffer alpha = {.arena = arena};
    oo_append_double(&alpha, adapter->alpha);
    oo_set_value_note(adapter->b, A_KEY, adapter->a->name);
    oo_set_value_note(adapter->b, ALPHA_KEY, oo_buffer_text(&alpha));
    if (!adapter->weight)
        return;
    oo_set_value_note(adapter->b, WEIGHT_KEY, adapter->weight->name);
    oo_set_value_note(adapter->b, adapter->outputs_are_rows ? ROW_KEY : COLUMN_KEY,
                      oo_format(arena, "%" PRId64, adapter->offset));
    oo_set_value_note(adapter->b, READERS_KEY,
                      oo_format(arena, "%d", oo_count_readers(arena, adapter->weight)));
    make_variable(adapter->weight);
}

static bool is_float_matrix(const oo_value *value)
{
    return oo_rank(value) == 2 && oo_static_count(value) > 0 &&
           oo_dtype_is_differentiable(oo_dtype_of(value));
}

static oo_value *named_by(const oo_map *sources, const oo_value *b, const char *key)
{
    const char *name = oo_value_note(b, key);
    return name ? oo_map_get_name(sources, name) : NULL;
}

static bool read_place(oo_adapter *adapter)
{
    const char *row = oo_value_note(adapter->b, ROW_KEY);
    const char *offset = row ? row : oo_value_note(adapter->b, COLUMN_KEY);
    adapter->outputs_are_rows = row != NULL;
    return offset && oo_parse_int64(offset, NULL, &adapter->offset) && adapter->offset >= 0 &&
           is_float_matrix(adapter->weight) &&
           oo_static_dim(adapter->weight, row ? 1 : 0) == oo_static_dim(adapter->a, 1) &&
           oo_static_dim(adapter->weight, row ? 0 : 1) - adapter->offset >=
               oo_static_dim(adapter->b, 0);
}

/* Without its note, a pass may have rewritten the weight. A new reader expects it unchanged. */
static bool is_still_adapted(oo_arena *arena, const oo_adapter *adapter)
{
    const char *note = oo_value_note(adapter->b, READERS_KEY);
    int64_t readers = 0;
    return oo_value_note(adapter->weight, OO_VARIABLE_KEY) && note &&
           oo_parse_int64(note, NULL, &readers) &&
           oo_count_readers(arena, adapter->weight) <= readers;
}

static oo_adapter read_adapter(oo_arena *arena, const oo_map *sources, oo_value *b)
{
    oo_adapter adapter = {.a = named_by(sources, b, A_KEY),
                          .b = b,
                          .layer = oo_value_note(b, OO_ADAPTER_KEY),
                          .weight = named_by(sources, b, WEIGHT_KEY)};
    if (adapter.weight && !is_still_adapted(arena, &adapter))
        adapter.weight = NULL;
    const char *alpha = oo_value_note(b, ALPHA_KEY);
    if (!adapter.layer || !is_float_matrix(adapter.a) || !is_float_matrix(b) ||
        oo_adapter_rank(&adapter) != oo_static_dim(b, 1) || !alpha ||
        !oo_parse_double(alpha, NULL, &adapter.alpha) || !isfinite(adapter.alpha) ||
        (adapter.weight && !read_place(&adapter)))
        oo_raise(oo_arena_ctx(arena),
                 (oo_diagnostic){.status = OO_ERROR_MODEL,
                                 .message = oo_format(arena, "the adapter %s is damaged",
                                                      oo_quoted(arena, b->name)),
                                 .why = "its metadata does not fit the tensors that it names"});
    return adapter;
}

oo_adapters oo_recorded_adapters(oo_arena *arena, oo_model *model)
{
    oo_values sources = oo_graph_sources(arena, model->graph);
    oo_map by_name = {.arena = arena};
    for (int i = 0; i < sources.count; i++)
        if (sources.items[i]->name)
            *oo_map_name_slot(&by_name, sources.items[i]->name) = sources.items[i];
    oo_adapters adapters = {0};
    for (int i = 0; i < sources.count; i++)
        if (oo_value_note(sources.items[i], A_KEY))
            OO_PUSH(arena, &adapters, read_adapter(arena, &by_name, sources.items[i]));
    return adapters;
}

/* Most weights need no mark: that there are adapters freezes them. */
void oo_freeze_weights(oo_model *model)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_weight_survey survey = oo_survey_weights(scratch, model);
    oo_values weights = oo_all_weights(scratch, &survey);
    for (int i = 0; i < weights.count; i++) {
        oo_value *value = weights.items[i];
        bool is_signed = value->input && value->input->role == OO_ROLE_PARAMETER;
        if (is_signed)
            value->input->role = OO_ROLE_CONSTANT;
        if (is_signed || oo_mark_of_weight(value) == OO_MARK_PARAMETER)
            oo_mark_weight(value, OO_MARK_FROZEN);
    }
    oo_arena_close(scratch);
}

static void make_constant(oo_value *value)
{
    static const char *const keys[] = {OO_ADAPTER_KEY, A_KEY,   ALPHA_KEY, WEIGHT_KEY,
                                       READERS_KEY,    ROW_KEY, COLUMN_KEY};
    oo_mark_weight(value, OO_MARK_CONSTANT);
    for (int i = 0; i < OO_COUNT(keys); i++)
        oo_remove_value_note(value, keys[i]);
    if (value->input && value->input->role == OO_ROLE_PARAMETER)
        value->input->role = OO_ROLE_CONSTANT;
}

void oo_forget_adapters(oo_model *model, oo_adapters adapters)
{
    for (int i = 0; i < adapters.count; i++) {
        make_constant(adapters.items[i].a);
        make_constant(adapters.items[i].b);
    }
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_weight_survey survey = oo_survey_weights(scratch, model);
    oo_values weights = oo_all_weights(scratch, &survey);
    for (int i = 0; i < weights.count; i++) {
        oo_value *value = weights.items[i];
        if (oo_mark_of_weight(value) == OO_MARK_FROZEN) {
            oo_mark_weight(value, OO_MARK_PARAMETER);
            if (value->input && value->input->role == OO_ROLE_CONSTANT)
                value->input->role = OO_ROLE_PARAMETER;
        }
        if (!value->producer && oo_value_note(value, OO_VARIABLE_KEY)) {
            oo_remove_value_note(value, OO_VARIABLE_KEY);
            reconsider(value);
        }
    }
    model->edits++;
    oo_arena_close(scratch);
}

void oo_require_forward_graph(const oo_run *run)
{
    const oo_graph *graph = run->model->graph;
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_role role = graph->outputs.items[i]->info.role;
        if (role == OO_ROLE_GRADIENT_TO_PARAMETER || role == OO_ROLE_GRADIENT_TO_USER_INPUT ||
            role == OO_ROLE_PARAMETER_MUTATION || role == OO_ROLE_SAVED)
            oo_raise(run->ctx,
                     (oo_diagnostic){
                         .status = OO_ERROR_PASS,
                         .message = oo_format(run->scratch, "%s: the model has its backward pass",
                                              run->pass->name),
                         .hint = "run lora before joint; after training, bind the state into the "
                                 "model that lora made, or cut the step with extract(output=...)"});
    }
}

const oo_tensor *oo_require_data(const oo_run *run, const oo_value *value)
{
    if (value->initializer && oo_tensor_available(run->ctx, value->initializer))
        return value->initializer;
    oo_raise(run->ctx, (oo_diagnostic){.status = OO_ERROR_PASS,
                                       .message = oo_format(run->scratch, "%s: %s has no data",
                                                            run->pass->name,
                                                            oo_quoted(run->scratch, value->name)),
                                       .hint = "run bind-weights first"});
}
