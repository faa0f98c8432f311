/* Contexts and diagnostics. */
#ifndef ONNXOPT_CONTEXT_H
#define ONNXOPT_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ONNXOPT_API __attribute__((visibility("default")))

typedef struct onnxopt_context onnxopt_context;

typedef enum {
    ONNXOPT_OK,
    ONNXOPT_ERROR_MODEL, /* a model, rule or weight file is malformed */
    ONNXOPT_ERROR_PASS,  /* a pass or an edit cannot be done on this model */
    ONNXOPT_ERROR_USAGE, /* a malformed pipeline or argument */
    ONNXOPT_ERROR_IO,
    ONNXOPT_ERROR_LIMIT,
    ONNXOPT_ERROR_MEMORY,
    ONNXOPT_ERROR_INTERNAL
} onnxopt_status;

/* Only the library makes these, and later releases may add fields at the end. */
typedef struct {
    onnxopt_status status; /* ONNXOPT_OK for a warning */
    const char *message;   /* the other strings may be NULL, and the numbers zero */
    const char *file;
    int line, column;
    const char *source_line;
    const char *place; /* main > If "gate" > then_branch */
    const char *why;
    const char *hint;
} onnxopt_diagnostic;

/* MAJOR.MINOR.PATCH */
ONNXOPT_API const char *onnxopt_version(void);

/* NULL when out of memory. */
ONNXOPT_API onnxopt_context *onnxopt_context_new(void);
ONNXOPT_API void onnxopt_context_free(onnxopt_context *context);
/* The latest failure; NULL if there has been none. */
ONNXOPT_API const onnxopt_diagnostic *onnxopt_error(const onnxopt_context *context);

/* The diagnostic lasts only for the call. */
typedef void onnxopt_warning_handler(void *user, const onnxopt_diagnostic *warning);
/* `stage` is a pass's name or a step of saving. Return false to stop the work with an error. */
typedef bool onnxopt_progress_handler(void *user, const char *stage, double fraction);
ONNXOPT_API void onnxopt_on_warning(onnxopt_context *context, onnxopt_warning_handler *handler,
                                    void *user);
ONNXOPT_API void onnxopt_on_progress(onnxopt_context *context, onnxopt_progress_handler *handler,
                                     void *user);

#ifdef __cplusplus
}
#endif

#endif
