/* Hashes that tell whether data or a model is still the one that a checkpoint came from. They catch
 * mistakes, and are no defence against forgery. Each continues from `hash`. */
#pragma once

#include "ir/graph/model.h"

#include <sys/stat.h>

uint64_t oo_fingerprint_text(uint64_t hash, const char *text);
uint64_t oo_fingerprint_tensor(oo_ctx *ctx, uint64_t hash, const oo_tensor *tensor);
/* Of a payload above 64 MiB it reads that much, in pieces from all over. */
uint64_t oo_fingerprint_sample(oo_ctx *ctx, uint64_t hash, const oo_tensor *tensor);
/* It changes if the file is written, and also if it is only touched or copied. */
uint64_t oo_fingerprint_status(uint64_t hash, const struct stat *file);
uint64_t oo_fingerprint_model(uint64_t hash, oo_model *model);
