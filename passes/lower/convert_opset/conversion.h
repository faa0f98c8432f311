/* Moving a model to another version of the default domain. */
#pragma once

#include "passes/manager/pass.h"

enum {
    OO_OLDEST_TARGET_OPSET = 7
};

/* Converts each node from the version of its own `schema`, which may be newer than the model's
 * opset, in subgraphs and functions too. Raises the IR version as needed and clears needed_opset.
 * Rules rebuild what `to` cannot express, or it fails at that node. */
void oo_raise_opset(oo_run *run, int64_t to);
/* The same outside a pass, with the built-in rules alone. */
void oo_convert_opset(oo_model *model, int64_t to);
/* The same in either direction, and operators that runtimes accept before their time go too. */
void oo_convert_opset_on_request(oo_run *run, int64_t to);

/* Some node of a local function can be converted only where its caller is known. */
bool oo_conversion_needs_inlining(oo_model *model, int64_t to);

/* The IR version that came with an opset, and at least 4. */
int64_t oo_ir_version_for_opset(int64_t opset);
/* That, or a later one if the model's types, functions or other domains need it. */
int64_t oo_oldest_ir_version(oo_model *model);
