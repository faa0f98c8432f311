/* The operators that a context knows, and what it can do with each. */
#include "api/results.h"
#include "ir/eval/evaluate.h"
#include "ir/graph/traits.h"
#include "ir/infer/infer.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/manager/rule_groups.h"

typedef struct {
    oo_session *session;
    const onnxopt_operator_info *const *result;
} request;

static void list_operators(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->session->ctx;
    oo_run run = {.ctx = ctx, .session = r->session};
    const oo_rule_group *decompositions = oo_rules_of(&run, "decompose");
    const oo_rule_group *gradients = oo_rules_of(&run, "grad");
    OO_VEC(const onnxopt_operator_info *) list = {0};
    for (oo_op op = OO_OP_UNKNOWN + 1; op < OO_OP_COUNT; op++) {
        bool decomposes = decompositions->by_root[op].count > 0;
        OO_PUSH(ctx->arena, &list,
                OO_PUBLISH(ctx, onnxopt_operator_info, .domain = "", .name = oo_op_name(op),
                           .has_shapes = oo_standard_operators[op]->infer != NULL,
                           .can_fold = oo_can_evaluate(oo_standard_operators[op]),
                           .has_decomposition = decomposes,
                           .decomposes_by_default =
                               decomposes && oo_is_composite(oo_standard_operators[op]),
                           .has_gradient_rule = gradients->by_root[op].count > 0));
    }
    OO_PUSH(ctx->arena, &list, NULL);
    r->result = list.items;
}

const onnxopt_operator_info *const *onnxopt_list_operators(onnxopt_context *context)
{
    if (!context)
        return NULL;
    request r = {.session = context->session};
    oo_api_call(context->ctx, list_operators, &r);
    return r.result;
}
