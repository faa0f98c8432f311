/* How far two tensors are apart, and what tolerance would let them pass. */
#pragma once

#include "base/json.h"
#include "ir/types/tensor.h"

/* Floats pass where |actual - expected| <= atol + rtol * |expected|, and NaN equals NaN. Elements
 * of other types must be equal. */
typedef struct {
    double rtol, atol;
} oo_tolerance;

typedef struct {
    const char *incomparable; /* why the elements were not compared; or NULL */
    int64_t count, failures;  /* elements, and those beyond the tolerance */
    /* Infinite where only one side is finite. Zeros that were expected have no relative error. */
    double max_absolute, max_relative;
    double passing_atol; /* the least that passes, with the given rtol; infinite if none does */
} oo_difference;

/* Reads the payloads piece by piece. Strings in the result live in `arena`. */
oo_difference oo_compare_tensors(oo_arena *arena, const oo_tensor *actual,
                                 const oo_tensor *expected, oo_tolerance tolerance);
bool oo_difference_passes(const oo_difference *difference);

/* 3 of 64 elements differ; largest error 0.25 absolute, 0.01 relative; passes with --atol 0.26 */
const char *oo_difference_text(oo_arena *arena, const oo_difference *difference);
void oo_difference_to_json(oo_json *json, oo_json_value *object, const oo_difference *difference);
