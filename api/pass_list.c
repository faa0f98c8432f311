/* The passes that a context has, and their options. */
#include "api/results.h"
#include "passes/manager/rule_groups.h"

_Static_assert((int)ONNXOPT_OPTION_SHAPE == (int)OO_OPTION_SHAPE, "the kinds are numbered alike");

static const oo_pass *pass_at(const onnxopt_context *context, size_t index)
{
    static const oo_pass none = {0};
    return context && index < (size_t)context->session->passes.count
               ? context->session->passes.items[index]
               : &none;
}

const char *onnxopt_pass_name(const onnxopt_context *context, size_t index)
{
    return pass_at(context, index)->name;
}

const char *onnxopt_pass_summary(const onnxopt_context *context, size_t index)
{
    return pass_at(context, index)->summary;
}

typedef struct {
    oo_session *session;
    const char *name;
    const void *result;
} request;

static const oo_pass *pass_of(const request *r)
{
    oo_api_require(r->session->ctx, r->name, "the name of the pass is NULL");
    return oo_require_pass(r->session, r->name);
}

static void describe(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->session->ctx;
    const oo_pass *pass = pass_of(r);
    OO_VEC(const onnxopt_option_info *) options = {0};
    for (const oo_option *option = pass->options; option && option->name; option++)
        OO_PUSH(ctx->arena, &options,
                OO_PUBLISH(ctx, onnxopt_option_info, option->name,
                           (onnxopt_option_kind)option->kind,
                           option->summary ? option->summary : "", option->choices, option->repeats,
                           option->required));
    r->result = OO_PUBLISH(ctx, onnxopt_pass_info, pass->name, pass->summary, pass->details,
                           options.items, options.count);
}

static void list_rules(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->session->ctx;
    oo_run run = {.ctx = ctx, .scratch = ctx->arena, .session = r->session};
    oo_names names = oo_skippable_rules(&run, pass_of(r));
    OO_PUSH(ctx->arena, &names, NULL);
    r->result = names.items;
}

static const void *ask(const onnxopt_context *context, void (*body)(void *), const char *name)
{
    if (!context)
        return NULL;
    request r = {.session = context->session, .name = name};
    oo_api_call(context->ctx, body, &r);
    return r.result;
}

const onnxopt_pass_info *onnxopt_describe_pass(onnxopt_context *context, const char *name)
{
    return ask(context, describe, name);
}

const char *const *onnxopt_pass_rules(onnxopt_context *context, const char *name)
{
    return ask(context, list_rules, name);
}
