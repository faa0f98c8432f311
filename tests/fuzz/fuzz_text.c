/* The input is a line with a pipeline, then a model in text. */
#include "tests/fuzz/harness.h"

void fuzz_one(oo_session *session, oo_bytes input)
{
    oo_ctx *ctx = session->ctx;
    const char *steps = take_until(ctx, &input, '\n').data;
    const oo_pipeline *pipeline = parse_confined_pipeline(session, steps);
    transform(session, pipeline, oo_load_memory(ctx, input.data, input.size, "input", NULL));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_tokens(data, size, capacity, seed);
}
