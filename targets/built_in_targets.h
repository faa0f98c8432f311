/* The descriptions in this folder, embedded when the library is built. */
#pragma once

#include "base/names.h"
#include "ir/target/target.h"

/* By its path in this folder, with or without the ending. NULL if there is none. */
const char *oo_built_in_target_text(const char *name);
/* Those that a user can choose, in alphabetical order. */
oo_names oo_built_in_target_names(oo_arena *arena);
/* Those of them that have the quirk. It reads their text, as parsing all would slow every run. */
oo_names oo_built_in_targets_with(oo_arena *arena, oo_quirk quirk);
