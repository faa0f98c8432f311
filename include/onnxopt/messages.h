/* Showing names to people. A name comes from a model, so it may hold any bytes. */
#ifndef ONNXOPT_MESSAGES_H
#define ONNXOPT_MESSAGES_H

#include "context.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each style writes the bytes that it does not allow as \xNN. */
typedef enum {
    ONNXOPT_ESCAPE_PRINTABLE, /* nothing that could drive a terminal or break a line */
    ONNXOPT_ESCAPE_QUOTED,    /* the same in double quotes, as the library's messages have names */
    ONNXOPT_ESCAPE_JSON       /* a string of JSON, with its quotes; it allows any valid UTF-8 */
} onnxopt_escape_style;

ONNXOPT_API const char *onnxopt_escape(onnxopt_context *context, const char *text,
                                       onnxopt_escape_style style);
/* The size in bytes of the first character; zero if it is not printable. This cannot fail, so it
 * suits printing an error. */
ONNXOPT_API size_t onnxopt_printable_size(const char *text);
/* For "did you mean": up to three of the candidates, nearest to `word` first, quoted and joined by
 * commas. It is "" if there are no candidates. */
ONNXOPT_API const char *onnxopt_nearest(onnxopt_context *context, const char *word,
                                        const char *const *candidates, size_t count);

#ifdef __cplusplus
}
#endif

#endif
