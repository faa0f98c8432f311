/* Reading the description of a target. docs/targets.md gives the format. */
#pragma once

#include "ir/target/target.h"
#include "patterns/rule.h"

/* These add the target's rules and operators to the set. The result lives as long as the context.
 * Errors give the line and column. */

/* `text` ends with a NUL, and can include only built-in targets. */
oo_target *oo_parse_target(oo_ruleset *set, const char *file, const char *text);
/* A built-in target's name, or else a path. */
oo_target *oo_read_target(oo_ruleset *set, const char *name);
/* What models are written for unless the context is given another. */
const oo_target *oo_default_target(oo_ruleset *set);
