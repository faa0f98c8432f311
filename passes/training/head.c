/* Puts a new linear classifier on a value of the model. */
#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/infer.h"
#include "passes/analysis/named_values.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/training/graph_ports.h"
#include "passes/training/linear_start.h"
#include "passes/training/pooling.h"

#include <inttypes.h>

enum {
    LARGEST_WEIGHT = 1 << 28 /* elements; it is made in memory */
};

static _Noreturn void refuse_source(const oo_run *run, const oo_value *source, const char *problem,
                                    const char *hint)
{
    oo_arena *arena = run->scratch;
    oo_refuse_training(run,
                       oo_format(arena, "%s is %s, %s", oo_quoted(arena, source->name),
                                 oo_type_text(arena, oo_described_type(source)), problem),
                       hint);
}

/* A statically quantised network may have its features only as levels, whose scale a reader knows.
 * Any other value is returned as it is. */
static oo_value *dequantized(oo_builder *b, oo_value *source)
{
    OO_FOR_EACH_USE (use, source) {
        const oo_node *node = use->node;
        if (!node || node->graph != source->graph || use != node->inputs ||
            !oo_dtype_is_integer(oo_dtype_of(source)))
            continue;
        oo_linear_layer form = oo_operator_of(node)->linear;
        if (node->op == OO_OP_DequantizeLinear)
            return oo_result(node, 0);
        if (form.input_scale && oo_input(node, form.input_scale))
            return OO_EMIT(b, DequantizeLinear, source, oo_input(node, form.input_scale),
                           form.input_zero ? oo_input(node, form.input_zero) : NULL);
    }
    return source;
}

static int feature_axis(const oo_run *run, const oo_value *source, const oo_type *type)
{
    if (!type || type->kind != OO_TYPE_TENSOR || !oo_dtype_is_differentiable(type->dtype) ||
        type->rank < 1)
        refuse_source(run, source, "not a float tensor with a known axis of features",
                      "choose another value with from=");
    int64_t axis = oo_option_int(run, "axis", type->rank > 3 ? 1 : -1), size = 0;
    if (!oo_normalize_axis(&axis, type->rank))
        refuse_source(run, source, "which lacks that axis", "axis= is the axis of the features");
    if (!oo_dim_is_constant(type->dims[axis], &size) || size < 1)
        refuse_source(
            run, source,
            oo_format(run->scratch, "so axis %" PRId64 " has no fixed number of features", axis),
            "name the axis of the features with axis=, or another value with from=");
    return (int)axis;
}

/* An inner value gives up its name. */
static const char *claim(const oo_run *run, oo_map *taken, const char *name, const char *option)
{
    oo_value *holder = oo_map_get_name(taken, name);
    if (holder && !oo_is_inner_result(holder))
        oo_refuse_training(run,
                           oo_format(run->scratch, "the model has the name %s already",
                                     oo_quoted(run->scratch, name)),
                           oo_format(run->scratch, "choose another with %s=", option));
    if (holder)
        holder->name = oo_claim_name(taken, name, holder);
    return oo_strdup(run->ctx->arena, name);
}

static oo_value *add_weight(const oo_run *run, oo_map *taken, const char *part, oo_dtype dtype,
                            oo_ints dims, int64_t features)
{
    const char *layer = oo_option_text(run, "name", "classifier");
    const char *name = claim(run, taken, oo_format(run->scratch, "%s.%s", layer, part), "name");
    const oo_tensor *start = oo_linear_start(run->ctx->arena, dtype, dims, features,
                                             oo_option_int(run, "seed", 0), name);
    oo_value *weight = oo_add_initializer(run->model->graph, name, start);
    *oo_map_name_slot(taken, name) = weight;
    oo_infer_source(weight);
    oo_mark_weight(weight, OO_MARK_PARAMETER);
    return weight;
}

static oo_value *build_linear(oo_builder *b, oo_value *x, int rank, oo_value *weight,
                              oo_value *bias)
{
    if (rank == 2)
        return OO_EMIT_WITH(b, Gemm, OO_ATTRS(oo_attr_int("transB", 1)), x, weight, bias);
    oo_value *product = OO_EMIT(b, MatMul, x, oo_build_transpose(b, weight, OO_INTS(1, 0)));
    return OO_EMIT(b, Add, product, bias);
}

static const oo_type *type_of_logits(oo_ctx *ctx, const oo_type *source, int axis, int rank,
                                     int64_t classes)
{
    const oo_dim **dims = OO_NEW_ARRAY(ctx->arena, const oo_dim *, rank);
    for (int i = 0; i < rank - 1; i++)
        dims[i] = source->dims[i < axis ? i : i + 1];
    dims[rank - 1] = oo_dim_constant(ctx, classes);
    return oo_declarable_type(ctx, oo_tensor_type(ctx, source->dtype, rank, dims));
}

static void head(oo_run *run)
{
    oo_model *model = run->model;
    oo_graph *graph = model->graph;
    oo_leave_legacy_opset(run);
    oo_raise_ir_version(model, 4); /* below it, the weights would have to be inputs */
    oo_assign_names(model);
    oo_infer_model(model);
    const oo_argument *from = oo_argument_at(run, "from", 0);
    oo_value *source =
        from ? oo_select_value(run, from) : oo_require_float_outputs(run).items[0]->use.value;
    oo_builder b = oo_builder_new(run->scratch, graph, NULL);
    oo_map taken = oo_collect_names(run->scratch, graph);
    const char *chosen = source->name;
    source = dequantized(&b, source);
    if (!source->name)
        source->name =
            oo_claim_name(&taken, oo_format(run->ctx->arena, "%s.dequantized", chosen), source);
    const oo_type *type = oo_described_type(source);
    int axis = feature_axis(run, source, type);
    int64_t features = oo_dim_view(type->dims[axis])->value;
    int64_t classes = oo_option_int(run, "classes", 0);
    if (classes < 1 || classes > LARGEST_WEIGHT / features)
        oo_fail(run->ctx, OO_ERROR_USAGE, "head: classes= must be from 1 to %" PRId64,
                LARGEST_WEIGHT / features);

    oo_pooled pooled = oo_build_pooled(run, &b, source, type, axis);
    oo_value *weights[2];
    weights[0] =
        add_weight(run, &taken, "weight", type->dtype, OO_INTS(classes, features), features);
    weights[1] = add_weight(run, &taken, "bias", type->dtype, OO_INTS(classes), features);
    const char *name = claim(run, &taken, oo_option_text(run, "output", "logits"), "output");
    oo_value *logits = build_linear(&b, pooled.value, pooled.rank, weights[0], weights[1]);
    logits->name = name;
    oo_add_output(graph, logits, type_of_logits(run->ctx, type, axis, pooled.rank, classes));
    oo_builder_commit(&b);
    oo_prefer_outputs(graph, graph->outputs.count - 1);

    oo_weight_survey survey = oo_survey_weights(run->scratch, model);
    for (int i = 0; i < OO_COUNT(weights); i++)
        oo_restore_weight_kind(weights[i], survey.kinds[weights[i]->id], OO_WEIGHT_PARAMETER);
    if (model->has_signature)
        oo_order_interface(model);
    oo_report(run, "head: %s has %" PRId64 " classes, from %" PRId64 " features of %s",
              oo_quoted(run->scratch, name), classes, features, pooled.description);
}

const oo_pass oo_pass_head = {
    .name = "head",
    .summary = "add a new linear classifier, and its output `logits`",
    .details =
        "The weights NAME.weight and NAME.bias are parameters, and start as those of PyTorch's\n"
        "nn.Linear do. A sequence is first averaged over the positions that the attention mask\n"
        "keeps, and an image over its pixels. loss and joint then default to the new output.",
    .options =
        (const oo_option[]){
            {.name = "classes",
             .kind = OO_OPTION_INT,
             .required = true,
             .summary = "the number of results for each sample"},
            {.name = "from",
             .kind = OO_OPTION_NAME,
             .summary = "the value to classify (default: the first float output)"},
            {.name = "pool",
             .kind = OO_OPTION_TEXT,
             .choices = "mean|first|last|none",
             .summary = "which positions count; none classifies each (default: mean)"},
            {.name = "mask",
             .kind = OO_OPTION_NAME,
             .summary = "what is zero at the padding, or none (default: the attention mask)"},
            {.name = "axis",
             .kind = OO_OPTION_INT,
             .summary = "the axis of the features (default: the last, and 1 in an image)"},
            {.name = "seed",
             .kind = OO_OPTION_INT,
             .summary = "of the weights' start (default: 0)"},
            {.name = "name",
             .kind = OO_OPTION_TEXT,
             .summary = "the layer's (default: classifier)"},
            {.name = "output",
             .kind = OO_OPTION_TEXT,
             .summary = "the output's name (default: logits)"},
            {0},
        },
    .run = head,
};
