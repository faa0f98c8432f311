/* Comparing what two models returned. */
#pragma once

#include "runtime/check/findings.h"
#include "runtime/onnxruntime/ort_session.h"

typedef struct {
    oo_model *model;
    const char *label;      /* for the findings' `against` */
    oo_tolerance tolerance; /* a negative member is chosen by element type */
    bool all_outputs;       /* one that has gone is a failure */
} oo_reference;

/* `expected` is what the reference returned. */
void oo_compare_outputs(oo_check_findings *findings, const oo_reference *reference,
                        oo_data expected, oo_data actual);
