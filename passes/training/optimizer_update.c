#include "passes/training/optimizer_update.h"

#include "ir/build/common_graphs.h"
#include "ir/build/widening.h"
#include "ir/eval/elementary.h"
#include "ir/graph/value_queries.h"

/* What PyTorch adds to the norm before it divides by it. */
static const double CLIP_EPSILON = 1e-6;

/* The builder shares nodes, so a scalar that each parameter asks for is built once for a type. */
typedef struct {
    oo_builder *b;
    const oo_optimizer_settings *settings;
    oo_step_state *state;
    oo_value *lr;
    oo_value *step;      /* the number of this step, from 1; NULL if nothing needs it */
    oo_value *clip_gain; /* NULL without clipping */
} updater;

/* One parameter's part of the step. Half precision is widened, as eps would vanish in it. */
typedef struct {
    oo_value *parameter;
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

static void add_step(updater *o)
{
    oo_value *done = oo_add_scalar_input(o->state, "step", OO_INT64, 0, OO_ROLE_OPTIMIZER_STATE);
    o->step = plus(o->b, done, 1);
    oo_change_state(o->state, done, o->step, NULL);
}

static oo_value *add_state(updater *o, const operands *p, const char *suffix)
{
    return oo_add_parameter_state(o->state, p->parameter, suffix, oo_dtype_of(p->weight));
}

/* Adds a piece of state, and returns its new value: keep * old + news. */
static oo_value *accumulate(updater *o, const operands *p, const char *suffix, double keep,
                            oo_value *news)
{
    oo_builder *b = o->b;
    oo_value *old = add_state(o, p, suffix);
    oo_value *fresh = OO_EMIT(b, Add, times(b, old, keep), news);
    oo_change_state(o->state, old, fresh, p->parameter);
    return fresh;
}

/* The first step takes its gradient whole. */
static oo_value *dampened(updater *o, oo_value *gradient)
{
    oo_builder *b = o->b;
    if (!o->step)
        return gradient;
    oo_value *step = oo_build_cast_like(b, o->step, gradient);
    oo_value *later = OO_EMIT(b, Greater, step, oo_build_scalar_like(b, 1, step));
    oo_value *lost = times(b, oo_build_cast_like(b, later, step), -o->settings->dampening);
    return OO_EMIT(b, Mul, gradient, plus(b, lost, 1));
}

static oo_value *sgd_direction(updater *o, const operands *p)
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
static oo_value *bias_correction(updater *o, double beta, oo_value *like)
{
    oo_builder *b = o->b;
    if (beta == 0)
        return oo_build_scalar_like(b, 1, like);
    oo_value *step = oo_build_cast_like(b, o->step, like);
    oo_value *t = OO_EMIT(b, Tanh, times(b, step, -oo_log(beta) / 2));
    oo_value *twice = times(b, t, 2);
    return OO_EMIT(b, Div, twice, plus(b, t, 1));
}

static oo_value *adam_direction(updater *o, const operands *p)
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

static void update(updater *o, const oo_trained_parameter *trained)
{
    oo_builder *b = o->b;
    oo_value *parameter = trained->parameter;
    operands p = {.parameter = parameter, .decay = trained->decay};
    p.weight = oo_build_widened(b, parameter);
    oo_value *master = p.weight == parameter ? NULL : add_state(o, &p, "master");
    if (master)
        p.weight = precise_weight(b, &p, master);
    p.gradient = oo_build_cast_like(b, trained->gradient, p.weight);
    if (o->clip_gain)
        p.gradient = OO_EMIT(b, Mul, p.gradient, oo_build_cast_like(b, o->clip_gain, p.weight));
    oo_value *direction =
        o->settings->kind == OO_SGD ? sgd_direction(o, &p) : adam_direction(o, &p);
    oo_value *rate = times(b, oo_build_cast_like(b, o->lr, p.weight), trained->rate_factor);
    if (o->settings->kind == OO_LAMB)
        rate = OO_EMIT(b, Mul, rate, trust_ratio(b, p.weight, direction));
    oo_value *moved = OO_EMIT(b, Sub, p.weight, OO_EMIT(b, Mul, direction, rate));
    if (master)
        oo_change_state(o->state, master, moved, parameter);
    oo_change_state(o->state, parameter, oo_build_cast_like(b, moved, parameter), NULL);
}

/* ReduceSumSquare reads a gradient once and writes nothing, but it adds in another order, which
 * would change the last bits of a clipped step. */
static oo_value *squares_of(oo_builder *b, const oo_optimizer *optimizer, oo_value *gradient)
{
    if (optimizer->settings->clip_norm != 0 || oo_rank(gradient) == 0)
        return sum_of_squares(b, oo_build_cast_like(b, gradient, optimizer->lr));
    oo_value *sum =
        OO_EMIT_WITH(b, ReduceSumSquare, OO_ATTRS(oo_attr_int("keepdims", 0)), gradient);
    return oo_build_cast_like(b, sum, optimizer->lr);
}

void oo_build_squared_norm(oo_builder *b, oo_optimizer *optimizer)
{
    oo_values parts = {0};
    for (int i = 0; i < optimizer->trained.count; i++)
        if (optimizer->trained.items[i].original == i)
            OO_PUSH(b->scratch, &parts,
                    squares_of(b, optimizer, optimizer->trained.items[i].gradient));
    optimizer->squared_norm =
        parts.count == 1 ? parts.items[0]
                         : oo_build_value(b, OO_OP_Sum, OO_NO_ATTRS, parts.items, parts.count);
}

/* What scales all gradients together down to the largest norm allowed. */
static oo_value *clip_gain(oo_builder *b, oo_optimizer *optimizer)
{
    if (!optimizer->squared_norm)
        oo_build_squared_norm(b, optimizer);
    oo_value *norm = plus(b, OO_EMIT(b, Sqrt, optimizer->squared_norm), CLIP_EPSILON);
    oo_value *limit = oo_build_scalar_like(b, optimizer->settings->clip_norm, norm);
    oo_value *gain = OO_EMIT(b, Div, limit, norm);
    return OO_EMIT(b, Min, gain, oo_build_scalar_like(b, 1, gain));
}

void oo_build_updates(oo_builder *b, oo_optimizer *optimizer)
{
    const oo_optimizer_settings *settings = optimizer->settings;
    updater o = {.b = b, .settings = settings, .state = &optimizer->state, .lr = optimizer->lr};
    if (settings->kind != OO_SGD || (settings->momentum != 0 && settings->dampening != 0))
        add_step(&o);
    if (settings->clip_norm != 0)
        o.clip_gain = clip_gain(b, optimizer);
    for (int i = 0; i < optimizer->trained.count; i++)
        update(&o, &optimizer->trained.items[i]);
}
