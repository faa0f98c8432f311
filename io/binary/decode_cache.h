/* Remembers what short runs of bytes were decoded to. Exporters repeat the same types and stack
 * traces thousands of times. It forgets rather than grows. */
#pragma once

#include "base/buffer.h"

typedef struct oo_memo oo_memo;

oo_memo *oo_memo_new(oo_arena *arena);
/* The place for the meaning of these bytes, which holds NULL if they are new. */
const void **oo_memo_slot(oo_memo *memo, oo_bytes bytes);
