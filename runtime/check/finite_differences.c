/* A gradient is tested along a few directions, with ever smaller steps. Near a kink, and where
 * rounding takes over, the differences disagree among themselves; so a gradient is called wrong
 * only where they agree with one another and not with it. */
#include "runtime/check/finite_differences.h"

#include <inttypes.h>
#include <math.h>

#include "base/number.h"
#include "base/strings.h"
#include "runtime/check/inner_values.h"
#include "runtime/check/lineage.h"
#include "runtime/check/tied_inputs.h"

enum {
    MOST_GRADIENTS = 128,
    MOST_GRADIENTS_AT_EDGES = 4,
    MOST_STEPS = 7,
    STEP_RATIO = 4,
    STEPS_AT_POLES = 3, /* smaller ones could round to nothing */
    ROUNDINGS = 8,      /* how many an output is taken to have gone through */
    MARGIN = 4,         /* of an error over the doubts about it */
    /* Quantised values tie at any point, so chance has more ways to look like a slope. */
    SECOND_OPINIONS_IF_QUANTIZED = 3,
};

/* Frameworks differ on whether a scale that is computed from the data has a gradient. */
static const double QUANTIZED_TOLERANCE = 2e-2;

/* Of the differences from one step to the next; at the pole of a square root it is 2. */
static const double GROWTH_AT_POLES = 1.25;

bool oo_is_gradient(const oo_output *output)
{
    return output->info.role == OO_ROLE_GRADIENT_TO_PARAMETER ||
           output->info.role == OO_ROLE_GRADIENT_TO_USER_INPUT;
}

bool oo_is_joint(const oo_model *model)
{
    bool loss = false;
    bool gradient = false;
    for (int i = 0; i < model->graph->outputs.count; i++) {
        loss |= model->graph->outputs.items[i]->info.role == OO_ROLE_LOSS_OUTPUT;
        gradient |= oo_is_gradient(model->graph->outputs.items[i]);
    }
    return loss && gradient;
}

oo_map oo_gradient_targets(oo_arena *arena, const oo_model *joint)
{
    oo_map targets = {.arena = arena};
    for (int i = 0; i < joint->graph->outputs.count; i++) {
        oo_output *output = joint->graph->outputs.items[i];
        if (oo_is_gradient(output) && output->info.target)
            *oo_map_name_slot(&targets, output->info.target) = output;
    }
    return targets;
}

/* From the name of each seeded output to its seed. */
static oo_map find_seeds(oo_arena *arena, const oo_graph *graph)
{
    oo_map seeds = {.arena = arena};
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        if (input->input->role == OO_ROLE_SEED && input->input->target)
            *oo_map_name_slot(&seeds, input->input->target) = input;
    }
    return seeds;
}

static bool is_objective(const oo_map *seeds, const oo_output *output)
{
    return output->info.role == OO_ROLE_LOSS_OUTPUT ||
           oo_map_get_name(seeds, output->use.value->name);
}

void oo_keep_objective(oo_model *model)
{
    oo_graph *graph = model->graph;
    oo_arena *arena = oo_arena_open(model->ctx);
    oo_map seeds = find_seeds(arena, graph);
    for (int i = graph->outputs.count - 1; i >= 0; i--)
        if (!is_objective(&seeds, graph->outputs.items[i]))
            oo_remove_output(graph, i);
    oo_remove_dead_nodes(graph);
    for (int i = graph->inputs.count - 1; i >= 0; i--)
        if (graph->inputs.items[i]->input->role == OO_ROLE_SEED && !graph->inputs.items[i]->uses)
            oo_remove_input(graph->inputs.items[i]);
    oo_arena_close(arena);
}

typedef struct {
    double value, squares; /* the sums of the terms and of their squares */
} sum;

static void add_term(sum *total, double term)
{
    total->value += term;
    total->squares += term * term;
}

typedef struct {
    oo_arena *arena;
    oo_slope_programs programs;
    oo_data joint_feeds;
    oo_data feeds;  /* of `forward`, but for `steps` */
    oo_data steps;  /* what the recorder gave at the point */
    oo_map weights; /* from the outputs that are differentiated to a datum; empty for ones */
    double epsilon, tolerance;
    sum centre;
    const char *target;
    const oo_tensor *point, *gradient;
} surveyor;

static void add_products(sum *total, oo_datum output, oo_datum weight)
{
    const oo_tensor *tensor = output.tensor;
    if (tensor && weight.tensor && tensor->count != weight.tensor->count)
        add_term(total, NAN); /* the step changed a shape */
    else if (tensor && oo_dtype_is_float(tensor->dtype))
        for (int64_t i = 0; i < tensor->count; i++)
            add_term(total, oo_tensor_double(tensor, i) *
                                (weight.tensor ? oo_tensor_double(weight.tensor, i) : 1));
    for (int i = 0; i < output.count && i < weight.count; i++)
        add_products(total, output.items[i], weight.items[i]);
}

typedef struct {
    const surveyor *s;
    const oo_tensor *moved;
    sum objective;
} evaluation;

/* The feeds with the target and its tied copies at `moved`, which may be NULL. */
static oo_data moved_feeds(oo_arena *arena, const surveyor *s, oo_data feeds,
                           const oo_tensor *moved)
{
    oo_data changed = {0};
    const oo_values *inputs = &s->programs.joint->model->graph->inputs;
    for (int i = 0; moved && i < inputs->count; i++) {
        const oo_value *input = inputs->items[i];
        if (oo_same_text(input->name, s->target))
            OO_PUSH(arena, &changed, (oo_named_datum){input->name, {.tensor = moved}});
        else if (oo_same_text(oo_tied_original(input), s->target))
            OO_PUSH(
                arena, &changed,
                (oo_named_datum){input->name, {.tensor = oo_as_tied_copy(arena, input, moved)}});
    }
    oo_map replaced = oo_index_data(arena, changed);
    for (int i = 0; i < feeds.count; i++)
        if (!oo_map_get_name(&replaced, feeds.items[i].name))
            OO_PUSH(arena, &changed, feeds.items[i]);
    return changed;
}

static void evaluate(void *argument)
{
    evaluation *e = argument;
    const surveyor *s = e->s;
    oo_arena *arena = oo_arena_open(oo_arena_ctx(s->arena));
    oo_data feeds = moved_feeds(arena, s, s->feeds, e->moved);
    for (int i = 0; i < s->steps.count; i++)
        OO_PUSH(arena, &feeds, s->steps.items[i]);
    oo_data results = oo_program_run(arena, s->programs.forward, feeds);
    for (int i = 0; i < results.count; i++) {
        const oo_datum *weight = oo_map_get_name(&s->weights, results.items[i].name);
        if (weight)
            add_products(&e->objective, results.items[i].datum, *weight);
    }
    oo_arena_close(arena);
}

/* NaN where the model refuses the point. */
static sum objective_at(const surveyor *s, const oo_tensor *moved)
{
    evaluation e = {.s = s, .moved = moved};
    return oo_refusal(oo_arena_ctx(s->arena), evaluate, &e) ? (sum){NAN, NAN} : e.objective;
}

typedef struct {
    surveyor *s;
    oo_arena *arena;
    const oo_tensor *moved;
} recording;

static void record_steps(void *argument)
{
    const recording *r = argument;
    surveyor *s = r->s;
    if (s->programs.recorder)
        s->steps = oo_program_run(r->arena, s->programs.recorder,
                                  moved_feeds(r->arena, s, s->feeds, r->moved));
}

static void centre_on(oo_arena *arena, surveyor *s, const oo_tensor *moved)
{
    bool refused = oo_refusal(oo_arena_ctx(arena), record_steps, &(recording){s, arena, moved});
    s->centre = refused ? (sum){NAN, NAN} : objective_at(s, moved);
}

typedef struct {
    double claimed, measured; /* slopes */
    double scale;             /* of the claimed one, had its terms not cancelled */
    double bend;              /* between the two one-sided differences */
} estimate;

/* The claim is for the points as they were rounded. */
static estimate take_step(const surveyor *s, const double *direction, double step)
{
    oo_arena *arena = oo_arena_open(oo_arena_ctx(s->arena));
    const oo_tensor *point = s->point;
    const oo_tensor *sides[2];
    for (int side = 0; side < 2; side++) {
        void *payload = NULL;
        sides[side] = oo_tensor_new(arena, point->dtype, oo_tensor_dims(point), &payload);
        for (int64_t i = 0; i < point->count; i++)
            oo_store_double(point->dtype, payload, i,
                            oo_tensor_double(point, i) + (side ? step : -step) * direction[i]);
    }
    sum claim = {0};
    for (int64_t i = 0; i < point->count; i++)
        add_term(&claim, oo_tensor_double(s->gradient, i) *
                             (oo_tensor_double(sides[1], i) - oo_tensor_double(sides[0], i)));
    double below = objective_at(s, sides[0]).value;
    double above = objective_at(s, sides[1]).value;
    oo_arena_close(arena);
    return (estimate){claim.value / (2 * step), (above - below) / (2 * step),
                      fmax(fabs(claim.value), sqrt(claim.squares)) / (2 * step),
                      fabs(above + below - 2 * s->centre.value) / step};
}

static double first_step(const surveyor *s)
{
    sum size = {0};
    for (int64_t i = 0; i < s->point->count; i++)
        add_term(&size, oo_tensor_double(s->point, i));
    double typical = fmin(1, fmax(0.05, sqrt(size.squares / (double)s->point->count)));
    return typical * fmin(0.5, 4 * cbrt(fmax(s->epsilon, 1e-12)));
}

typedef enum {
    UNSETTLED,
    AGREES,
    DISAGREES
} verdict;

static double rounding_noise(const surveyor *s, double step)
{
    return ROUNDINGS * s->epsilon * sqrt(s->centre.squares) / step;
}

static verdict follow(const surveyor *s, const double *direction, estimate *last)
{
    double step = first_step(s);
    double previous = NAN;
    verdict result = UNSETTLED;
    for (int i = 0; i < MOST_STEPS; i++) {
        double noise = rounding_noise(s, step);
        if (MARGIN * noise > fabs(previous) && i > 1)
            break;
        *last = take_step(s, direction, step);
        double error = last->measured - last->claimed;
        if (fabs(error) <= s->tolerance * last->scale)
            return AGREES;
        if (fabs(error) <= noise)
            return UNSETTLED;
        double doubt = fabs(error - previous) + last->bend + noise;
        /* A step at which only rounding stands in the way takes nothing from an earlier verdict. */
        if (fabs(error) > MARGIN * doubt)
            result = DISAGREES;
        else if (!(fabs(error - previous) <= noise))
            result = UNSETTLED;
        previous = error;
        step /= STEP_RATIO;
    }
    return result;
}

/* Number 0 is the gradient's own, along which the slope stands highest above the rounding. */
static void choose_direction(const surveyor *s, int number, double *direction)
{
    oo_random random = oo_random_for(s->target, -2 - number);
    double largest = 0;
    for (int64_t i = 0; i < s->point->count; i++) {
        direction[i] = number ? oo_random_normal(&random) : oo_tensor_double(s->gradient, i);
        largest = fmax(largest, fabs(direction[i]));
    }
    for (int64_t i = 0; largest > 0 && i < s->point->count; i++)
        direction[i] /= largest;
}

static const char *short_number(oo_arena *arena, double value)
{
    double unit = value == 0 ? 1 : pow(10, floor(log10(fabs(value))) - 2);
    oo_buffer text = {.arena = arena};
    oo_append_float(&text, (float)(round(value / unit) * unit));
    return oo_buffer_text(&text);
}

static oo_check_finding finding_of(oo_arena *arena, const surveyor *s, verdict result, estimate at)
{
    if (result == UNSETTLED)
        return (oo_check_finding){.passes = true,
                                  .error = -1,
                                  .text = "not settled: rounding, kinks or NaN hide its slope"};
    double relative = at.scale > 0 ? fabs(at.measured - at.claimed) / at.scale : 0;
    const char *text =
        result == AGREES
            ? oo_format(arena, "agrees; largest error %s relative", short_number(arena, relative))
            : oo_format(arena, "it gives a slope of %s where finite differences give %s",
                        short_number(arena, at.claimed), short_number(arena, at.measured));
    return (oo_check_finding){
        .passes = result == AGREES, .error = relative / s->tolerance, .text = text};
}

static oo_check_finding survey(oo_arena *arena, const surveyor *s)
{
    double *direction = OO_NEW_ARRAY(arena, double, s->point->count);
    oo_check_finding worst = {0};
    for (int number = 0; number < 2; number++) {
        estimate last = {0};
        choose_direction(s, number, direction);
        verdict result = follow(s, direction, &last);
        oo_check_finding finding = finding_of(arena, s, result, last);
        if (result == DISAGREES)
            return finding;
        if (!number || oo_finding_is_worse(&finding, &worst))
            worst = finding;
    }
    return worst;
}

static int64_t count_not_finite(const oo_tensor *tensor)
{
    int64_t count = 0;
    for (int64_t i = 0; i < tensor->count; i++)
        count += !isfinite(oo_tensor_double(tensor, i));
    return count;
}

/* Moves the elements whose gradient is not finite. Such a gradient may be right only where the
 * differences are not finite either, or grow as the step shrinks. */
static oo_check_finding survey_not_finite(oo_arena *arena, const surveyor *s)
{
    double *direction = OO_NEW_ARRAY(arena, double, s->point->count);
    choose_direction(s, 1, direction);
    for (int64_t i = 0; i < s->point->count; i++)
        if (isfinite(oo_tensor_double(s->gradient, i)))
            direction[i] = 0;
    double step = first_step(s) * STEP_RATIO;
    double previous = NAN, steepest = NAN;
    estimate last = {0};
    for (int i = 0; i < STEPS_AT_POLES && isfinite(s->centre.value); i++) {
        last = take_step(s, direction, step /= STEP_RATIO);
        previous = steepest;
        steepest = fabs(last.measured) + last.bend / 2;
    }
    if (!isfinite(steepest) || steepest > GROWTH_AT_POLES * previous + rounding_noise(s, step))
        return finding_of(arena, s, UNSETTLED, last);
    return (oo_check_finding){.is_not_finite = true,
                              .text = oo_format(arena,
                                                "it is NaN or infinite in %" PRId64 " of %" PRId64
                                                " elements, where finite differences give %s",
                                                count_not_finite(s->gradient), s->gradient->count,
                                                short_number(arena, last.measured))};
}

/* Many ties at once, as among the zeros that a Relu gives a MaxPool, can look like a smooth slope.
 * There are none at a random point nearby. */
static void survey_nearby(oo_arena *arena, surveyor s, int output, int number,
                          oo_check_finding *finding)
{
    void *payload = NULL;
    oo_dtype dtype = s.point->dtype;
    const oo_tensor *moved = oo_tensor_new(arena, dtype, oo_tensor_dims(s.point), &payload);
    oo_random random = oo_random_for(s.target, -1 - 3 * number);
    double distance = STEP_RATIO * first_step(&s);
    for (int64_t i = 0; i < moved->count; i++)
        oo_store_double(dtype, payload, i,
                        oo_tensor_double(s.point, i) + distance * oo_random_normal(&random));
    s.point = moved;
    centre_on(arena, &s, moved);
    if (isnan(s.centre.value)) /* it lies outside the model's domain, and says nothing */
        return;
    oo_data feeds = moved_feeds(arena, &s, s.joint_feeds, moved);
    s.gradient = oo_program_run(arena, s.programs.joint, feeds).items[output].datum.tensor;
    *finding = survey(arena, &s);
}

static oo_map find_weights(oo_arena *arena, const oo_graph *graph, oo_data feeds)
{
    oo_map seeds = find_seeds(arena, graph);
    oo_map fed = oo_index_data(arena, feeds);
    oo_map weights = {.arena = arena};
    for (int i = 0; i < graph->outputs.count; i++) {
        const char *name = graph->outputs.items[i]->use.value->name;
        const oo_value *seed = oo_map_get_name(&seeds, name);
        if (is_objective(&seeds, graph->outputs.items[i]))
            *oo_map_name_slot(&weights, name) =
                seed ? oo_map_get_name(&fed, seed->name) : OO_NEW(arena, oo_datum);
    }
    return weights;
}

/* From the name of each input to its datum. */
static oo_map find_points(oo_arena *arena, const oo_graph *graph, oo_data feeds)
{
    oo_map points = oo_index_data(arena, feeds);
    for (int i = 0; i < graph->inputs.count; i++) {
        void **slot = oo_map_name_slot(&points, graph->inputs.items[i]->name);
        oo_datum stored = {.tensor = graph->inputs.items[i]->initializer};
        if (!*slot)
            *slot = oo_memdup(arena, &stored, sizeof stored);
    }
    return points;
}

static oo_check_finding check_gradient(oo_arena *arena, surveyor s, int output, bool sampled)
{
    if (!s.point || !s.gradient || !oo_dtype_is_float(s.point->dtype))
        return (oo_check_finding){
            .passes = true, .error = -1, .text = "not compared: its input is no float tensor"};
    if (s.gradient->dtype != s.point->dtype ||
        !oo_ints_equal(oo_tensor_dims(s.gradient), oo_tensor_dims(s.point)))
        return (oo_check_finding){.text = "it does not have its input's shape and type"};
    bool is_finite = !count_not_finite(s.gradient);
    if (!sampled && is_finite)
        return (oo_check_finding){.passes = true};
    s.point = oo_tensor_load(arena, s.point);
    if (!is_finite) /* a right gradient nearby would not make up for it */
        return survey_not_finite(arena, &s);
    oo_check_finding finding = survey(arena, &s);
    int opinions = s.programs.quantizes ? SECOND_OPINIONS_IF_QUANTIZED : 1;
    for (int i = 0; i < opinions && !finding.passes; i++)
        survey_nearby(arena, s, output, i, &finding);
    return finding;
}

static const oo_value *find_tied_copy(const oo_graph *graph, const char *name)
{
    for (int i = 0; i < graph->inputs.count; i++)
        if (oo_tied_original(graph->inputs.items[i]) &&
            oo_same_text(graph->inputs.items[i]->name, name))
            return graph->inputs.items[i];
    return NULL;
}

static oo_check_finding check_tied_copy(oo_arena *arena, const surveyor *s, const oo_value *copy,
                                        oo_data results)
{
    for (int i = 0; s->gradient && i < results.count; i++) {
        const oo_output *output = copy->graph->outputs.items[i];
        const oo_tensor *original = results.items[i].datum.tensor;
        if (!original || !oo_is_gradient(output) ||
            !oo_same_text(output->info.target, oo_tied_original(copy)))
            continue;
        bool same = oo_tensor_equal(oo_arena_ctx(arena), s->gradient,
                                    oo_as_tied_copy(arena, copy, original));
        return (oo_check_finding){
            .passes = same,
            .text = same ? "equals that of the weight that it is tied to"
                         : "it differs from that of the weight that it is tied to"};
    }
    return (oo_check_finding){.passes = true,
                              .error = -1,
                              .text = "not compared: it is tied to a weight without a gradient"};
}

void oo_compare_slopes(oo_check_findings *findings, oo_slope_programs programs, oo_trial *trial)
{
    const oo_program *joint = programs.joint;
    const oo_program *forward = programs.recorder ? programs.recorder : programs.forward;
    const oo_graph *graph = joint->model->graph;
    oo_arena *arena = oo_arena_open(joint->model->ctx);
    oo_data feeds = oo_trial_feeds(trial, joint->model);
    oo_data results = oo_program_run(arena, joint, feeds);
    surveyor s = {.arena = arena, .programs = programs, .joint_feeds = feeds};
    s.feeds = oo_trial_feeds(trial, forward->model);
    s.weights = find_weights(arena, graph, feeds);
    s.epsilon = oo_epsilon(oo_lineage_of_outputs(arena, programs.forward->model).precision);
    s.tolerance = fmax(programs.quantizes ? QUANTIZED_TOLERANCE : 2e-3, 2 * sqrt(s.epsilon));
    centre_on(arena, &s, NULL);
    oo_map points = find_points(arena, forward->model->graph, s.feeds);

    int64_t most = trial->at_edge ? MOST_GRADIENTS_AT_EDGES : MOST_GRADIENTS;
    int64_t total = 0;
    for (int i = 0; i < graph->outputs.count; i++)
        total += oo_is_gradient(graph->outputs.items[i]);
    for (int64_t i = 0, seen = 0; total && i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        if (!oo_is_gradient(output))
            continue;
        bool sampled = seen++ * most % total < most; /* evenly, of very many */
        s.target = output->info.target;
        const oo_datum *point = s.target ? oo_map_get_name(&points, s.target) : NULL;
        s.point = point ? point->tensor : NULL;
        s.gradient = results.items[i].datum.tensor;
        oo_arena *scratch = oo_arena_open(joint->model->ctx);
        const oo_value *copy = find_tied_copy(graph, s.target);
        oo_check_finding finding = copy ? check_tied_copy(scratch, &s, copy, results)
                                        : check_gradient(scratch, s, (int)i, sampled);
        finding.output = results.items[i].name;
        finding.against = programs.quantizes ? "finite differences of the float computation"
                                             : "finite differences";
        /* An empty gradient agrees with anything, which must not settle it. */
        if (!finding.passes || (sampled && !trial->at_edge))
            oo_add_finding(findings, finding);
        oo_arena_close(scratch);
    }
    oo_arena_close(arena);
}
