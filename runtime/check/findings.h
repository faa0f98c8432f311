/* What a check found out about each output. */
#pragma once

#include "base/map.h"
#include "ir/types/tensor_difference.h"

typedef struct {
    const char *output;
    const char *against; /* "the input", "finite differences" and so on */
    bool passes;
    bool is_not_finite; /* it fails for that, which neither detach= nor a step explains */
    double error; /* relative to the tolerance, for sorting; negative if nothing was compared */
    const char *text;
    const oo_difference *difference; /* of a comparison between two models */
} oo_check_finding;

/* Start one as `oo_check_findings all = {.index = {.arena = arena}}`. */
typedef struct {
    OO_VEC(oo_check_finding *) list;
    oo_map index;
} oo_check_findings;

/* Keeps the worst for each output and reference. Copies what it keeps. */
void oo_add_finding(oo_check_findings *findings, oo_check_finding finding);
void oo_add_findings(oo_check_findings *findings, const oo_check_findings *more);
/* The first few that failed, in one line; NULL if none did. */
const char *oo_describe_failures(const oo_check_findings *findings);
bool oo_finding_is_worse(const oo_check_finding *a, const oo_check_finding *b);
