/* Choosing a target, and listing the built-in ones. */
#include "api/results.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/manager/rule_groups.h"
#include "targets/built_in_targets.h"
#include "targets/description.h"

typedef struct {
    oo_ctx *ctx;
    const char *name, *text;
    bool has_text;
    size_t index;
    const onnxopt_target_info *info;
} request;

static void choose(void *argument)
{
    const request *r = argument;
    oo_ctx *ctx = r->ctx;
    oo_api_require(ctx, r->name && (r->text || !r->has_text), "a target's name or text is NULL");
    oo_api_require(ctx, !ctx->target->is_chosen, "this context has a target already");
    oo_ruleset *set = oo_session_rules(ctx->api->session);
    oo_target *target = r->has_text ? oo_parse_target(set, oo_strdup(ctx->arena, r->name),
                                                      oo_strdup(ctx->arena, r->text))
                                    : oo_read_target(set, r->name);
    target->is_chosen = true;
    ctx->target = target;
}

static onnxopt_status answer(const onnxopt_context *context, void (*body)(void *), request *r)
{
    if (!context)
        return ONNXOPT_ERROR_USAGE;
    r->ctx = context->ctx;
    return oo_api_call(r->ctx, body, r);
}

onnxopt_status onnxopt_set_target(onnxopt_context *context, const char *target)
{
    return answer(context, choose, &(request){.name = target});
}

onnxopt_status onnxopt_set_target_text(onnxopt_context *context, const char *name, const char *text)
{
    return answer(context, choose, &(request){.name = name, .text = text, .has_text = true});
}

static void describe(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->ctx;
    oo_names names = oo_built_in_target_names(ctx->arena);
    if (r->index >= (size_t)names.count)
        return;
    const oo_target *target = oo_read_target(oo_ruleset_new(ctx), names.items[r->index]);
    int64_t first = target->first_opset, last = target->last_opset;
    r->info =
        OO_PUBLISH(ctx, onnxopt_target_info, .name = target->name, .release = target->release,
                   .first_opset = first > OO_OLDEST_TARGET_OPSET ? first : OO_OLDEST_TARGET_OPSET,
                   .last_opset = last < OO_NEWEST_OPSET ? last : OO_NEWEST_OPSET,
                   .feeds_defaults = !target->quirks[OO_QUIRK_defaults_cannot_be_fed]);
}

const onnxopt_target_info *onnxopt_describe_target(onnxopt_context *context, size_t index)
{
    request r = {.index = index};
    answer(context, describe, &r);
    return r.info;
}
