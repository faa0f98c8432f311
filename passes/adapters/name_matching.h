/* Finding what a name in PEFT's file means in a model. */
#pragma once

#include "io/weights/peft.h"
#include "passes/analysis/weights/exporter_notes.h"
#include "passes/manager/pass.h"

/* The index of the candidate that equals the name, or else differs by a prefix or by an exporter's
 * spelling; -1 if there is none. Fails if there are two. Candidates may be NULL. */
int oo_match_saved_name(oo_arena *arena, const oo_peft_adapter *file, const char *name,
                        oo_names candidates);

/* Of what has no place in the model: whether partial= allows that. If so, it warns. */
bool oo_may_skip_saved(const oo_run *run, const char *name);
_Noreturn void oo_refuse_saved(oo_arena *arena, const oo_peft_adapter *file, const char *name,
                               const char *why, const char *hint);
/* In that float type. */
const oo_tensor *oo_saved_tensor_as(oo_ctx *ctx, const oo_tensor *tensor, oo_dtype dtype);
