/* The operators that a context knows, and what it can do with each. */
#include "api/results.h"
#include "ir/eval/evaluate.h"
#include "ir/graph/traits.h"
#include "passes/lower/decompose/channel_blocks.h"
#include "passes/manager/rule_groups.h"
#include "patterns/declared_operators.h"

typedef struct {
    oo_session *session;
    const onnxopt_operator_info *const *result;
} request;

static bool has_rule(oo_run *run, const char *group, const oo_operator *record)
{
    const oo_rule_group *rules = oo_rules_of(run, group);
    return record->id ? oo_rules_for(rules, record->id)->count > 0
                      : oo_group_names_operator(rules, record->domain, record->name);
}

static const onnxopt_operator_info *describe(oo_run *run, const oo_operator *record)
{
    const oo_declaration *declared = record->declaration;
    bool decomposes = has_rule(run, "decompose", record) ||
                      (record->versions && oo_is_blocked_domain(record->domain));
    return OO_PUBLISH(run->ctx, onnxopt_operator_info, .domain = record->domain,
                      .name = record->name, .is_standard = record->id != OO_OP_UNKNOWN,
                      .has_shapes = declared ? decomposes || declared->type_of ||
                                                   (record->traits & OO_ELEMENTWISE)
                                             : record->id || record->infer,
                      .can_fold = oo_can_evaluate(record), .has_decomposition = decomposes,
                      .decomposes_by_default =
                          decomposes && (!record->id || oo_is_composite(record)),
                      .has_gradient_rule = has_rule(run, "grad", record));
}

static void list_operators(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->session->ctx;
    oo_run run = {.ctx = ctx, .session = r->session};
    OO_VEC(const onnxopt_operator_info *) list = {0};
    for (oo_op op = OO_OP_UNKNOWN + 1; op < OO_OP_COUNT; op++)
        OO_PUSH(ctx->arena, &list, describe(&run, oo_standard_operators[op]));
    for (int i = 0; oo_runtime_operator(i); i++) {
        const oo_operator *record = oo_runtime_operator(i);
        if (record->infer && oo_find_operator(ctx, record->domain, record->name) == record)
            OO_PUSH(ctx->arena, &list, describe(&run, record));
    }
    for (int i = 0; oo_declared_operator(ctx, i); i++)
        OO_PUSH(ctx->arena, &list, describe(&run, oo_declared_operator(ctx, i)));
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
