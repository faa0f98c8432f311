/* Makes runs that write the same outputs take turns. */
#pragma once

#include "base/arena.h"

typedef struct oo_locks oo_locks;

/* Waits for each of `entries`, which are as oo_path_entry gives them. A failure unlocks them;
 * otherwise the caller does. Where the file system has no locks, it does not wait. */
oo_locks *oo_lock_outputs(oo_arena *arena, const char *const *entries, int count);
void oo_unlock_outputs(oo_locks *locks);
