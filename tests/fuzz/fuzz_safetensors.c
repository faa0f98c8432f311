/* The input is a weight file, which is compared with a model's weights and then bound. */
#include "inspect/compare.h"
#include "tests/fuzz/harness.h"

void fuzz_one(oo_session *session, oo_bytes input)
{
    oo_ctx *ctx = session->ctx;
    write_file("weights", input);
    oo_weights weights = oo_weights_of_file(ctx->arena, oo_read_safetensors(ctx, "weights"));
    oo_totals_by_dtype(ctx->arena, weights);
    oo_model *model = sample_model(ctx);
    oo_compare_weights(ctx->arena, oo_list_weights(ctx->arena, model), weights, (oo_tolerance){0});
    const char *steps = "bind-weights(file=weights),strip-weights(file=again)";
    transform(session, oo_parse_pipeline(session, steps), model);
}
