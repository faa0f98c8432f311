/* Reading, replacing, saving and resuming a trainer's state. */
#include "runtime/train/trainer.h"
#include "runtime/train/trainer_parts.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "io/files/file_source.h"
#include "io/files/transaction.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/weights/rewritten_weights.h"

/* In a checkpoint's metadata: the number of steps, on which the random numbers depend. */
#define STEPS_KEY "onnxopt.steps"

/* Reading. */

static const oo_tensor *repeated(oo_arena *arena, const oo_tensor *element, oo_ints dims)
{
    void *payload = NULL;
    const oo_tensor *full = oo_tensor_new(arena, element->dtype, dims, &payload);
    for (int64_t i = 0; i < full->count; i++)
        memcpy((char *)payload + i * element->size, element->data, element->size);
    return full;
}

/* As the step reads it: an element counts only while it rounds to the parameter's own. */
static const oo_tensor *effective_master(oo_arena *arena, const oo_tensor *master,
                                         const oo_tensor *half)
{
    void *payload = NULL;
    const oo_tensor *result = oo_tensor_new(arena, master->dtype, oo_tensor_dims(half), &payload);
    uint64_t bits = 0;
    const oo_tensor rounded = {.dtype = half->dtype, .count = 1, .data = &bits};
    for (int64_t i = 0; i < half->count; i++) {
        double copy = oo_tensor_double(master, i), own = oo_tensor_double(half, i);
        oo_store_double(half->dtype, &bits, 0, copy);
        oo_store_double(master->dtype, payload, i,
                        oo_tensor_double(&rounded, 0) == own ? copy : own);
    }
    return result;
}

const oo_tensor *oo_read_state(oo_arena *arena, const oo_trainer *trainer, const oo_state *state)
{
    const oo_tensor *tensor = oo_engine_read(arena, trainer->engine, state->now);
    const oo_state *parameter = state->parameter;
    if (!parameter)
        return tensor;
    if (tensor->count == 1) /* as each starts */
        tensor = repeated(arena, tensor, oo_tensor_dims(parameter->input->initializer));
    if (parameter->master != state)
        return tensor;
    const oo_tensor *half = oo_engine_read(arena, trainer->engine, parameter->now);
    return half->count == tensor->count ? effective_master(arena, tensor, half) : tensor;
}

static oo_state *require_state(const oo_trainer *trainer, const char *name)
{
    oo_state *state = oo_map_get_name(&trainer->state_by_name, name);
    if (!state)
        oo_fail(trainer->ctx, OO_ERROR_USAGE, "the state has no %s",
                oo_quoted(trainer->latest, name));
    return state;
}

const oo_tensor *oo_trainer_get_state(oo_trainer *trainer, const char *name)
{
    const oo_state *state = require_state(trainer, name);
    return oo_read_state(oo_trainer_begin_call(trainer), trainer, state);
}

static bool is_finite(const oo_tensor *tensor)
{
    bool finite = true;
    if (tensor->dtype == OO_FLOAT) /* the usual type, without a call for each element */
        for (int64_t i = 0; i < tensor->count; i++)
            finite &= isfinite(((const float *)tensor->data)[i]) != 0;
    else if (oo_dtype_is_float(tensor->dtype))
        for (int64_t i = 0; i < tensor->count; i++)
            finite &= isfinite(oo_tensor_double(tensor, i)) != 0;
    return finite;
}

const char *oo_trainer_find_not_finite(oo_trainer *trainer)
{
    for (int i = 0; i < trainer->state_count; i++) {
        const oo_state *state = &trainer->states[i];
        oo_arena *arena = oo_trainer_begin_call(trainer);
        if (state->update && state->input->input->role != OO_ROLE_OPTIMIZER_STATE &&
            !is_finite(oo_read_state(arena, trainer, state)) &&
            is_finite(oo_tensor_load(arena, state->input->initializer)))
            return state->now.name;
    }
    return NULL;
}

void oo_trainer_save(oo_trainer *trainer, const char *path, oo_property note)
{
    oo_ctx *ctx = trainer->ctx;
    oo_arena *arena = oo_trainer_begin_call(trainer);
    oo_named_tensors tensors = {0};
    for (int i = 0; i < trainer->state_count; i++) {
        const oo_state *state = &trainer->states[i];
        OO_PUSH(arena, &tensors,
                (oo_named_tensor){state->now.name, oo_read_state(arena, trainer, state)});
    }
    /* Without any record, bind-weights would have to guess what the weights were trained from. */
    const char *record = oo_notes_get(trainer->origin->step->notes, OO_REWRITTEN_KEY);
    const oo_property notes[] = {{OO_REWRITTEN_KEY, record ? record : "{}"},
                                 {STEPS_KEY, oo_format(arena, "%" PRId64, trainer->steps)},
                                 note};
    oo_transaction *transaction = oo_transaction_begin(ctx);
    oo_write_safetensors(ctx, path, tensors, notes, OO_COUNT(notes));
    oo_transaction_commit(transaction, true);
    oo_arena_reset(arena);
}

/* Replacing. */

/* New values, a port for each state, which wait in `fed` until nothing can fail any more. */
static void begin_staging(oo_trainer *trainer)
{
    int count = trainer->state_count;
    trainer->fed = (oo_ports){OO_NEW_ARRAY(trainer->latest, oo_port, count), count, count};
}

static oo_port *staged(const oo_trainer *trainer, const oo_state *state)
{
    return &trainer->fed.items[state - trainer->states];
}

static void stage(const oo_trainer *trainer, const oo_state *state, const oo_tensor *tensor)
{
    oo_port *port = staged(trainer, state);
    oo_release_ports(trainer->engine, (oo_ports){port, 1, 1});
    port->name = state->now.name;
    oo_ort_copy_tensor(trainer->engine->rt, tensor, &port->value);
}

/* A weight that comes without its master copy gets one of zeros, which leaves it to the weight. A
 * single one will do, unless the step has fixed the copy's shape. */
static void stage_absent_masters(const oo_trainer *trainer)
{
    for (int i = 0; i < trainer->state_count; i++) {
        const oo_state *state = &trainer->states[i], *master = state->master;
        if (!master || !staged(trainer, state)->value || staged(trainer, master)->value)
            continue;
        int rank = state->input->initializer->rank;
        int64_t *ones = OO_NEW_ARRAY(trainer->latest, int64_t, rank);
        for (int axis = 0; axis < rank; axis++)
            ones[axis] = 1;
        oo_ints dims = oo_static_count(master->input) < 0
                           ? (oo_ints){ones, rank}
                           : oo_tensor_dims(state->input->initializer);
        stage(trainer, master,
              oo_tensor_filled(trainer->latest, oo_dtype_of(master->input), dims, 0));
    }
}

static void adopt_staged(const oo_trainer *trainer)
{
    for (int i = 0; i < trainer->state_count; i++) {
        oo_state *state = &trainer->states[i];
        oo_port *port = staged(trainer, state);
        if (!port->value)
            continue;
        OO_ORT_RELEASE(trainer->engine->rt, Value, state->now.value);
        state->now = *port;
        port->value = NULL;
    }
}

void oo_trainer_set_state(oo_trainer *trainer, oo_named_tensors arrays)
{
    oo_ctx *ctx = trainer->ctx;
    oo_arena *arena = oo_trainer_begin_call(trainer);
    begin_staging(trainer);
    for (int i = 0; i < arrays.count; i++) {
        const oo_state *state = require_state(trainer, arrays.items[i].name);
        const oo_tensor *given = arrays.items[i].tensor;
        const oo_tensor *full = (state->parameter ? state->parameter : state)->input->initializer;
        const oo_type *wanted =
            oo_static_type(ctx, oo_dtype_of(state->input), oo_tensor_dims(full));
        if (given->dtype != wanted->dtype ||
            !oo_ints_equal(oo_tensor_dims(given), oo_tensor_dims(full)))
            oo_fail(ctx, OO_ERROR_USAGE, "%s is %s in the state, and %s in the model",
                    oo_quoted(arena, state->now.name),
                    oo_type_text(arena, oo_type_of_tensor(ctx, given)),
                    oo_type_text(arena, wanted));
        stage(trainer, state, given);
    }
    stage_absent_masters(trainer);
    adopt_staged(trainer);
}

/* Resuming. bind-weights works on the step itself, which keeps the frozen weights alone. */

typedef struct {
    oo_trainer *trainer;
    const oo_stored_weights *before;
    const struct oo_source_file *sources;
    bool keeps_frozen;
} binding;

static void restore_step(void *argument)
{
    const binding *bound = argument;
    for (int i = 0; i < bound->before->values.count; i++) {
        oo_value *value = bound->before->values.items[i];
        if (value->initializer != bound->before->tensors[i] &&
            (oo_is_state(value) || !bound->keeps_frozen))
            oo_set_initializer(value, bound->before->tensors[i]);
    }
    if (!bound->keeps_frozen)
        oo_close_sources(bound->trainer->ctx, bound->sources);
}

/* Returns whether frozen weights were bound too. */
static bool stage_bound(const binding *bound)
{
    bool has_frozen = false;
    for (int i = 0; i < bound->before->values.count; i++) {
        const oo_value *value = bound->before->values.items[i];
        if (value->initializer == bound->before->tensors[i])
            continue;
        if (oo_is_state(value))
            stage(bound->trainer, require_state(bound->trainer, value->name), value->initializer);
        else
            has_frozen = true;
    }
    return has_frozen;
}

void oo_trainer_resume(oo_trainer *trainer, const char *path, bool rewritten)
{
    oo_ctx *ctx = trainer->ctx;
    oo_arena *arena = oo_trainer_begin_call(trainer);
    oo_model *step = trainer->origin->step;
    binding bound = {trainer, oo_list_stored_weights(arena, step), ctx->source_files, false};
    oo_cleanup cleanup;
    oo_defer(ctx, &cleanup, restore_step, &bound);
    const oo_argument arguments[] = {
        {.key = "file", .text = path, .quoted = true, .item_count = -1},
        {.key = "rewritten", .text = "", .integer = rewritten, .item_count = -1},
    };
    oo_run_part(&(oo_run){.ctx = ctx, .model = step, .session = trainer->session},
                oo_require_pass(trainer->session, "bind-weights"), arguments, OO_COUNT(arguments));
    begin_staging(trainer);
    bool has_frozen = stage_bound(&bound);
    stage_absent_masters(trainer);
    const char *steps = oo_safetensors_note(ctx, path, STEPS_KEY);
    if (has_frozen) {
        oo_copy_sources(ctx, bound.sources);
        oo_trainer_load_step(trainer);
        bound.keeps_frozen = true;
        oo_follow_bound_weights(trainer->origin, bound.before);
    }
    adopt_staged(trainer);
    if (steps)
        trainer->steps = (int64_t)(strtoull(steps, NULL, 10) & (UINT64_MAX >> 2));
    oo_cleanup_run(ctx, &cleanup);
}
