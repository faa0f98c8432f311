/* Makes a model draw its random numbers from runtime/onnxruntime/ort_random.h. */
#pragma once

#include "passes/manager/session.h"

void oo_seed_random_nodes(oo_session *session, oo_model *model);
