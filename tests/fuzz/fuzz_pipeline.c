/* The input is a pipeline. Its result is also drawn. */
#include "tests/fuzz/harness.h"

void fuzz_one(oo_session *session, oo_bytes input)
{
    oo_ctx *ctx = session->ctx;
    const oo_pipeline *pipeline = parse_confined_pipeline(session, input.data);
    oo_model *model = sample_model(ctx);
    transform(session, pipeline, model);
    oo_save_file(model, input.size % 2 ? "picture.dot" : "picture.html");
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_tokens(data, size, capacity, seed);
}
