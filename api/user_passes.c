/* The user's passes. */
#include "api/api.h"
#include "ir/graph/verify.h"

#include <limits.h>
#include <string.h>

typedef struct {
    oo_pass pass;
    onnxopt_pass *function;
    void *user;
    bool visits_functions;
} user_pass;

static void visit_graph(oo_graph *graph, void *argument)
{
    const oo_run *run = argument;
    const user_pass *pass = (const user_pass *)run->pass;
    onnxopt_status status =
        pass->function((onnxopt_graph *)graph, (const onnxopt_options *)run, pass->user);
    oo_api_check_unspoiled(run->model);
    if (status != ONNXOPT_OK)
        oo_raise(run->ctx, (oo_diagnostic){.status = OO_ERROR_PASS,
                                           .message = oo_format(run->scratch, "the pass %s failed",
                                                                pass->pass.name),
                                           .place = oo_graph_place(run->scratch, graph)});
}

static void verify(void *model)
{
    oo_api_settle(model);
}

static void run_user_pass(oo_run *run)
{
    uint64_t edits = run->model->edits;
    int functions =
        ((const user_pass *)run->pass)->visits_functions ? run->model->functions.count : 0;
    oo_visit_graphs(run->model->graph, visit_graph, run);
    for (int i = 0; i < functions && i < run->model->functions.count; i++)
        oo_visit_graphs(run->model->functions.items[i]->body, visit_graph, run);
    if (run->model->edits == edits || oo_protect(run->ctx, verify, run->model) == OO_OK)
        return;
    oo_diagnostic error = run->ctx->error;
    error.why = oo_format(run->scratch, "the pass %s left the model so", run->pass->name);
    oo_raise(run->ctx, error);
}

typedef struct {
    onnxopt_context *context;
    const char *const *options;
    user_pass given;
} request;

static bool is_word(const char *text)
{
    return text && *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_")];
}

static void register_pass(void *argument)
{
    const request *r = argument;
    oo_ctx *ctx = r->context->ctx;
    oo_api_require(
        ctx, is_word(r->given.pass.name) && r->given.pass.summary && r->given.function,
        "a pass needs a function, a summary, and a name of lowercase letters, digits and dashes");
    OO_VEC(oo_option) options = {0};
    for (const char *const *option = r->options; option && *option; option += 2) {
        oo_api_require(ctx, is_word(option[0]) && option[1],
                       "an option needs a lowercase name and a summary");
        OO_PUSH(ctx->arena, &options,
                (oo_option){.name = oo_strdup(ctx->arena, option[0]),
                            .kind = OO_OPTION_TEXT,
                            .summary = oo_strdup(ctx->arena, option[1]),
                            .repeats = true});
    }
    OO_PUSH(ctx->arena, &options, (oo_option){0});
    user_pass *pass = OO_NEW(ctx->arena, user_pass);
    *pass = r->given;
    pass->pass = (oo_pass){.name = oo_strdup(ctx->arena, pass->pass.name),
                           .summary = oo_strdup(ctx->arena, pass->pass.summary),
                           .options = options.items,
                           .run = run_user_pass,
                           .weights = OO_REWRITES_OR_ADDS_WEIGHTS};
    oo_register_pass(r->context->session, &pass->pass);
}

onnxopt_status onnxopt_register_pass(onnxopt_context *context, const char *name,
                                     const char *summary, const char *const *options,
                                     onnxopt_pass *pass, void *user)
{
    request r = {context, options, {{.name = name, .summary = summary}, pass, user, false}};
    return context ? oo_api_call(context->ctx, register_pass, &r) : ONNXOPT_ERROR_USAGE;
}

onnxopt_status onnxopt_register_pass_with_functions(onnxopt_context *context, const char *name,
                                                    const char *summary, const char *const *options,
                                                    onnxopt_pass *pass, void *user)
{
    request r = {context, options, {{.name = name, .summary = summary}, pass, user, true}};
    return context ? oo_api_call(context->ctx, register_pass, &r) : ONNXOPT_ERROR_USAGE;
}

const char *onnxopt_option(const onnxopt_options *options, const char *key, size_t index)
{
    const oo_argument *argument = options && key && index < INT_MAX
                                      ? oo_argument_at((const oo_run *)options, key, (int)index)
                                      : NULL;
    return argument ? argument->text : NULL;
}
