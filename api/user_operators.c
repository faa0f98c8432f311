/* The user's operators, with their shape rules and kernels. */
#include "api/handles.h"
#include "ir/eval/kernel.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "passes/manager/rule_groups.h"
#include "patterns/declared_operators.h"

typedef struct {
    onnxopt_context *context;
    const char *declaration; /* until it is parsed */
    onnxopt_shape_rule *shapes;
    onnxopt_kernel *kernel;
    void *user;
} callbacks;

static const callbacks *callbacks_of(const oo_node *node)
{
    return oo_operator_of(node)->declaration->callbacks;
}

static const oo_type *run_shape_rule(const oo_node *node, int output)
{
    const callbacks *own = callbacks_of(node);
    const onnxopt_type *type =
        own->shapes(own->context, (const onnxopt_node *)node, (size_t)output, own->user);
    oo_api_check_unspoiled(node->graph->model);
    return oo_api_take_type(own->context->ctx, type);
}

static void store_result(oo_eval *eval, int output, const oo_tensor *result)
{
    const oo_tensor *wanted = eval->outputs[output];
    if (result->dtype != wanted->dtype ||
        !oo_ints_equal(oo_tensor_dims(result), oo_tensor_dims(wanted)))
        oo_fail_at(eval->node, OO_ERROR_PASS, "its kernel gives %s for output %d, which is %s",
                   oo_type_text(eval->scratch, oo_type_of_tensor(oo_node_ctx(eval->node), result)),
                   output, oo_type_text(eval->scratch, eval->node->outputs[output]->type));
    if (result->count)
        oo_copy_elements(result->dtype, eval->payloads[output], 0,
                         oo_tensor_load(eval->scratch, result)->data, 0, result->count);
}

static bool run_kernel(oo_eval *eval)
{
    const oo_node *node = eval->node;
    const callbacks *own = callbacks_of(node);
    oo_ctx *ctx = own->context->ctx;
    if (!oo_eval_attempt(eval))
        return false;
    /* Copies of the headers, so that taking them back spares the handles that the user has. */
    const onnxopt_tensor **inputs =
        OO_NEW_ARRAY(eval->scratch, const onnxopt_tensor *, eval->input_count);
    for (int i = 0; i < eval->input_count; i++)
        if (eval->inputs[i])
            inputs[i] = oo_api_lend(ctx, OO_HANDLE_TENSOR,
                                    oo_memdup(eval->scratch, eval->inputs[i], sizeof(oo_tensor)));
    bool done = true;
    for (int i = 0; done && i < node->output_count; i++) {
        const onnxopt_tensor *result =
            own->kernel(own->context, (const onnxopt_node *)node, inputs, (size_t)i, own->user);
        oo_api_check_unspoiled(node->graph->model);
        done = !oo_api_is_absent(ctx, result);
        if (done)
            store_result(eval, i, oo_api_take(ctx, OO_HANDLE_TENSOR, result));
    }
    for (int i = 0; i < eval->input_count; i++)
        oo_api_take_back(ctx, OO_HANDLE_TENSOR, inputs[i]);
    return done;
}

static void declare(void *argument)
{
    const callbacks *own = argument;
    oo_ctx *ctx = own->context->ctx;
    oo_api_require(ctx, own->declaration, "onnxopt_declare_operator needs a declaration");
    const callbacks *kept = oo_memdup(ctx->arena, own, sizeof *own);
    oo_operator *record = oo_ruleset_parse_operator(oo_session_rules(own->context->session),
                                                    "<operator>", own->declaration);
    if (!own->shapes && !own->kernel)
        return;
    record->declaration->callbacks = kept;
    record->declaration->type_of = own->shapes ? run_shape_rule : NULL;
    record->kernel = own->kernel ? run_kernel : NULL;
}

onnxopt_status onnxopt_declare_operator(onnxopt_context *context, const char *declaration,
                                        onnxopt_shape_rule *shapes, onnxopt_kernel *kernel,
                                        void *user)
{
    callbacks own = {context, declaration, shapes, kernel, user};
    return context ? oo_api_call(context->ctx, declare, &own) : ONNXOPT_ERROR_USAGE;
}
