/* Finds a node's kernel, and runs it now or wraps it in a recipe. */
#include "ir/eval/evaluate.h"

#include "ir/eval/kernel.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

#include <string.h>

enum {
    /* Results up to this size cost less than their recipes would. */
    EAGER_BYTES = 1024,
    /* Reading a recipe runs at most this many kernels, which bounds both time and recursion. */
    MAX_RECIPE_STEPS = 64,
};

/* These need no kernel, since the result shares the operand's payload. */
static bool only_reshapes(const oo_operator *record)
{
    return record->id == OO_OP_Identity || (record->traits & OO_ONLY_RESHAPES);
}

bool oo_can_evaluate(const oo_operator *record)
{
    return (record->kernel && !(record->traits & OO_RANDOM)) || only_reshapes(record);
}

const oo_tensor *oo_eval_input(const oo_eval *eval, int index)
{
    return index < eval->input_count ? eval->inputs[index] : NULL;
}

const oo_tensor *oo_eval_load(oo_eval *eval, int index)
{
    const oo_tensor *tensor = oo_eval_input(eval, index);
    if (!tensor || (eval->checking && !oo_tensor_available(oo_arena_ctx(eval->scratch), tensor)))
        return NULL;
    return eval->inputs[index] = oo_tensor_load(eval->scratch, tensor);
}

bool oo_eval_ints(oo_eval *eval, int index, oo_ints *values)
{
    const oo_moved_operand *moved = oo_operand_in_attr(eval->node->schema, index);
    *values = moved ? oo_get_ints(eval->node, moved->attr) : (oo_ints){0};
    if (moved || !oo_eval_input(eval, index))
        return true;
    const oo_tensor *tensor = oo_eval_load(eval, index);
    if (!tensor || !oo_dtype_is_integer(tensor->dtype) || tensor->count > INT32_MAX)
        return false;
    int64_t *items = OO_NEW_ARRAY(eval->scratch, int64_t, (size_t)tensor->count);
    oo_load_ints(tensor, 0, 1, (int)tensor->count, items);
    *values = (oo_ints){items, (int)tensor->count};
    return true;
}

bool oo_eval_axis(const oo_eval *eval, int64_t otherwise, int rank, int *axis)
{
    int64_t value = oo_get_int(eval->node, "axis", otherwise);
    if (!oo_normalize_axis(&value, rank))
        return false;
    *axis = (int)value;
    return true;
}

void *oo_eval_attempt(oo_eval *eval)
{
    for (int i = 0; i < eval->input_count; i++)
        if (eval->inputs[i] && !oo_eval_load(eval, i))
            return NULL;
    for (int i = 0; i < eval->node->output_count; i++) {
        oo_tensor *output = eval->outputs[i];
        if (!eval->payloads[i])
            eval->payloads[i] = oo_alloc_raw(eval->arena, output->size + 1);
        if (!oo_element_size(output->dtype))
            memset(eval->payloads[i], 0, output->size);
        output->data = eval->payloads[i];
    }
    return eval->payloads[0];
}

void *oo_eval_begin(oo_eval *eval)
{
    return eval->checking ? NULL : oo_eval_attempt(eval);
}

void *oo_eval_begin_in_place(oo_eval *eval)
{
    const oo_tensor *result = eval->outputs[0];
    for (int i = 0; eval->payloads[0] && i < eval->input_count; i++) {
        const oo_tensor *input = eval->inputs[i];
        if (input->data || input->dtype != result->dtype || input->count != result->count ||
            !oo_element_size(input->dtype))
            continue;
        oo_tensor *loaded = oo_tensor_header(eval->scratch, input->dtype, oo_tensor_dims(input));
        oo_tensor_read(oo_arena_ctx(eval->scratch), input, 0, input->size, eval->payloads[0]);
        loaded->data = eval->payloads[0];
        eval->inputs[i] = loaded;
        break;
    }
    return oo_eval_begin(eval);
}

int64_t oo_span(const oo_tensor *tensor, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= tensor->dims[axis];
    return product;
}

/* An empty tensor can have dimensions whose other products overflow, or take forever to count. */
static bool is_tractable(oo_dtype dtype, oo_ints dims)
{
    int64_t product = 1, limit = oo_ints_contain(dims, 0) ? 1 << 20 : INT64_C(1) << 40;
    for (int axis = 0; axis < dims.count; axis++) {
        int64_t dim = dims.items[axis];
        if (dim < 0 || dim > limit / product)
            return false;
        product *= dim ? dim : 1;
    }
    return dims.count <= OO_EVAL_MAX_RANK && (dtype == OO_STRING || oo_dtype_bits(dtype));
}

static bool is_covered(const oo_node *node, const oo_tensor *const *inputs)
{
    if (!oo_can_evaluate(oo_operator_of(node)) || node->output_count == 0)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        if (!inputs[i] && oo_input(node, i) && !oo_ignores_elements(node, i))
            return false;
        if (inputs[i] && !is_tractable(inputs[i]->dtype, oo_tensor_dims(inputs[i])))
            return false;
    }
    for (int i = 0; i < node->output_count; i++) {
        oo_ints dims;
        if (!oo_static_shape(node->outputs[i], &dims) ||
            !is_tractable(oo_dtype_of(node->outputs[i]), dims))
            return false;
    }
    return true;
}

static oo_tensor *result_header(oo_arena *arena, const oo_value *value)
{
    oo_ints dims = {0};
    (void)oo_static_shape(value, &dims);
    return oo_tensor_header(arena, oo_dtype_of(value), dims);
}

static bool share_payload(oo_arena *arena, const oo_node *node, const oo_tensor *input,
                          const oo_tensor **output)
{
    if (oo_static_count(node->outputs[0]) != input->count ||
        oo_dtype_of(node->outputs[0]) != input->dtype)
        return false;
    oo_ints dims = {0};
    (void)oo_static_shape(node->outputs[0], &dims);
    *output = oo_tensor_reshaped(arena, input, dims);
    return true;
}

/* The caller fills in the outputs and closes the scratch arena. */
static oo_eval open_eval(oo_ctx *ctx, const oo_node *node, const oo_tensor *const *inputs)
{
    oo_arena *scratch = oo_arena_open(ctx);
    oo_eval eval = {.node = node, .scratch = scratch, .arena = scratch};
    eval.input_count = node->input_count;
    eval.inputs = OO_NEW_ARRAY(scratch, const oo_tensor *, (size_t)node->input_count);
    for (int i = 0; i < node->input_count; i++)
        eval.inputs[i] = inputs[i];
    eval.outputs = OO_NEW_ARRAY(scratch, oo_tensor *, (size_t)node->output_count);
    eval.payloads = OO_NEW_ARRAY(scratch, void *, (size_t)node->output_count);
    return eval;
}

/* With no arena, this only finds out whether the kernel would succeed. */
static bool run_kernel(oo_arena *arena, const oo_node *node, const oo_tensor *const *inputs,
                       const oo_tensor **outputs)
{
    oo_eval eval = open_eval(oo_node_ctx(node), node, inputs);
    eval.checking = !arena;
    eval.arena = arena ? arena : eval.scratch;
    for (int i = 0; i < node->output_count; i++)
        eval.outputs[i] = result_header(eval.arena, node->outputs[i]);
    bool done = oo_operator_of(node)->kernel(&eval);
    for (int i = 0; done && arena && i < node->output_count; i++)
        outputs[i] = eval.outputs[i];
    oo_arena_close(eval.scratch);
    return done;
}

bool oo_evaluate(oo_arena *arena, const oo_node *node, const oo_tensor *const *inputs,
                 const oo_tensor **outputs)
{
    if (!is_covered(node, inputs))
        return false;
    if (only_reshapes(oo_operator_of(node)))
        return share_payload(arena, node, inputs[0], outputs);
    return run_kernel(arena, node, inputs, outputs);
}

/* What the outputs of one node share. */
typedef struct {
    oo_node node; /* a copy, since passes go on editing the original */
    const oo_tensor *const *inputs, *const *outputs;
    int steps;
} recipe;

typedef struct {
    oo_source source;
    const recipe *recipe;
    int output;
} recipe_source;

static void read_recipe(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                        void *out)
{
    const recipe_source *wanted = (const recipe_source *)source;
    const recipe *steps = wanted->recipe;
    oo_eval eval = open_eval(ctx, &steps->node, steps->inputs);
    for (int i = 0; i < steps->node.output_count; i++) {
        const oo_tensor *output = steps->outputs[i];
        eval.outputs[i] = oo_tensor_header(eval.scratch, output->dtype, oo_tensor_dims(output));
    }
    eval.wanted = eval.outputs[wanted->output];
    bool whole = size == steps->outputs[wanted->output]->size;
    if (whole)
        eval.payloads[wanted->output] = out;
    if (!oo_operator_of(&steps->node)->kernel(&eval))
        oo_fail(ctx, OO_ERROR_IO, "the operands of a folded %s changed while they were in use",
                steps->node.op_type);
    if (!whole)
        memcpy(out, (const char *)eval.payloads[wanted->output] + offset, size);
    oo_arena_close(eval.scratch);
}

static bool all_available(oo_ctx *ctx, const oo_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && !oo_tensor_available(ctx, tensors[i]))
            return false;
    return true;
}

static bool recipe_available(oo_ctx *ctx, const oo_source *source)
{
    const recipe *steps = ((const recipe_source *)source)->recipe;
    return all_available(ctx, steps->inputs, steps->node.input_count);
}

static int64_t count_steps(const oo_node *node, const oo_tensor *const *inputs)
{
    int64_t steps = 1;
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i] && !inputs[i]->data && inputs[i]->source &&
            inputs[i]->source->read == read_recipe)
            steps += ((const recipe_source *)inputs[i]->source)->recipe->steps;
    return steps;
}

static void *copy_array(oo_arena *arena, const void *items, int count, size_t size)
{
    return count ? oo_memdup(arena, items, (size_t)count * size) : NULL;
}

static void make_recipe(const oo_node *node, const oo_tensor *const *inputs,
                        const oo_tensor **outputs)
{
    oo_arena *arena = oo_node_ctx(node)->arena;
    recipe *steps = OO_NEW(arena, recipe);
    steps->node = *node;
    steps->node.attrs = copy_array(arena, node->attrs, node->attr_count, sizeof *node->attrs);
    steps->inputs = copy_array(arena, inputs, node->input_count, sizeof(oo_tensor *));
    steps->steps = (int)count_steps(node, inputs);
    bool external = false;
    for (int i = 0; i < node->input_count; i++)
        external |= inputs[i] && inputs[i]->storage == OO_STORED_EXTERNAL;
    for (int i = 0; i < node->output_count; i++) {
        recipe_source *source = OO_NEW(arena, recipe_source);
        *source = (recipe_source){{read_recipe, recipe_available, true}, steps, i};
        oo_tensor *output = result_header(arena, node->outputs[i]);
        output->source = &source->source;
        output->storage = external ? OO_STORED_EXTERNAL : OO_STORED_RAW;
        outputs[i] = output;
    }
    steps->outputs = copy_array(arena, outputs, node->output_count, sizeof(oo_tensor *));
}

static bool deserves_recipe(const oo_node *node, const oo_tensor *const *inputs)
{
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i] && !inputs[i]->data && inputs[i]->size > EAGER_BYTES)
            return true;
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *output = node->outputs[i];
        if (oo_payload_size(oo_dtype_of(output), oo_static_count(output)) > EAGER_BYTES)
            return true;
    }
    return false;
}

/* Strings are always in memory. So are integers that may be shapes or axes, which inference reads
 * at every use, and the results of a user's kernel, which is shown the live node. */
static bool may_be_recipe(const oo_node *node, const oo_tensor *const *inputs)
{
    const oo_value *output = node->outputs[0];
    oo_dtype dtype = oo_dtype_of(output);
    if (!node->op || dtype == OO_STRING ||
        (dtype == OO_INT64 && oo_static_count(output) <= OO_SMALL_TENSOR))
        return false;
    return count_steps(node, inputs) <= MAX_RECIPE_STEPS;
}

bool oo_evaluate_lazily(const oo_node *node, const oo_tensor *const *inputs,
                        const oo_tensor **outputs)
{
    oo_ctx *ctx = oo_node_ctx(node);
    if (!is_covered(node, inputs))
        return false;
    if (only_reshapes(oo_operator_of(node)))
        return share_payload(ctx->arena, node, inputs[0], outputs);
    bool available = all_available(ctx, inputs, node->input_count);
    if (!may_be_recipe(node, inputs) || (available && !deserves_recipe(node, inputs)))
        return available && run_kernel(ctx->arena, node, inputs, outputs);
    if (!run_kernel(NULL, node, inputs, outputs))
        return false;
    make_recipe(node, inputs, outputs);
    return true;
}
