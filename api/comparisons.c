/* Comparing two models, or two sets of weights. */
#include "api/contents.h"
#include "api/results.h"
#include "inspect/describe.h"

typedef struct {
    onnxopt_diff published; /* first, so that it leads back here */
    oo_ctx *ctx;
    oo_comparison found;
} comparison;

typedef struct {
    const onnxopt_contents *before, *after;
    oo_tolerance tolerance;
    oo_weights old_weights;
    oo_comparison found;
    const comparison *result;
} request;

static void list_old_weights(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->before->ctx;
    oo_api_require(ctx, r->after->ctx == ctx, "onnxopt_compare needs two things of one context");
    oo_api_require(ctx, r->tolerance.rtol >= 0 && r->tolerance.atol >= 0,
                   "rtol and atol must be numbers that are not negative");
    r->old_weights = oo_weights_in(r->before);
}

static void compare_weights(void *argument)
{
    request *r = argument;
    r->found.weights = oo_compare_weights(r->after->ctx->arena, r->old_weights,
                                          oo_weights_in(r->after), r->tolerance);
}

static void compare_models(void *argument)
{
    request *r = argument;
    oo_model *after = r->after->model;
    oo_compare_models(after->ctx->arena, &r->found, r->before->model, after);
    after->settled_edits = after->edits; /* they are undone */
}

static const char *type_of(oo_ctx *ctx, const oo_weight *weight)
{
    return weight ? oo_tensor_type_text(ctx, weight->tensor) : NULL;
}

static const onnxopt_weight_pair *const *publish_weights(oo_ctx *ctx, oo_weight_pairs pairs)
{
    const onnxopt_weight_pair **list = OO_RESULT_LIST(ctx, onnxopt_weight_pair, pairs.count);
    for (int i = 0; i < pairs.count; i++) {
        const oo_weight_pair *pair = &pairs.items[i];
        bool both = pair->before && pair->after;
        list[i] = OO_PUBLISH(ctx, onnxopt_weight_pair, oo_weight_pair_name(pair),
                             type_of(ctx, pair->before), type_of(ctx, pair->after),
                             both ? oo_publish_difference(ctx, &pair->difference) : NULL);
    }
    return list;
}

static const onnxopt_interface_change *const *publish_interface(oo_ctx *ctx,
                                                                oo_interface_changes changes)
{
    const onnxopt_interface_change **list =
        OO_RESULT_LIST(ctx, onnxopt_interface_change, changes.count);
    for (int i = 0; i < changes.count; i++) {
        oo_interface_change change = changes.items[i];
        list[i] = OO_PUBLISH(ctx, onnxopt_interface_change, change.what, change.name, change.before,
                             change.after);
    }
    return list;
}

static void publish(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->after->ctx;
    const oo_comparison *found = &r->found;
    onnxopt_diff diff = {
        .same = oo_found_no_difference(found),
        .interface_changes = publish_interface(ctx, found->interface),
        .interface_change_count = found->interface.count,
        .operator_changes = oo_publish_operator_changes(ctx, found->operators),
        .operator_change_count = found->operators.count,
        .weights = publish_weights(ctx, found->weights),
        .weight_count = found->weights.count,
        .differing_weights = oo_count_differing_weights(found->weights),
        .graph = found->graph,
    };
    r->result = OO_PUBLISH(ctx, comparison, diff, ctx, *found);
}

const onnxopt_diff *onnxopt_compare(onnxopt_contents *before, onnxopt_contents *after, double rtol,
                                    double atol)
{
    request r = {.before = before, .after = after, .tolerance = {rtol, atol}, .found.graph = ""};
    if (!before || !after || oo_api_read_contents(before, list_old_weights, &r) != ONNXOPT_OK ||
        oo_api_read_contents(after, compare_weights, &r) != ONNXOPT_OK)
        return NULL;
    if (before->model && after->model &&
        oo_api_edit(after->model, compare_models, &r) != ONNXOPT_OK)
        return NULL;
    return oo_api_call(after->ctx, publish, &r) == ONNXOPT_OK ? &r.result->published : NULL;
}

typedef struct {
    const comparison *of;
    const char *text;
} json_request;

static void write_json(void *argument)
{
    json_request *r = argument;
    oo_json json;
    oo_json_open(&json, r->of->ctx);
    oo_describe_comparison(&json, &r->of->found);
    r->text = oo_publish_json(&json);
}

const char *onnxopt_diff_json(const onnxopt_diff *diff)
{
    json_request r = {.of = (const comparison *)diff};
    if (diff)
        oo_api_call(r.of->ctx, write_json, &r);
    return r.text;
}
