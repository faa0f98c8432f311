/* The functions that the attribute `activations` of a recurrent layer can name. */
#pragma once

#include "ir/build/builder.h"

typedef struct {
    const char *name; /* in lower case */
    oo_op op;         /* Mul stands for Affine; Tanh with parameters for ScaledTanh */
    int parameters;
    float alpha, beta;
} oo_activation;

/* Fills `found` with `count` for each direction. False if one is unknown or missing. */
bool oo_read_activations(const oo_node *node, int count, int directions, oo_activation *found);
oo_value *oo_build_activation(oo_builder *b, const oo_activation *f, oo_value *x);
