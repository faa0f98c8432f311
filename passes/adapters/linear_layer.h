/* A model's linear layers as PyTorch had them, whatever an exporter has made of them. */
#pragma once

#include "passes/adapters/projections.h"

/* Some of a matrix's outputs, which were a layer of their own. */
typedef struct {
    const char *name; /* its last word, such as "q_proj" */
    int64_t offset, size;
} oo_layer_part;

enum {
    OO_MOST_PARTS = 3
};

/* A matrix, with all the nodes that multiply by it. The first of those gives its `in` and `out`. */
typedef struct {
    oo_projections readers;
    oo_value *weight;
    const char *name;      /* as PEFT would have it */
    const char *full_name; /* with whatever an exported wrapper has put before that */
    oo_layer_part parts[OO_MOST_PARTS];
    int part_count;  /* zero unless it can be seen to hold several */
    bool was_packed; /* by the exporter, and not by the module */
    bool is_head;
    bool is_table;        /* it was not learnt */
    bool can_merge;       /* it is stored in float, and nothing else reads it */
    const char *obstacle; /* why it cannot be adapted, or NULL */
} oo_layer;

typedef struct {
    oo_layer **items;
    int count, capacity;
    const char *wrapper; /* what the full names have before the others; often empty */
} oo_layers;
