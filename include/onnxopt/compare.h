/* What differs between two models, or two sets of weights, as `onnxopt diff` shows it. */
#ifndef ONNXOPT_COMPARE_H
#define ONNXOPT_COMPARE_H

#include "inspect.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How far two tensors are apart. */
typedef struct {
    bool passes;
    const char *text;         /* all of this in one line */
    const char *incomparable; /* why the elements were not compared; or NULL */
    int64_t elements, differing;
    /* Infinite where only one side is finite. Zeros before have no relative error. */
    double max_absolute_error, max_relative_error;
    double passing_atol; /* the least that passes with the given rtol; infinite if none does */
} onnxopt_difference;

/* In these two, `before` or `after` is NULL where that side lacks the name. */
typedef struct {
    const char *what; /* "opset", "input" or "output" */
    const char *name;
    const char *before, *after; /* a version, or a type with any kind */
} onnxopt_interface_change;

typedef struct {
    const char *name;
    const char *before, *after;           /* types */
    const onnxopt_difference *difference; /* NULL unless both have it */
} onnxopt_weight_pair;

typedef struct {
    bool same;
    const onnxopt_interface_change *const *interface_changes;
    size_t interface_change_count;
    const onnxopt_operator_change *const *operator_changes;
    size_t operator_change_count;
    const onnxopt_weight_pair *const *weights; /* all of them, paired by name */
    size_t weight_count;
    size_t differing_weights;
    const char *graph; /* the hunks of a unified diff of the texts, less the weights' elements */
} onnxopt_diff;

/* Floats pass where |after - before| <= atol + rtol * |before|, and NaN equals NaN; other types
 * must be equal. If either side is a weight file, only weights are compared. The two must belong to
 * one context, and stay as they are. */
ONNXOPT_API const onnxopt_diff *onnxopt_compare(onnxopt_contents *before, onnxopt_contents *after,
                                                double rtol, double atol);
/* What `onnxopt diff --json` shows, less the warnings. */
ONNXOPT_API const char *onnxopt_diff_json(const onnxopt_diff *diff);

#ifdef __cplusplus
}
#endif

#endif
