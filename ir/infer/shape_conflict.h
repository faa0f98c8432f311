/* Nodes that cannot run on the shapes that inference gave their inputs. */
#pragma once

#include "ir/graph/model.h"

/* True only where constant sizes or ranks prove it. It knows broadcasting, matrix products,
 * convolutions, Concat, Reshape and Transpose; inference itself takes every node to succeed. */
bool oo_shapes_conflict(const oo_node *node);
