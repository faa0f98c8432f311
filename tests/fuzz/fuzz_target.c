/* The input is a line with a pipeline, then a target file, a NUL and a model to lower for it. */
#include "passes/manager/rule_groups.h"
#include "targets/description.h"
#include "tests/fuzz/harness.h"

void fuzz_one(oo_session *session, oo_bytes input)
{
    oo_ctx *ctx = session->ctx;
    const char *steps = take_until(ctx, &input, '\n').data;
    const oo_pipeline *pipeline = parse_confined_pipeline(session, steps);
    oo_target *target =
        oo_parse_target(oo_session_rules(session), "input", take_until(ctx, &input, '\0').data);
    target->is_chosen = true;
    ctx->target = target;
    transform(session, oo_pipeline_for_target(session, pipeline),
              oo_load_memory(ctx, input.data, input.size, "model", NULL));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_tokens(data, size, capacity, seed);
}
