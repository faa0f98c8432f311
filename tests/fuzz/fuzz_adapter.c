/* The input is an adapter for PEFT: its configuration, a NUL, and its tensors. */
#include "tests/fuzz/harness.h"

void fuzz_one(oo_session *session, oo_bytes input)
{
    static const char model[] =
        "<ir_version: 10, opset_import: [\"\" : 18]> g (float[N,2] x) => (float[N,2] y)"
        "<float[2,2] \"fc.weight\" = {1,2,3,4}, float[2] \"fc.bias\" = {5,6}>"
        "{ y = Gemm <transB = 1> (x, \"fc.weight\", \"fc.bias\") }";
    oo_ctx *ctx = session->ctx;
    write_file("adapter_config.json", take_until(ctx, &input, '\0'));
    write_file("adapter_model.safetensors", input);
    transform(session, oo_parse_pipeline(session, "lora(file=.),save-adapter(file=.),merge-lora"),
              oo_load_memory(ctx, model, sizeof model - 1, "sample", NULL));
}
