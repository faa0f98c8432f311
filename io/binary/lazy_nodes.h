/* Unpacks, one at a time, the nodes and declarations that the walker left out of the main graph. */
#pragma once

#include "io/binary/decode_cache.h"
#include "io/binary/wire_scan.h"
#include "ir/graph/graph.h"

typedef struct {
    oo_walker *walker;
    oo_arena *scratch; /* holds the last message only; the caller closes it */
    oo_memo *properties, *types;
} oo_postponed;

oo_postponed oo_postponed_open(oo_walker *walker);
/* The message lacks its metadata, which is in `notes`. */
const Onnx__NodeProto *oo_postponed_node(oo_postponed *from, int index, const oo_notes **notes);
/* Returns the value's name. */
const char *oo_postponed_value_info(oo_postponed *from, int index, oo_info *info);
