/* Reading the description of a target. docs/targets.md gives the format. */
#pragma once

#include "ir/target/target.h"

/* `text` ends with a NUL, and the result lives as long as the context. Errors give the line and
 * column. */
const oo_target *oo_parse_target(oo_ctx *ctx, const char *file, const char *text);
/* The built-in one that models are written for unless the context is given another. */
const oo_target *oo_default_target(oo_ctx *ctx);
