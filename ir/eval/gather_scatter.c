/* Gathers and scatters. Each first turns its indices into positions, which checks them. */
#include "ir/eval/kernels.h"
#include "ir/eval/strides.h"

#include <math.h>
#include <string.h>

/* Where `count` blocks of `width` consecutive elements begin in the data. */
typedef struct {
    int64_t *starts;
    int64_t count, width;
} blocks;

static const oo_tensor *load_indices(oo_eval *eval)
{
    oo_dtype dtype = eval->inputs[1]->dtype;
    bool typed = (dtype == OO_INT32 || dtype == OO_INT64) &&
                 eval->inputs[0]->dtype == eval->outputs[0]->dtype;
    return typed ? oo_eval_load(eval, 1) : NULL;
}

/* -1 if it is out of range. */
static int64_t position(const oo_tensor *indices, int64_t at, int64_t size)
{
    int64_t index = oo_tensor_int(indices, at);
    if (index < -size || index >= size)
        return -1;
    return index < 0 ? index + size : index;
}

bool oo_kernel_gather(oo_eval *eval)
{
    const oo_tensor *indices = load_indices(eval), *data = eval->inputs[0];
    int axis;
    if (!indices || !oo_eval_axis(eval, 0, data->rank, &axis))
        return false;
    int64_t size = data->dims[axis], outer = oo_span(data, 0, axis);
    int64_t width = oo_span(data, axis + 1, data->rank), count;
    if (__builtin_mul_overflow(outer * width, indices->count, &count) ||
        count != eval->outputs[0]->count)
        return false;
    int64_t lowest = size, highest = 0;
    for (int64_t i = 0; i < indices->count; i++) {
        int64_t index = position(indices, i, size);
        if (index < 0)
            return false;
        lowest = index < lowest ? index : lowest;
        highest = index > highest ? index : highest;
    }
    int64_t end = ((outer - 1) * size + highest + 1) * width;
    int64_t skipped = count ? oo_eval_load_part(eval, lowest * width, end, count) : 0;
    void *out = oo_eval_begin(eval);
    for (int64_t block = 0; out && block * width < count; block++) {
        int64_t row =
            block / indices->count * size + position(indices, block % indices->count, size);
        oo_copy_elements(data->dtype, out, block * width, eval->inputs[0]->data,
                         row * width - skipped, width);
    }
    return true;
}

static bool locate_elements(oo_eval *eval, blocks *found)
{
    const oo_tensor *indices = load_indices(eval), *data = eval->inputs[0];
    int axis;
    if (!indices || indices->rank != data->rank || !oo_eval_axis(eval, 0, data->rank, &axis))
        return false;
    for (int other = 0; other < data->rank; other++)
        if (other != axis && indices->dims[other] > data->dims[other])
            return false;
    oo_extent extent = oo_extent_of(data);
    oo_view view = oo_dense_view(&extent);
    int64_t stride = view.strides[axis];
    view.strides[axis] = 0;
    *found =
        (blocks){OO_NEW_ARRAY(eval->scratch, int64_t, (size_t)indices->count), indices->count, 1};
    for (oo_walk walk = oo_walk_start(oo_extent_of(indices), &view, 1); oo_walk_next(&walk);)
        for (int i = 0; i < walk.length; i++) {
            int64_t index = position(indices, walk.done + i, data->dims[axis]);
            if (index < 0)
                return false;
            found->starts[walk.done + i] = view.at + i * oo_walk_step(&walk, 0) + index * stride;
        }
    return true;
}

static bool locate_slices(oo_eval *eval, blocks *found)
{
    const oo_tensor *indices = load_indices(eval), *data = eval->inputs[0];
    int64_t batch_rank = oo_get_int(eval->node, "batch_dims", 0);
    if (!indices || batch_rank < 0 || batch_rank >= indices->rank)
        return false;
    int first = (int)batch_rank;
    int64_t depth = indices->dims[indices->rank - 1];
    if (depth < 1 || first + depth > data->rank ||
        !oo_ints_equal((oo_ints){data->dims, first}, (oo_ints){indices->dims, first}))
        return false;
    found->count = indices->count / depth;
    found->width = oo_span(data, first + (int)depth, data->rank);
    found->starts = OO_NEW_ARRAY(eval->scratch, int64_t, (size_t)found->count);
    int64_t per_batch = oo_span(indices, first, indices->rank - 1);
    for (int64_t block = 0; block < found->count; block++) {
        int64_t start = block / per_batch;
        for (int k = 0; k < depth; k++) {
            int64_t index = position(indices, block * depth + k, data->dims[first + k]);
            if (index < 0)
                return false;
            start = start * data->dims[first + k] + index;
        }
        found->starts[block] = start * found->width;
    }
    return true;
}

static bool locate(oo_eval *eval, blocks *found, const oo_tensor *packed)
{
    oo_op op = eval->node->op;
    int64_t count;
    return (op == OO_OP_GatherND || op == OO_OP_ScatterND ? locate_slices(eval, found)
                                                          : locate_elements(eval, found)) &&
           !__builtin_mul_overflow(found->count, found->width, &count) && count == packed->count &&
           packed->dtype == eval->inputs[0]->dtype;
}

bool oo_kernel_gather_blocks(oo_eval *eval)
{
    blocks found;
    if (!locate(eval, &found, eval->outputs[0]))
        return false;
    int64_t first = INT64_MAX, last = 0, count = eval->outputs[0]->count;
    for (int64_t i = 0; i < found.count; i++) {
        first = found.starts[i] < first ? found.starts[i] : first;
        last = found.starts[i] > last ? found.starts[i] : last;
    }
    int64_t skipped = count ? oo_eval_load_part(eval, first, last + found.width, count) : 0;
    void *out = oo_eval_begin(eval);
    for (int64_t i = 0; out && i < found.count; i++)
        oo_copy_elements(eval->inputs[0]->dtype, out, i * found.width, eval->inputs[0]->data,
                         found.starts[i] - skipped, found.width);
    return true;
}

static bool has_repeats(const oo_eval *eval, const blocks *found)
{
    if (found->width == 0)
        return false;
    bool *seen = OO_NEW_ARRAY(eval->scratch, bool, (size_t)(eval->inputs[0]->count / found->width));
    for (int64_t i = 0; i < found->count; i++) {
        bool *slot = &seen[found->starts[i] / found->width];
        if (*slot)
            return true;
        *slot = true;
    }
    return false;
}

typedef enum {
    REPLACE,
    ADD,
    MULTIPLY,
    MAXIMUM,
    MINIMUM,
    MEAN,
    NO_REDUCTION_KNOWN
} reduction;

static reduction reduction_of(const oo_node *node)
{
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean"};
    for (int kind = 0; kind < OO_COUNT(names); kind++)
        if (strcmp(oo_get_string(node, "reduction", "none"), names[kind]) == 0)
            return (reduction)kind;
    return NO_REDUCTION_KNOWN;
}

static bool update_real(reduction kind, const oo_eval *eval, int64_t at, int64_t update)
{
    double a = oo_tensor_double(eval->outputs[0], at),
           b = oo_tensor_double(eval->inputs[2], update);
    if (isnan(a) || isnan(b))
        return false;
    if (kind == ADD || kind == MULTIPLY)
        a = kind == ADD ? a + b : a * b;
    else if (kind == MAXIMUM ? b > a : b < a)
        a = b;
    oo_store_reals(eval->outputs[0]->dtype, eval->payloads[0], at, 1, &a);
    return true;
}

static void update_integer(reduction kind, const oo_eval *eval, int64_t at, int64_t update)
{
    oo_dtype dtype = eval->outputs[0]->dtype;
    int64_t a = oo_tensor_int(eval->outputs[0], at), b = oo_tensor_int(eval->inputs[2], update);
    bool greater = oo_dtype_is_signed(dtype) ? b > a : (uint64_t)b > (uint64_t)a;
    if (kind == ADD || kind == MULTIPLY)
        a = (int64_t)(kind == ADD ? (uint64_t)a + (uint64_t)b : (uint64_t)a * (uint64_t)b);
    else if (greater == (kind == MAXIMUM))
        a = b;
    oo_store_int(dtype, eval->payloads[0], at, dtype == OO_BOOL ? a != 0 : a);
}

/* The mean of `count` terms, of which each adds its share so that no sum overflows. */
typedef struct {
    int64_t count;
    double real;
    uint64_t whole;
    int64_t remainders;
} mean;

static void add_share(mean *m, const oo_tensor *terms, int64_t at)
{
    if (oo_dtype_is_float(terms->dtype)) {
        m->real += oo_tensor_double(terms, at) / (double)m->count;
        return;
    }
    int64_t term = oo_tensor_int(terms, at);
    uint64_t share = oo_dtype_is_signed(terms->dtype) ? (uint64_t)(term / m->count)
                                                      : (uint64_t)term / (uint64_t)m->count;
    m->remainders += (int64_t)((uint64_t)term - share * (uint64_t)m->count);
    m->whole += share + (uint64_t)(m->remainders / m->count);
    m->remainders %= m->count;
}

static int64_t target_of(const blocks *found, int64_t update)
{
    return found->starts[update / found->width] + update % found->width;
}

static void average(const oo_eval *eval, const blocks *found)
{
    const oo_tensor *data = eval->inputs[0], *updates = eval->inputs[2];
    mean *means = OO_NEW_ARRAY(eval->scratch, mean, (size_t)updates->count);
    mean **at_place = OO_NEW_ARRAY(eval->scratch, mean *, (size_t)data->count);
    for (int64_t i = 0; i < updates->count; i++) {
        mean **m = &at_place[target_of(found, i)];
        if (!*m) {
            means[i] = (mean){.count = 1, .real = -0.0};
            *m = &means[i];
        }
        (*m)->count++;
    }
    for (int64_t i = 0; i < updates->count; i++)
        add_share(at_place[target_of(found, i)], updates, i);
    for (int64_t at = 0; at < data->count; at++) {
        mean *m = at_place[at];
        if (!m)
            continue;
        add_share(m, data, at);
        if (oo_dtype_is_float(data->dtype))
            oo_store_reals(data->dtype, eval->payloads[0], at, 1, &m->real);
        else
            oo_store_int(data->dtype, eval->payloads[0], at,
                         (int64_t)(m->whole - (m->remainders < 0)));
    }
}

bool oo_kernel_scatter(oo_eval *eval)
{
    oo_dtype dtype = eval->outputs[0]->dtype;
    reduction kind = reduction_of(eval->node);
    blocks found;
    if (kind == MEAN && (dtype == OO_BOOL || eval->node->schema->since < 29))
        return false;
    if (kind == NO_REDUCTION_KNOWN || eval->inputs[0]->count != eval->outputs[0]->count ||
        !locate(eval, &found, eval->inputs[2]) ||
        (kind == REPLACE ? has_repeats(eval, &found) : !oo_is_real(dtype)))
        return false;
    void *out = kind == REPLACE ? oo_eval_begin(eval) : oo_eval_attempt(eval);
    if (!out)
        return kind == REPLACE;
    oo_copy_elements(dtype, out, 0, eval->inputs[0]->data, 0, eval->inputs[0]->count);
    if (kind == MEAN) {
        average(eval, &found);
        return true;
    }
    for (int64_t i = 0; i < eval->inputs[2]->count; i++) {
        int64_t at = target_of(&found, i);
        if (kind == REPLACE)
            oo_copy_elements(dtype, out, at, eval->inputs[2]->data, i, 1);
        else if (!oo_dtype_is_float(dtype))
            update_integer(kind, eval, at, i);
        else if (!update_real(kind, eval, at, i))
            return false;
    }
    return true;
}
