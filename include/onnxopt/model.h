/* Loading a model, running a pipeline on it and saving it. */
#ifndef ONNXOPT_MODEL_H
#define ONNXOPT_MODEL_H

#include "context.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_model onnxopt_model;

/* Binary ONNX or ONNX text; "-" is standard input. Weights stay in the file until they are needed.
 */
ONNXOPT_API onnxopt_model *onnxopt_load(onnxopt_context *context, const char *path);
/* `data` is not copied, and must outlive the context. `folder` holds any external data; with NULL
 * no file is ever read. */
ONNXOPT_API onnxopt_model *onnxopt_load_memory(onnxopt_context *context, const void *data,
                                               size_t size, const char *folder);
/* A pipeline as on the command line. A malformed one leaves the model as it was. The files that
 * its passes write appear when the whole pipeline has succeeded. */
ONNXOPT_API onnxopt_status onnxopt_run(onnxopt_model *model, const char *pipeline);
/* The same, and gives as JSON what --json says of it: "before", "after", "rules" and "notes". */
ONNXOPT_API const char *onnxopt_run_with_summary(onnxopt_model *model, const char *pipeline);
/* As JSON, what `onnxopt info --json` shows. */
ONNXOPT_API const char *onnxopt_model_info(onnxopt_model *model);
/* The ending picks the format. After a failure the file is as it was. */
ONNXOPT_API onnxopt_status onnxopt_save(onnxopt_model *model, const char *path);
/* Binary ONNX with every weight inside. */
ONNXOPT_API const void *onnxopt_save_memory(onnxopt_model *model, size_t *size);

typedef enum {
    ONNXOPT_FORMAT_BINARY, /* with every weight inside */
    ONNXOPT_FORMAT_TEXT,
    ONNXOPT_FORMAT_SHORT_TEXT, /* without the elements of tensors that have more than 64 */
    ONNXOPT_FORMAT_DOT,        /* a picture for Graphviz */
    ONNXOPT_FORMAT_HTML        /* a report, with any stages that pipelines have recorded */
} onnxopt_format;

/* Takes the next piece. Return false to stop the writing with ONNXOPT_ERROR_IO. */
typedef bool onnxopt_writer(void *user, const void *data, size_t size);
/* `abbreviated`, if not NULL, receives whether short text left anything out. */
ONNXOPT_API onnxopt_status onnxopt_write(onnxopt_model *model, onnxopt_format format,
                                         onnxopt_writer *writer, void *user, bool *abbreviated);
/* Call it before writing to a file descriptor: it fails if that leads into a file that the context
 * has read. `name` is for the message. */
ONNXOPT_API onnxopt_status onnxopt_protect_inputs(onnxopt_context *context, int descriptor,
                                                  const char *name);

/* Between these two, the files of onnxopt_run and onnxopt_save are held back, and the commit puts
 * them all in place or none. If any call fails in between, the commit fails too, and the context
 * saves no more files. Freeing the context discards what it holds. A pass must call neither. */
ONNXOPT_API onnxopt_status onnxopt_begin_outputs(onnxopt_context *context);
ONNXOPT_API onnxopt_status onnxopt_commit_outputs(onnxopt_context *context);
/* In place of the commit: writes nothing, and the context saves no more files. Without
 * onnxopt_begin_outputs it does nothing. */
ONNXOPT_API void onnxopt_discard_outputs(onnxopt_context *context);
/* In place of onnxopt_begin_outputs, as --dry-run does: no file appears, devices and pipes get
 * nothing, and the commit discards. A pass can still read what an earlier one has saved. */
ONNXOPT_API onnxopt_status onnxopt_begin_dry_run(onnxopt_context *context);
/* Whether ending the process now might leave files behind. A program that wants to clean up asks
 * in its progress handler, and from then on stops through that handler instead. */
ONNXOPT_API bool onnxopt_has_temporary_files(const onnxopt_context *context);

/* Zero if the domain is not imported; "" is the default one. */
ONNXOPT_API int64_t onnxopt_model_opset(const onnxopt_model *model, const char *domain);
/* A metadata entry, such as "onnxopt.signature"; NULL if there is none. */
ONNXOPT_API const char *onnxopt_model_metadata(const onnxopt_model *model, const char *key);

#ifdef __cplusplus
}
#endif

#endif
