#include "runtime/check/trial.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/strings.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

enum {
    SEQUENCE_ITEMS = 3,
    WIDEST_INTEGER = 5,
    DISTINCT_SIZES = 6,
    MOST_USES_FOLLOWED = 256
};

static const double LARGEST_INPUT = 1e9;

oo_random oo_random_for(const char *name, int number)
{
    oo_random random = {.seed = (uint64_t)number + 1};
    for (const char *c = name; *c; c++)
        random.seed = random.seed * 1000003 + (unsigned char)*c;
    return random;
}

/* In [0, 1). */
static double uniform(oo_random *random)
{
    return oo_random_unit(random->seed, random->place++);
}

double oo_random_normal(oo_random *random)
{
    double sum = -1.5;
    for (int i = 0; i < 3; i++)
        sum += uniform(random);
    return 2 * sum;
}

oo_trial *oo_trial_new(oo_arena *arena, int number, oo_size_plan plan, oo_value_style style)
{
    oo_trial *trial = OO_NEW(arena, oo_trial);
    *trial = (oo_trial){.arena = arena, .number = number, .plan = plan, .style = style};
    trial->truth = number % 2 == 0; /* so both branches of an If run */
    trial->inputs = trial->overrides = trial->outputs = trial->sizes = (oo_map){.arena = arena};
    return trial;
}

void oo_trial_set(oo_trial *trial, const char *name, oo_datum datum)
{
    *oo_map_name_slot(&trial->inputs, name) = oo_memdup(trial->arena, &datum, sizeof datum);
}

/* Sizes. */

static const char *symbol_name(const oo_dim *dim)
{
    const oo_dim_parts *parts = dim ? oo_dim_view(dim) : NULL;
    return parts && parts->kind == OO_DIM_SYMBOL ? parts->name : NULL;
}

static const oo_type *declared_type(const oo_value *input)
{
    return input->input->type ? input->input->type : input->type;
}

const char *oo_size_name(const oo_value *input, int axis)
{
    const oo_type *type = declared_type(input);
    return type && axis < type->rank ? symbol_name(type->dims[axis]) : NULL;
}

static const oo_dim *formula_of(oo_ctx *ctx, const char *name)
{
    const oo_dim *formula = name && strpbrk(name, "+*/") ? oo_dim_parse(ctx, name) : NULL;
    return formula && oo_dim_view(formula)->left ? formula : NULL;
}

bool oo_is_formula(oo_ctx *ctx, const char *name)
{
    return formula_of(ctx, name);
}

static void bind_size(oo_trial *trial, const char *name, int64_t size)
{
    void **slot = oo_map_name_slot(&trial->sizes, name);
    if (!*slot)
        *slot = oo_memdup(trial->arena, &size, sizeof size);
}

static void bind_sizes(oo_trial *trial, const oo_type *type, const oo_tensor *tensor)
{
    for (int i = 0; type && tensor && type->rank == tensor->rank && i < type->rank; i++)
        if (symbol_name(type->dims[i]))
            bind_size(trial, symbol_name(type->dims[i]), tensor->dims[i]);
}

/* An axis of an input goes by a name that no symbol is likely to have. */
static const char *axis_key(const oo_trial *trial, const char *input, int axis)
{
    return oo_format(trial->arena, "%s\n%d", input, axis);
}

typedef struct {
    oo_trial *trial;
    int axis;
} sizing;

static double size_of_symbol(void *user, const oo_dim *symbol)
{
    const sizing *at = user;
    oo_trial *trial = at->trial;
    const char *name = symbol_name(symbol);
    int64_t size = at->axis == 0 ? trial->plan.first : trial->plan.other;
    if (!name) { /* such as that of a loss's target, which follows an output */
        const oo_tensor *output = trial->first_output;
        return (double)(output && at->axis < output->rank ? output->dims[at->axis] : size);
    }
    const int64_t *bound = oo_map_get_name(&trial->sizes, name);
    if (bound)
        return (double)*bound;
    const oo_dim *formula = formula_of(oo_arena_ctx(trial->arena), name);
    if (formula)
        return oo_dim_estimate(formula, size_of_symbol, user);
    size += (int64_t)trial->plan.stride * (trial->symbol_count++ % DISTINCT_SIZES);
    bind_size(trial, name, size);
    return (double)size;
}

static oo_ints choose_shape(oo_trial *trial, const char *name, const oo_type *type)
{
    int rank = type->rank == OO_UNRANKED ? 2 : type->rank;
    int64_t *dims = OO_NEW_ARRAY(trial->arena, int64_t, rank);
    double count = 1;
    for (int i = 0; i < rank; i++) {
        const int64_t *fixed = oo_map_get_name(&trial->sizes, axis_key(trial, name, i));
        const oo_dim *dim = i < type->rank ? type->dims[i] : NULL;
        double size =
            fixed ? (double)*fixed : oo_dim_estimate(dim, size_of_symbol, &(sizing){trial, i});
        count *= fmax(size, 1);
        if (count > LARGEST_INPUT)
            oo_fail(oo_arena_ctx(trial->arena), OO_ERROR_PASS,
                    "the input %s would pass the limit of a billion elements",
                    oo_quoted(trial->arena, name));
        dims[i] = (int64_t)fmax(size, 0);
    }
    return (oo_ints){dims, rank};
}

void oo_trial_size_axis(oo_trial *trial, const oo_value *input, int axis, int64_t size)
{
    bind_size(trial, axis_key(trial, input->name, axis), size);
    if (oo_size_name(input, axis))
        bind_size(trial, oo_size_name(input, axis), size);
}

void oo_trial_fix_sizes(oo_trial *trial, const oo_model *model, const oo_model *fixed)
{
    oo_map theirs = {.arena = trial->arena};
    for (int i = 0; i < fixed->graph->inputs.count; i++)
        *oo_map_name_slot(&theirs, fixed->graph->inputs.items[i]->name) =
            fixed->graph->inputs.items[i];
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        const oo_value *other = oo_map_get_name(&theirs, input->name);
        for (int axis = 0; oo_rank(other) == oo_rank(input) && axis < oo_rank(input); axis++) {
            int64_t size = oo_static_dim(other, axis);
            if (size >= 0 && oo_static_dim(input, axis) < 0)
                oo_trial_size_axis(trial, input, axis, size);
        }
    }
}

/* Elements. */

static bool reads_labels(const oo_node *node, int index)
{
    return index == 1 && (node->op == OO_OP_SoftmaxCrossEntropyLoss ||
                          node->op == OO_OP_NegativeLogLikelihoodLoss);
}

/* The size of the axis that this input of the node indexes; -1 if there is none or it is dynamic.
 */
static int64_t indexed_size(const oo_node *node, int index)
{
    if (index == 1 && (node->op == OO_OP_Gather || node->op == OO_OP_GatherElements))
        return oo_static_dim(oo_input(node, 0), oo_get_int(node, "axis", 0));
    if (reads_labels(node, index))
        return oo_static_dim(oo_input(node, 0), 1);
    return -1;
}

typedef struct {
    int64_t limit; /* the smallest table that it indexes, as token ids do; 0 if none is known */
    bool labels;
} index_uses;

static index_uses find_index_uses(const oo_value *input)
{
    const oo_value *pending[MOST_USES_FOLLOWED] = {input};
    index_uses found = {0};
    for (int next = 0, count = 1; next < count; next++) {
        OO_FOR_EACH_USE (use, pending[next]) {
            const oo_node *node = use->node;
            if (!node)
                continue;
            int index = (int)(use - node->inputs);
            int64_t size = indexed_size(node, index);
            if (size > 0 && (!found.limit || size < found.limit))
                found.limit = size;
            found.labels |= reads_labels(node, index);
            if (oo_role_of_use(use) == OO_OPERAND_MOVED && oo_result(node, 0) &&
                count < MOST_USES_FOLLOWED)
                pending[count++] = node->outputs[0];
        }
    }
    return found;
}

bool oo_holds_labels(const oo_value *input)
{
    return find_index_uses(input).labels;
}

typedef struct {
    oo_trial *trial;
    const char *name;
    oo_random random;
    int64_t limit;
    bool is_mask;
} drawing;

static double draw(drawing *d, const oo_tensor *tensor, int64_t at)
{
    oo_value_style style = d->trial->style;
    if (tensor->dtype == OO_BOOL && tensor->count == 1)
        return d->trial->truth;
    if (style == OO_VALUES_ZERO && !d->trial->chosen)
        return 0;
    /* No row is all padding, which models do not agree about. */
    if (d->is_mask && tensor->rank)
        return d->trial->pads_nothing || at % tensor->dims[tensor->rank - 1] == 0 ||
               uniform(&d->random) < 0.75;
    if (oo_dtype_is_float(tensor->dtype))
        return style == OO_VALUES_SAFE ? 0.1 + 0.8 * uniform(&d->random)
                                       : oo_random_normal(&d->random);
    if (d->limit && style == OO_VALUES_WIDE)
        return floor((double)d->limit * uniform(&d->random));
    if (d->limit == 1)
        return 0;
    if (tensor->dtype == OO_BOOL || style == OO_VALUES_BINARY || d->trial->chosen)
        return uniform(&d->random) < 0.5;
    return style == OO_VALUES_SAFE ? 1 : 1 + floor(WIDEST_INTEGER * uniform(&d->random));
}

static oo_datum draw_tensor(drawing *d, oo_dtype dtype, oo_ints dims)
{
    oo_arena *arena = d->trial->arena;
    void *payload = NULL;
    const oo_tensor *tensor = oo_tensor_new(arena, dtype, dims, &payload);
    for (int64_t i = 0; i < tensor->count; i++) {
        double number = draw(d, tensor, i);
        if (dtype == OO_STRING) {
            const char *text = oo_format(arena, "%d", (int)number);
            ((oo_bytes *)payload)[i] = (oo_bytes){text, strlen(text)};
        } else {
            oo_store_double(dtype, payload, i, number);
        }
    }
    return (oo_datum){.tensor = tensor};
}

static oo_datum draw_like(drawing *d, oo_datum like)
{
    if (like.tensor)
        return draw_tensor(d, like.tensor->dtype, oo_tensor_dims(like.tensor));
    oo_datum *items = OO_NEW_ARRAY(d->trial->arena, oo_datum, like.count);
    for (int i = 0; i < like.count; i++)
        items[i] = draw_like(d, like.items[i]);
    return (oo_datum){.items = items, .count = like.count};
}

static bool can_be_drawn(oo_dtype dtype)
{
    return oo_dtype_is_float(dtype) || oo_dtype_is_integer(dtype) || dtype == OO_BOOL ||
           dtype == OO_STRING;
}

static oo_datum draw_typed(drawing *d, const oo_type *type)
{
    oo_arena *arena = d->trial->arena;
    oo_type_kind kind = type ? type->kind : OO_TYPE_UNSET;
    if (kind == OO_TYPE_TENSOR && can_be_drawn(type->dtype))
        return draw_tensor(d, type->dtype, choose_shape(d->trial, d->name, type));
    if (kind == OO_TYPE_OPTIONAL)
        return draw_typed(d, type->element);
    if (kind != OO_TYPE_SEQUENCE)
        oo_fail(oo_arena_ctx(arena), OO_ERROR_PASS, "no values can be made for the input %s, a %s",
                oo_quoted(arena, d->name), oo_type_text(arena, type));
    oo_datum *items = OO_NEW_ARRAY(arena, oo_datum, SEQUENCE_ITEMS);
    for (int i = 0; i < SEQUENCE_ITEMS; i++)
        items[i] = draw_typed(d, type->element);
    return (oo_datum){.items = items, .count = SEQUENCE_ITEMS};
}

static oo_datum draw_input(oo_trial *trial, const oo_value *input)
{
    drawing d = {trial, input->name, oo_random_for(input->name, trial->number), 0, false};
    const oo_info *info = input->input;
    if (info->role == OO_ROLE_SEED) {
        const oo_datum *like = info->target ? oo_map_get_name(&trial->outputs, info->target) : NULL;
        return like ? draw_like(&d, *like) : draw_typed(&d, declared_type(input));
    }
    d.limit = find_index_uses(input).limit;
    d.is_mask = strstr(input->name, "mask");
    return draw_typed(&d, declared_type(input));
}

void oo_trial_give(oo_trial *trial, const oo_model *model, oo_named_tensors given)
{
    for (int i = 0; i < given.count; i++)
        oo_trial_set(trial, given.items[i].name, (oo_datum){.tensor = given.items[i].tensor});
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        oo_datum *datum = oo_map_get_name(&trial->inputs, input->name);
        if (!datum)
            continue;
        bind_sizes(trial, declared_type(input), datum->tensor);
        if (!oo_stored_constant(input))
            *oo_map_name_slot(&trial->overrides, input->name) = datum;
    }
}

void oo_trial_observe(oo_trial *trial, const oo_model *model, oo_data results)
{
    for (int i = 0; i < results.count; i++) {
        const oo_output *output = model->graph->outputs.items[i];
        oo_datum *datum = &results.items[i].datum;
        *oo_map_name_slot(&trial->outputs, results.items[i].name) = datum;
        bind_sizes(trial, output->info.type, datum->tensor);
        bind_sizes(trial, output->use.value->type, datum->tensor);
    }
    trial->first_output = results.count ? results.items[0].datum.tensor : NULL;
}

static const oo_datum *held_for(const oo_trial *trial, const oo_value *input)
{
    bool has_default = input->initializer || input->sparse_initializer;
    return oo_map_get_name(has_default ? &trial->overrides : &trial->inputs, input->name);
}

static bool datum_fits(oo_datum datum, const oo_value *value)
{
    const oo_tensor *tensor = datum.tensor;
    return !tensor || !oo_dtype_of(value) ||
           !oo_types_contradict(value->type, oo_static_type(oo_graph_ctx(value->graph),
                                                            tensor->dtype, oo_tensor_dims(tensor)));
}

bool oo_trial_fits(const oo_trial *trial, const oo_model *model)
{
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        if (held_for(trial, input) && !datum_fits(*held_for(trial, input), input))
            return false;
    }
    return true;
}

static const oo_datum *feed_for(oo_trial *trial, const oo_value *input)
{
    if (!held_for(trial, input) && !input->initializer && !input->sparse_initializer)
        oo_trial_set(trial, input->name, draw_input(trial, input));
    return held_for(trial, input);
}

oo_data oo_trial_feeds(oo_trial *trial, const oo_model *model)
{
    oo_data feeds = {0};
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        const oo_datum *datum = feed_for(trial, input);
        if (datum)
            OO_PUSH(trial->arena, &feeds, (oo_named_datum){input->name, *datum});
    }
    return feeds;
}

const oo_tensor *oo_trial_tensor(oo_trial *trial, const oo_value *input)
{
    const oo_datum *datum = feed_for(trial, input);
    return datum ? datum->tensor : NULL;
}

oo_data oo_trial_run(oo_arena *arena, oo_trial *trial, const oo_program *program)
{
    oo_data feeds = oo_trial_feeds(trial, program->model);
    if (trial->may_crash)
        oo_program_rehearse(program, feeds);
    return oo_program_run(arena, program, feeds);
}
