/* Lowering the operators of com.microsoft.nchwc. They share an order of elements with the nodes
 * between them, so no rule for one node could do it: they go all at once, or not at all. */
#pragma once

#include "passes/manager/pass.h"

/* Puts every image in the plain order, and returns NULL; or changes nothing, and returns why.
 * `block` is the user's word for the size of a block, or 0. A model is left to the user's rules
 * if they define one of its blocked operators. */
const char *oo_unblock_channels(oo_run *run, int64_t block);
