/* Writing files, one at a time or together. */
#include "api/api.h"
#include "api/values_files.h"
#include "io/files/transaction.h"

void oo_api_require_no_failure(const onnxopt_context *context)
{
    if (context->outputs_failed)
        oo_fail(context->ctx, OO_ERROR_USAGE,
                "nothing is written, because a call failed after onnxopt_begin_outputs, or the "
                "outputs were discarded");
}

void oo_api_save(oo_model *model, const char *path)
{
    const onnxopt_context *context = model->ctx->api;
    oo_api_require_no_failure(context);
    oo_transaction *own = context->outputs ? NULL : oo_transaction_begin(model->ctx);
    oo_api_write_with_values(own ? own : context->outputs, model, path);
    if (own)
        oo_transaction_commit(own, false);
}

static void begin(void *argument)
{
    onnxopt_context *context = argument;
    oo_api_require_no_failure(context);
    oo_api_require(context->ctx, !context->ctx->transaction,
                   "onnxopt_begin_outputs cannot be nested, or called from a pass");
    context->outputs = oo_transaction_begin(context->ctx);
}

onnxopt_status onnxopt_begin_outputs(onnxopt_context *context)
{
    return context ? oo_api_call(context->ctx, begin, context) : ONNXOPT_ERROR_USAGE;
}

onnxopt_status onnxopt_begin_dry_run(onnxopt_context *context)
{
    onnxopt_status status = onnxopt_begin_outputs(context);
    if (status == ONNXOPT_OK)
        oo_transaction_make_dry(context->outputs);
    return status;
}

static void commit(void *argument)
{
    onnxopt_context *context = argument;
    oo_api_require_no_failure(context);
    oo_api_require(context->ctx, context->outputs,
                   "onnxopt_commit_outputs needs onnxopt_begin_outputs first");
    if (oo_transaction_is_dry(context->outputs))
        return;
    oo_transaction_commit(context->outputs, false);
    context->outputs = NULL;
}

onnxopt_status onnxopt_commit_outputs(onnxopt_context *context)
{
    if (!context)
        return ONNXOPT_ERROR_USAGE;
    /* The failure that came before stays the latest, as it tells the cause. */
    onnxopt_status status = context->outputs_failed && context->error.status != ONNXOPT_OK
                                ? context->error.status
                                : oo_api_call(context->ctx, commit, context);
    onnxopt_discard_outputs(context);
    return status;
}

void onnxopt_discard_outputs(onnxopt_context *context)
{
    if (!context || !context->outputs)
        return;
    oo_transaction_discard(context->outputs);
    context->outputs = NULL;
    context->outputs_failed = true;
}

bool onnxopt_has_temporary_files(const onnxopt_context *context)
{
    return context && (context->checking || oo_has_temporary_files(context->ctx));
}
