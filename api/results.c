#include "api/results.h"

const onnxopt_summary *oo_publish_summary(oo_ctx *ctx, const oo_summary *summary)
{
    int count = summary->operators.count;
    const onnxopt_operator_count **operators = OO_RESULT_LIST(ctx, onnxopt_operator_count, count);
    for (int i = 0; i < count; i++) {
        oo_operator_count entry = summary->operators.items[i];
        operators[i] = OO_PUBLISH(ctx, onnxopt_operator_count, entry.name, entry.count);
    }
    return OO_PUBLISH(ctx, onnxopt_summary, .opset = summary->opset, .inputs = summary->inputs,
                      .outputs = summary->outputs, .nodes = summary->nodes,
                      .initializers = summary->initializers, .functions = summary->functions,
                      .weight_bytes = summary->weight_bytes, .operators = operators,
                      .operator_count = count);
}

const onnxopt_operator_change *const *oo_publish_operator_changes(oo_ctx *ctx,
                                                                  oo_operator_changes changes)
{
    const onnxopt_operator_change **list =
        OO_RESULT_LIST(ctx, onnxopt_operator_change, changes.count);
    for (int i = 0; i < changes.count; i++) {
        oo_operator_change change = changes.items[i];
        list[i] =
            OO_PUBLISH(ctx, onnxopt_operator_change, change.name, change.before, change.after);
    }
    return list;
}

const onnxopt_difference *oo_publish_difference(oo_ctx *ctx, const oo_difference *difference)
{
    return OO_PUBLISH(
        ctx, onnxopt_difference, .passes = oo_difference_passes(difference),
        .text = oo_difference_text(ctx->arena, difference),
        .incomparable = difference->incomparable, .elements = difference->count,
        .differing = difference->failures, .max_absolute_error = difference->max_absolute,
        .max_relative_error = difference->max_relative, .passing_atol = difference->passing_atol);
}

const char *oo_publish_json(oo_json *json)
{
    const char *text = oo_json_text(json->ctx->arena, json->root);
    oo_json_close(json);
    return text;
}
