/* Runs a pipeline for a target that is given as text, which the program has no option for. */
#include "io/io.h"
#include "passes/manager/pipeline.h"
#include "targets/description.h"

#include <stdio.h>

typedef struct {
    oo_ctx *ctx;
    const char *description, *pipeline, *input, *output;
} job;

static void run(void *argument)
{
    const job *j = argument;
    j->ctx->target = oo_parse_target(j->ctx, "description", j->description);
    oo_session *session = oo_session_new(j->ctx);
    session->verify_each = true;
    oo_model *model = oo_load_file(j->ctx, j->input);
    oo_run_pipeline(session, oo_parse_pipeline(session, j->pipeline), model);
    oo_save_file(model, j->output);
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: run_for_target DESCRIPTION PIPELINE INPUT OUTPUT\n", stderr);
        return 2;
    }
    job j = {oo_ctx_new(NULL), argv[1], argv[2], argv[3], argv[4]};
    bool failed = !j.ctx || oo_protect(j.ctx, run, &j) != OO_OK;
    if (failed)
        fprintf(stderr, "error: %s\n", j.ctx ? j.ctx->error.message : "out of memory");
    oo_ctx_free(j.ctx);
    return failed;
}
