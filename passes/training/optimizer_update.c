#include "passes/training/optimizer_update.h"

#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/build/widening.h"
#include "ir/eval/elementary.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/training/graph_ports.h"

/* What PyTorch adds to the norm before it divides by it. */
static const double CLIP_EPSILON = 1e-6;

/* The builder shares nodes, so a scalar that each parameter asks for is built once for a type. */
typedef struct {
    oo_builder *b;
    const oo_optimizer_settings *settings;
    oo_map taken;
    oo_value *lr;
    oo_value *step;      /* the number of this step, from 1; NULL if nothing needs it */
    oo_value *clip_gain; /* NULL without clipping */
} optimizer;

/* One parameter's part of the step. Half precision is widened, as eps would vanish in it. */
typedef struct {
    const oo_value *parameter;
    oo_value *weight, *gradient;
    double decay;
} operands;

static oo_value *times(oo_builder *b, oo_value *x, double factor)
{
    return factor == 1 ? x : OO_EMIT(b, Mul, x, oo_build_scalar_like(b, factor, x));
}

static oo_value *plus(oo_builder *b, oo_value *x, double term)
{
    return OO_EMIT(b, Add, x, oo_build_scalar_like(b, term, x));
}

static oo_value *add_scaled(oo_builder *b, oo_value *x, oo_value *y, double factor)
{
    return factor == 0 ? x : OO_EMIT(b, Add, x, times(b, y, factor));
}

static oo_value *sum_of_squares(oo_builder *b, oo_value *x)
{
    oo_value *squares = OO_EMIT(b, Mul, x, x);
    return oo_rank(x) == 0
               ? squares
               : OO_EMIT_WITH(b, ReduceSum, OO_ATTRS(oo_attr_int("keepdims", 0)), squares);
}

static oo_value *add_defaulted_input(optimizer *o, const char *name, const oo_tensor *initial,
                                     const oo_type *type, oo_role role)
{
    oo_value *value = oo_add_initializer(o->b->graph, NULL, initial);
    value->name = oo_claim_name(&o->taken, name, value);
    oo_make_input(value, type);
    value->input->role = role;
    oo_infer_source(value);
    return value;
}

static oo_value *add_scalar_input(optimizer *o, const char *name, oo_dtype dtype, double initial,
                                  oo_role role)
{
    oo_ctx *ctx = o->b->ctx;
    return add_defaulted_input(o, name, oo_tensor_filled(ctx->arena, dtype, (oo_ints){0}, initial),
                               oo_static_type(ctx, dtype, (oo_ints){0}), role);
}

static void add_step(optimizer *o)
{
    oo_value *done = add_scalar_input(o, "step", OO_INT64, 0, OO_ROLE_OPTIMIZER_STATE);
    o->step = plus(o->b, done, 1);
    oo_add_update(o->b, &o->taken, done, o->step, OO_ROLE_OPTIMIZER_STATE, done->input->type);
}

/* State starts as a single zero, which broadcasts; so its dimensions are declared free. */
static oo_value *add_state(optimizer *o, const operands *p, const char *suffix)
{
    oo_builder *b = o->b;
    int rank = oo_rank(p->parameter);
    oo_dtype dtype = oo_dtype_of(p->weight);
    int64_t *ones = OO_NEW_ARRAY(b->scratch, int64_t, rank < 0 ? 0 : rank);
    for (int i = 0; i < rank; i++)
        ones[i] = 1;
    oo_value *state = add_defaulted_input(
        o, oo_format(b->scratch, "%s.%s", p->parameter->name, suffix),
        oo_tensor_filled(b->ctx->arena, dtype, (oo_ints){ones, rank < 0 ? 0 : rank}, 0),
        oo_tensor_type(b->ctx, dtype, rank, NULL), OO_ROLE_OPTIMIZER_STATE);
    state->input->target = p->parameter->name;
    return state;
}

static void renew_state(optimizer *o, const operands *p, const oo_value *old, oo_value *fresh)
{
    oo_add_update(o->b, &o->taken, old, fresh, OO_ROLE_OPTIMIZER_STATE,
                  oo_type_with_dtype(o->b->ctx, p->parameter->input->type, oo_dtype_of(old)));
}

/* Adds a piece of state, and returns its new value: keep * old + news. */
static oo_value *accumulate(optimizer *o, const operands *p, const char *suffix, double keep,
                            oo_value *news)
{
    oo_builder *b = o->b;
    oo_value *old = add_state(o, p, suffix);
    oo_value *fresh = OO_EMIT(b, Add, times(b, old, keep), news);
    renew_state(o, p, old, fresh);
    return fresh;
}

/* The first step takes its gradient whole. */
static oo_value *dampened(optimizer *o, oo_value *gradient)
{
    oo_builder *b = o->b;
    if (!o->step)
        return gradient;
    oo_value *step = oo_build_cast_like(b, o->step, gradient);
    oo_value *later = OO_EMIT(b, Greater, step, oo_build_scalar_like(b, 1, step));
    oo_value *lost = times(b, oo_build_cast_like(b, later, step), -o->settings->dampening);
    return OO_EMIT(b, Mul, gradient, plus(b, lost, 1));
}

static oo_value *sgd_direction(optimizer *o, const operands *p)
{
    double momentum = o->settings->momentum;
    oo_value *gradient = add_scaled(o->b, p->gradient, p->weight, p->decay);
    if (momentum == 0)
        return gradient;
    oo_value *velocity = accumulate(o, p, "momentum_buffer", momentum, dampened(o, gradient));
    return o->settings->nesterov ? add_scaled(o->b, gradient, velocity, momentum) : velocity;
}

/* 1 - beta^step. That difference would lose half of a float's digits, so it is computed as
 * 2t / (1 + t), where t = tanh(-step * log(beta) / 2). */
static oo_value *bias_correction(optimizer *o, double beta, oo_value *like)
{
    oo_builder *b = o->b;
    if (beta == 0)
        return oo_build_scalar_like(b, 1, like);
    oo_value *step = oo_build_cast_like(b, o->step, like);
    oo_value *t = OO_EMIT(b, Tanh, times(b, step, -oo_log(beta) / 2));
    oo_value *twice = times(b, t, 2);
    return OO_EMIT(b, Div, twice, plus(b, t, 1));
}

static oo_value *adam_direction(optimizer *o, const operands *p)
{
    oo_builder *b = o->b;
    const oo_optimizer_settings *s = o->settings;
    double coupled_decay = s->kind == OO_ADAM ? p->decay : 0;
    oo_value *g = add_scaled(b, p->gradient, p->weight, coupled_decay);
    oo_value *first = accumulate(o, p, "exp_avg", s->beta1, times(b, g, 1 - s->beta1));
    oo_value *second =
        accumulate(o, p, "exp_avg_sq", s->beta2, OO_EMIT(b, Mul, times(b, g, 1 - s->beta2), g));
    oo_value *mean = OO_EMIT(b, Div, first, bias_correction(o, s->beta1, g));
    oo_value *deviation =
        OO_EMIT(b, Sqrt, OO_EMIT(b, Div, second, bias_correction(o, s->beta2, g)));
    oo_value *direction = OO_EMIT(b, Div, mean, plus(b, deviation, s->eps));
    return add_scaled(b, direction, p->weight, p->decay - coupled_decay);
}

/* LAMB's |weight| / |direction|, or 1 where either is zero. */
static oo_value *trust_ratio(oo_builder *b, oo_value *weight, oo_value *direction)
{
    oo_value *size = OO_EMIT(b, Sqrt, sum_of_squares(b, weight));
    oo_value *length = OO_EMIT(b, Sqrt, sum_of_squares(b, direction));
    oo_value *zero = oo_build_scalar_like(b, 0, weight);
    oo_value *defined =
        OO_EMIT(b, And, OO_EMIT(b, Greater, size, zero), OO_EMIT(b, Greater, length, zero));
    return OO_EMIT(b, Where, defined, OO_EMIT(b, Div, size, length),
                   oo_build_scalar_like(b, 1, weight));
}

/* The master copy holds the digits that half precision drops. It counts only where it still rounds
 * to the weight, so it can start as a single zero, and a weight that is replaced always wins. */
static oo_value *precise_weight(oo_builder *b, const operands *p, oo_value *master)
{
    oo_value *rounded = oo_build_cast(b, master, oo_dtype_of(p->parameter));
    oo_value *current = OO_EMIT(b, Equal, oo_build_widened(b, rounded), p->weight);
    return OO_EMIT(b, Where, current, master, p->weight);
}

static void update(optimizer *o, const oo_trained_parameter *trained)
{
    oo_builder *b = o->b;
    oo_value *parameter = trained->parameter;
    operands p = {.parameter = parameter, .decay = trained->decays ? o->settings->weight_decay : 0};
    p.weight = oo_build_widened(b, parameter);
    oo_value *master = p.weight == parameter ? NULL : add_state(o, &p, "master");
    if (master)
        p.weight = precise_weight(b, &p, master);
    p.gradient = oo_build_cast_like(b, trained->gradient, p.weight);
    if (o->clip_gain)
        p.gradient = OO_EMIT(b, Mul, p.gradient, oo_build_cast_like(b, o->clip_gain, p.weight));
    oo_value *direction =
        o->settings->kind == OO_SGD ? sgd_direction(o, &p) : adam_direction(o, &p);
    oo_value *rate = oo_build_cast_like(b, o->lr, p.weight);
    if (o->settings->kind == OO_LAMB)
        rate = OO_EMIT(b, Mul, rate, trust_ratio(b, p.weight, direction));
    oo_value *moved = OO_EMIT(b, Sub, p.weight, OO_EMIT(b, Mul, direction, rate));
    if (master)
        renew_state(o, &p, master, moved);
    oo_add_update(b, &o->taken, parameter, oo_build_cast_like(b, moved, parameter),
                  OO_ROLE_PARAMETER_MUTATION, parameter->input->type);
}

/* A tied weight that is stored twice has its whole gradient twice. The copy names the original. */
static bool is_tied_copy(const oo_trained_parameter *trained, int count, int index)
{
    const char *original = trained[index].parameter->input->target;
    for (int i = 0; original && i < count; i++)
        if (!trained[i].parameter->input->target &&
            oo_same_text(trained[i].parameter->name, original))
            return true;
    return false;
}

/* What scales all gradients together down to the largest norm allowed. */
static oo_value *clip_gain(optimizer *o, const oo_trained_parameter *trained, int count)
{
    oo_builder *b = o->b;
    oo_value **parts = OO_NEW_ARRAY(b->scratch, oo_value *, count);
    int distinct = 0;
    for (int i = 0; i < count; i++)
        if (!is_tied_copy(trained, count, i))
            parts[distinct++] =
                sum_of_squares(b, oo_build_cast_like(b, trained[i].gradient, o->lr));
    oo_value *total =
        distinct == 1 ? parts[0] : oo_build_value(b, OO_OP_Sum, OO_NO_ATTRS, parts, distinct);
    oo_value *norm = plus(b, OO_EMIT(b, Sqrt, total), CLIP_EPSILON);
    oo_value *gain = OO_EMIT(b, Div, oo_build_scalar_like(b, o->settings->clip_norm, norm), norm);
    return OO_EMIT(b, Min, gain, oo_build_scalar_like(b, 1, gain));
}

void oo_build_updates(oo_builder *b, const oo_optimizer_settings *settings,
                      const oo_trained_parameter *trained, int count)
{
    b->share_nodes = true;
    optimizer o = {.b = b, .settings = settings, .taken = oo_collect_names(b->scratch, b->graph)};
    oo_dtype widest = OO_FLOAT;
    for (int i = 0; i < count; i++)
        if (oo_dtype_of(trained[i].parameter) == OO_DOUBLE)
            widest = OO_DOUBLE;
    o.lr = add_scalar_input(&o, "lr", widest, settings->lr, OO_ROLE_USER_INPUT);
    if (settings->kind != OO_SGD || (settings->momentum != 0 && settings->dampening != 0))
        add_step(&o);
    if (settings->clip_norm != 0)
        o.clip_gain = clip_gain(&o, trained, count);
    for (int i = 0; i < count; i++)
        update(&o, &trained[i]);
}
