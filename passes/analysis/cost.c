#include "passes/analysis/cost.h"

#include <math.h>

#include "ir/graph/edit.h"
#include "ir/graph/traits.h"

enum {
    NOMINAL_RANK = 3,
    NOMINAL_ELEMENT_BITS = 64
};

oo_cost oo_cost_of_node(const oo_node *node)
{
    if (node->has_subgraphs || !oo_node_is_pure(node))
        return OO_COST_EXPENSIVE;
    return oo_cost_of(oo_operator_of(node));
}

static double nominal_size(void *nominal, const oo_dim *symbol)
{
    (void)symbol;
    return (double)*(const int64_t *)nominal;
}

/* A formula can be negative at sizes that the model was not made for. */
static double nominal_count(const oo_dim *dim, int64_t nominal)
{
    return oo_dim_is(dim, 0) ? 0 : fmax(1, oo_dim_estimate(dim, nominal_size, &nominal));
}

double oo_nominal_bytes(const oo_type *type, int64_t nominal)
{
    if (type && type->element) {
        double items = type->kind == OO_TYPE_OPTIONAL ? 1 : nominal_count(type->length, nominal);
        return items * oo_nominal_bytes(type->element, nominal);
    }
    int bits = type ? oo_dtype_bits(type->dtype) : 0;
    double bytes = (bits ? bits : NOMINAL_ELEMENT_BITS) / 8.0;
    bool ranked = type && type->rank != OO_UNRANKED;
    for (int i = 0; i < (ranked ? type->rank : NOMINAL_RANK); i++)
        bytes *= nominal_count(ranked ? type->dims[i] : NULL, nominal);
    return bytes;
}
