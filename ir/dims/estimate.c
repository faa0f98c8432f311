/* The value of a dimension at given sizes. */
#include <math.h>

#include "ir/dims/dim.h"

double oo_dim_estimate(const oo_dim *dim, double (*size_of)(void *user, const oo_dim *symbol),
                       void *user)
{
    const oo_dim_parts *parts = dim ? oo_dim_view(dim) : NULL;
    if (parts && parts->kind == OO_DIM_CONSTANT)
        return (double)parts->value;
    if (!parts || !parts->left)
        return size_of(user, dim);
    double left = oo_dim_estimate(parts->left, size_of, user);
    double right = oo_dim_estimate(parts->right, size_of, user);
    switch (parts->kind) {
    case OO_DIM_FLOOR_DIV:
        return right == 0 ? 0 : floor(left / right);
    case OO_DIM_MIN:
        return fmin(left, right);
    case OO_DIM_BROADCAST:
        return left == 1 ? right : left;
    case OO_DIM_MUL:
        return left * right;
    default:
        return left + right;
    }
}
