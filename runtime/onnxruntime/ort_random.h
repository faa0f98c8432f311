/* A source of random numbers that depends on a seed and the number of the run alone.
 *
 * The runtime's own generators carry a state from run to run, which no caller can save. This one
 * is an operator that takes a shape, and gives floats between 0 and 1, both excluded. Nodes with
 * different values of the attribute give different numbers, and so does each turn of a loop. */
#pragma once

#include "runtime/onnxruntime/ort_runtime.h"

#define OO_RANDOM_DOMAIN "onnxopt.trainer"
#define OO_RANDOM_OPERATOR "Uniform"
#define OO_RANDOM_STREAM "stream"

typedef struct oo_random_source oo_random_source;

/* Lives as long as the context. */
oo_random_source *oo_random_source_new(const oo_runtime *rt, uint64_t seed);
void oo_offer_random_source(const oo_random_source *source, OrtSessionOptions *options);
/* Call it before each run. */
void oo_set_random_run(oo_random_source *source, int64_t number);
