/* The regular expressions by which PEFT's configuration names layers. */
#pragma once

#include "base/arena.h"

/* It has only characters, dots, \d, \w and [classes], each perhaps with *, + or ?; and anchors. */
bool oo_is_plain_pattern(const char *pattern);
/* Such a pattern matches the whole name, or all that follows one of its dots. */
bool oo_pattern_ends_name(oo_arena *arena, const char *pattern, const char *name);
