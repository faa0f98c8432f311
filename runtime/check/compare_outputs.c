#include "runtime/check/compare_outputs.h"

#include <math.h>
#include <stdlib.h>

#include "ir/graph/value_queries.h"
#include "runtime/check/lineage.h"

enum {
    SAMPLES = 255
};

/* Results that are truly zero are all rounding error, so their own size is no measure. */
static const double SMALLEST_SCALE = 0.1;

typedef struct {
    oo_arena *arena;
    oo_check_findings *findings;
    const oo_reference *reference;
    const oo_value *output;
    oo_lineage lineage;
} comparison;

static double default_rtol(oo_dtype precision)
{
    switch (precision) {
    case OO_BFLOAT16:
        return 5e-2;
    case OO_FLOAT16:
        return 1e-2;
    case OO_FLOAT:
        return 1e-4;
    default:
        return 1e-7; /* the constants in attributes are floats */
    }
}

static int by_size(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;
    return (left > right) - (left < right);
}

/* A median, which the huge numbers in an attention mask do not move. */
static double typical_size(const oo_tensor *tensor)
{
    double sizes[SAMPLES];
    int count = 0;
    int64_t samples = tensor->count < SAMPLES ? tensor->count : SAMPLES;
    for (int64_t i = 0; oo_dtype_is_float(tensor->dtype) && i < samples; i++) {
        double size = fabs(oo_tensor_double(tensor, i * tensor->count / samples));
        if (size > 0 && size < 1e30)
            sizes[count++] = size;
    }
    qsort(sizes, count, sizeof *sizes, by_size);
    return count ? sizes[(count - 1) / 2] : 0;
}

static oo_tolerance tolerance_for(const comparison *c, const oo_tensor *expected)
{
    oo_tolerance tolerance = c->reference->tolerance;
    double rtol = fmax(default_rtol(c->lineage.precision), default_rtol(expected->dtype));
    if (tolerance.rtol < 0)
        tolerance.rtol = rtol;
    if (tolerance.atol < 0)
        tolerance.atol = rtol * fmax(SMALLEST_SCALE, 2 * typical_size(expected));
    return tolerance;
}

static void record(const comparison *c, oo_check_finding finding)
{
    finding.output = c->output->name;
    finding.against = c->reference->label;
    oo_add_finding(c->findings, finding);
}

static void record_mismatch(const comparison *c, const char *text)
{
    record(c, (oo_check_finding){.error = INFINITY, .text = text});
}

/* Where inference has no formula for a size, it may depend on the random elements. */
static bool has_settled_shape(const oo_value *value)
{
    for (int i = 0; i < oo_rank(value); i++)
        if (oo_dim_is_nameless(oo_dim_of(value, i)))
            return false;
    return oo_rank(value) != OO_UNRANKED;
}

static void compare_tensors(const comparison *c, const oo_tensor *expected, const oo_tensor *actual)
{
    oo_tolerance tolerance = tolerance_for(c, expected);
    oo_difference difference = oo_compare_tensors(c->arena, actual, expected, tolerance);
    if (c->lineage.random && !(difference.incomparable && has_settled_shape(c->output))) {
        record(c, (oo_check_finding){.passes = true,
                                     .error = -1,
                                     .text = "random, so its elements are not compared"});
        return;
    }
    record(c, (oo_check_finding){
                  .passes = oo_difference_passes(&difference),
                  .error = difference.incomparable
                               ? INFINITY
                               : difference.max_absolute / fmax(tolerance.atol, 1e-300),
                  .text = oo_difference_text(c->arena, &difference),
                  .difference = &difference,
              });
}

static void compare_data(const comparison *c, oo_datum expected, oo_datum actual)
{
    if (expected.tensor && actual.tensor)
        compare_tensors(c, expected.tensor, actual.tensor);
    else if (expected.tensor || actual.tensor)
        record_mismatch(c, "it is a tensor in only one of the models");
    else if (expected.count != actual.count && !c->lineage.random)
        record_mismatch(c, oo_format(c->arena, "%d items became %d", expected.count, actual.count));
    else if (!expected.count)
        record(c, (oo_check_finding){.passes = true, .text = "equal"});
    for (int i = 0; i < expected.count && i < actual.count; i++)
        compare_data(c, expected.items[i], actual.items[i]);
}

void oo_compare_outputs(oo_check_findings *findings, const oo_reference *reference,
                        oo_data expected, oo_data actual)
{
    oo_arena *arena = oo_arena_open(reference->model->ctx);
    const oo_lineage *lineages = oo_trace_lineage(arena, reference->model);
    oo_map index = oo_index_data(arena, actual);
    for (int i = 0; i < expected.count; i++) {
        const oo_value *output = reference->model->graph->outputs.items[i]->use.value;
        comparison c = {arena, findings, reference, output, lineages[output->id]};
        const oo_datum *found = oo_map_get_name(&index, output->name);
        if (found)
            compare_data(&c, expected.items[i].datum, *found);
        else if (reference->all_outputs)
            record_mismatch(&c, "it is no longer an output");
    }
    oo_arena_close(arena);
}
