#include "ir/build/widening.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/value_queries.h"

oo_value *oo_build_widened(oo_builder *b, oo_value *x)
{
    oo_dtype dtype = oo_dtype_of(x);
    return dtype == OO_FLOAT16 || dtype == OO_BFLOAT16 ? oo_build_cast(b, x, OO_FLOAT) : x;
}
