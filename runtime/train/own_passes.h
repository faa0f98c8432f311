/* The passes that the trainer runs on its own copies of a model. */
#pragma once

#include "base/names.h"
#include "passes/manager/session.h"

/* Without warnings, since the user did not ask for it. */
void oo_run_own(oo_session *session, oo_model *model, const oo_pass *pass,
                const oo_argument *arguments, int count);

/* Cuts the model down to what gives these values. It keeps the inputs in `kept`, which is a map of
 * names, also if it does not need them. */
void oo_cut_to(oo_session *session, oo_model *model, oo_names outputs, const oo_map *kept);
/* The same in evaluation mode. */
void oo_cut_for_inference(oo_session *session, oo_model *model, oo_names outputs,
                          const oo_map *kept);
