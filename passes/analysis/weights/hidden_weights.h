/* Weights that are no initializers of the main graph, so that no caller can feed them. */
#pragma once

#include "passes/analysis/parameters.h"

typedef enum {
    OO_HIDDEN_NESTED = 1,    /* an initializer of a subgraph */
    OO_HIDDEN_IN_NODE = 2,   /* a Constant */
    OO_HIDDEN_ALIAS = 4,     /* an Identity of an equal weight stands for it */
    OO_HIDDEN_MERGED = 8,    /* its layer reads an equal weight of another layer */
    OO_HIDDEN_DROPPED = 16,  /* a bias of zeros */
    OO_HIDDEN_REPEATED = 32, /* it is stored repeated along some axes */
    OO_HIDDEN_MASK = 64,     /* it was multiplied into a weight */
    OO_HIDDEN_IN_FOLD = OO_HIDDEN_REPEATED | OO_HIDDEN_MASK,
    OO_HIDDEN_INSIDE = OO_HIDDEN_NESTED | OO_HIDDEN_IN_NODE,
    OO_HIDDEN_BY_EXPORTER =
        OO_HIDDEN_ALIAS | OO_HIDDEN_MERGED | OO_HIDDEN_DROPPED | OO_HIDDEN_IN_FOLD,
} oo_hiding;

typedef struct {
    oo_hiding how;
    const char *name; /* that it will have; no other value has it */
    const oo_tensor *tensor;
    oo_value *stored;      /* what holds it now, unless it was dropped */
    OO_VEC(oo_use *) uses; /* if it was merged: those of `stored` or its pieces that mean it */
    /* Unless it is inside or an alias: what the module calls it; NULL for a constant. */
    const oo_module_tensor *origin;
    oo_node *layer; /* if it was dropped */
} oo_hidden_weight;
typedef OO_VEC(oo_hidden_weight *) oo_hidden_weights;

/* `ways` is a set of oo_hiding. The model's values must have their names. */
oo_hidden_weights oo_find_hidden_weights(oo_arena *arena, const oo_weight_survey *survey,
                                         unsigned ways);
/* Makes it an initializer of the main graph. The model's results stay as they are. */
oo_value *oo_reveal_weight(oo_model *model, const oo_hidden_weight *weight);
/* Reveals the weights that are hidden in those ways, but no literals, and returns their number. */
int oo_reveal_weights(oo_model *model, unsigned ways);
