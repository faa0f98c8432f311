/* The input is a NumPy archive. Every element that it claims to hold is read. */
#include "inspect/compare.h"
#include "io/weights/npz.h"
#include "tests/fuzz/harness.h"

void fuzz_one(oo_session *session, oo_bytes input)
{
    oo_ctx *ctx = session->ctx;
    write_file("arrays", input);
    oo_weights arrays = oo_weights_of_file(ctx->arena, oo_read_npz(ctx, "arrays"));
    oo_compare_weights(ctx->arena, arrays, arrays, (oo_tolerance){0});
}
