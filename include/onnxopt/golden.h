/* Golden files, as `onnxopt test` runs them: a model in ONNX text, a RUN line, and below EXPECT
 * what that command prints. Running the command is the caller's part. */
#ifndef ONNXOPT_GOLDEN_H
#define ONNXOPT_GOLDEN_H

#include "context.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *path;
    const char *folder;         /* where the command must run */
    const char *const *command; /* its words, of which the first is "onnxopt" */
    size_t word_count;
    bool must_fail;       /* the RUN line starts with `not` */
    bool checkable;       /* no comment says why a check does not suit it */
    bool has_expectation; /* there is an EXPECT line */
} onnxopt_golden;

/* Fails if the file has no usable RUN line. */
ONNXOPT_API const onnxopt_golden *onnxopt_read_golden(onnxopt_context *context, const char *path);
/* The hunks of a unified diff from what it expects to what was printed; "" if they agree. Space at
 * the end of a line does not count. */
ONNXOPT_API const char *onnxopt_golden_diff(const onnxopt_golden *golden, const char *printed);
/* Replaces the file, at once, by one that expects what was printed. */
ONNXOPT_API onnxopt_status onnxopt_bless_golden(const onnxopt_golden *golden, const char *printed);

#ifdef __cplusplus
}
#endif

#endif
