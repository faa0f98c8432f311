/* Writing a model to the caller's stream. */
#include "api/api.h"
#include "io/files/input_files.h"
#include "io/io.h"
#include "io/picture/picture.h"
#include "io/weights/initial_values.h"

typedef struct {
    oo_model *model;
    onnxopt_format format;
    onnxopt_writer *writer;
    void *user;
    bool abbreviated;
} request;

static void pass_on(void *argument, const void *data, size_t size)
{
    const request *r = argument;
    if (size > 0 && !r->writer(r->user, data, size))
        oo_fail(r->model->ctx, OO_ERROR_IO, "stopped by the writer");
}

static void write_binary(oo_model *model, oo_sink sink)
{
    oo_arena *arena = oo_arena_open(model->ctx);
    oo_bytes bytes = oo_save_memory(arena, model);
    sink.write(sink.user, bytes.data, bytes.size);
    oo_arena_close(arena);
}

static void write_model(void *argument)
{
    request *r = argument;
    oo_model *model = r->model;
    oo_sink sink = {pass_on, r};
    oo_api_require(model->ctx, r->writer, "onnxopt_write needs a writer");
    if (r->format == ONNXOPT_FORMAT_BINARY || r->format == ONNXOPT_FORMAT_TEXT)
        oo_require_no_values_beside(model);
    switch (r->format) {
    case ONNXOPT_FORMAT_BINARY:
        write_binary(model, sink);
        return;
    case ONNXOPT_FORMAT_TEXT:
    case ONNXOPT_FORMAT_SHORT_TEXT:
        r->abbreviated = oo_print_model(model, sink, r->format == ONNXOPT_FORMAT_SHORT_TEXT);
        return;
    case ONNXOPT_FORMAT_DOT:
    case ONNXOPT_FORMAT_HTML:
        oo_prepare_to_write(model);
        (r->format == ONNXOPT_FORMAT_DOT ? oo_write_dot : oo_write_html)(model, sink);
        return;
    }
    oo_fail(model->ctx, OO_ERROR_USAGE, "onnxopt_write has no format %d", (int)r->format);
}

onnxopt_status onnxopt_write(onnxopt_model *model, onnxopt_format format, onnxopt_writer *writer,
                             void *user, bool *abbreviated)
{
    request r = {(oo_model *)model, format, writer, user, false};
    onnxopt_status status = model ? oo_api_read(r.model, write_model, &r) : ONNXOPT_ERROR_USAGE;
    if (abbreviated)
        *abbreviated = r.abbreviated;
    return status;
}

typedef struct {
    oo_ctx *ctx;
    int descriptor;
    const char *name;
} stream;

static void protect_inputs(void *argument)
{
    const stream *s = argument;
    oo_protect_from_stream(s->ctx, s->name, s->descriptor);
}

onnxopt_status onnxopt_protect_inputs(onnxopt_context *context, int descriptor, const char *name)
{
    if (!context)
        return ONNXOPT_ERROR_USAGE;
    return oo_api_call(context->ctx, protect_inputs, &(stream){context->ctx, descriptor, name});
}
