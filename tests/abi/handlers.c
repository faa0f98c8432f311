/* A plugin whose handlers would hide every warning and stop every run, if they took effect. */
#include <onnxopt.h>

static void ignore_warning(void *user, const onnxopt_diagnostic *warning)
{
    (void)user, (void)warning;
}

static bool stop_at_once(void *user, const char *stage, double fraction)
{
    (void)user, (void)stage, (void)fraction;
    return false;
}

onnxopt_status onnxopt_plugin_init(onnxopt_context *context)
{
    onnxopt_on_warning(context, ignore_warning, NULL);
    onnxopt_on_progress(context, stop_at_once, NULL);
    return ONNXOPT_OK;
}
