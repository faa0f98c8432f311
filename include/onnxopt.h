/* onnxopt: load an ONNX model, rewrite it and save it.
 *
 * A context owns everything that is made through it; nothing else is freed. Use one context in one
 * thread at a time. Separate contexts share nothing.
 *
 * The library never prints, exits or aborts. A call that fails returns a status, or NULL, and
 * leaves the cause in the context. Calls that take a handle accept NULL, and after a failed edit
 * further edits do nothing, so one check covers a sequence. A model that an edit or a pass failed
 * on can no longer be run or saved.
 *
 * Strings and lists that the library returns last as long as the context. Those passed in are
 * copied.
 *
 * Results are structs that only the library makes. Later releases may add fields at their ends, so
 * a list of them is an array of pointers. */
#ifndef ONNXOPT_H
#define ONNXOPT_H

#include "onnxopt/attributes.h"
#include "onnxopt/build.h"
#include "onnxopt/catalog.h"
#include "onnxopt/check.h"
#include "onnxopt/compare.h"
#include "onnxopt/context.h"
#include "onnxopt/dimensions.h"
#include "onnxopt/fit.h"
#include "onnxopt/functions.h"
#include "onnxopt/golden.h"
#include "onnxopt/graph.h"
#include "onnxopt/inspect.h"
#include "onnxopt/messages.h"
#include "onnxopt/model.h"
#include "onnxopt/operators.h"
#include "onnxopt/passes.h"
#include "onnxopt/pipeline.h"
#include "onnxopt/rules.h"
#include "onnxopt/targets.h"
#include "onnxopt/tensors.h"
#include "onnxopt/trainer.h"
#include "onnxopt/types.h"

#endif
