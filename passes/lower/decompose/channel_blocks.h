/* Which values of a model have their channels in blocks, and how large the blocks are.
 *
 * The operators of com.microsoft.nchwc keep an image of shape [N, C, H, W] in the order
 * [N, C / block, H, W, block]. Standard operators between them work on that order unawares. The
 * block is that of the processor that saved the model, and the file does not state it. */
#pragma once

#include "ir/graph/model.h"
#include "passes/analysis/id_table.h"

typedef enum {
    OO_LAYOUT_PLAIN,
    OO_LAYOUT_BLOCKED,
    OO_LAYOUT_SPLIT, /* reshaped to its five true axes, so that it can broadcast */
} oo_channel_layout;

typedef struct {
    int64_t size;
    oo_id_table values;
    /* Why the model cannot be put in the plain order; NULL if it can. */
    const char *obstacle;
    bool is_impossible; /* it could not run with blocks of this size */
    bool size_matters;  /* another size that it can run with may give other results */
} oo_channel_blocks;

bool oo_is_blocked_domain(const char *domain);
bool oo_is_blocked_operator(const oo_node *node);
/* `size` is the user's word, or 0 if the graph must prove it. */
oo_channel_blocks oo_find_channel_blocks(oo_arena *arena, oo_model *model, int64_t size);
oo_channel_layout oo_layout_of(oo_channel_blocks *blocks, const oo_value *value);
