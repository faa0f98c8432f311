/* Runs a pipeline through the library: optimize PIPELINE IN OUT */
#include <onnxopt.h>
#include <stdio.h>

static void warn(void *user, const onnxopt_diagnostic *warning)
{
    fprintf((FILE *)user, "warning: %s\n", warning->message);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    onnxopt_context *context = onnxopt_context_new();
    onnxopt_on_warning(context, warn, stderr);

    onnxopt_model *model = onnxopt_load(context, argv[2]);
    bool done =
        onnxopt_run(model, argv[1]) == ONNXOPT_OK && onnxopt_save(model, argv[3]) == ONNXOPT_OK;
    if (!done)
        fprintf(stderr, "error: %s\n", onnxopt_error(context)->message);
    onnxopt_context_free(context);
    return done ? 0 : 1;
}
