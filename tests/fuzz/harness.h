/* What the fuzz targets share. Each fuzz_*.c defines fuzz_one and becomes a program of its own. */
#pragma once

#include "io/io.h"
#include "passes/manager/pipeline.h"

/* Runs in an empty temporary folder, with a cap on memory. It may fail through the context. */
void fuzz_one(oo_session *session, oo_bytes input);

/* Removes from `input` all up to the first `end`, and returns it without that byte. */
oo_bytes take_until(oo_ctx *ctx, oo_bytes *input, char end);
/* Like oo_parse_pipeline, but fails if the text could name a file in another folder. */
const oo_pipeline *parse_confined_pipeline(oo_session *session, const char *text);
void write_file(const char *name, oo_bytes contents);

/* A small classifier with named weights, a function and a subgraph. */
oo_model *sample_model(oo_ctx *ctx);
/* Runs the pipeline, and aborts unless what comes out can be read again in both formats. */
void transform(oo_session *session, const oo_pipeline *pipeline, oo_model *model);

/* For LLVMFuzzerCustomMutator: mostly swaps a word or number for another, which keeps the syntax.
 */
size_t mutate_tokens(uint8_t *data, size_t size, size_t capacity, unsigned seed);
