/* A product of two joined operands, as `lora` leaves them before a fused layer. */
#include "ir/build/builder.h"
#include "ir/graph/operand.h"
#include "patterns/term.h"

/* The Concat that made x of two pieces along that axis from the end; or NULL. */
static const oo_node *joined_along(const oo_value *x, int axis)
{
    const oo_node *join = oo_produced_by(x, OO_OP_Concat);
    if (!join || join->input_count != 2)
        return NULL;
    int64_t given = oo_get_int(join, "axis", 0);
    return given == axis || (oo_rank(x) > 0 && given == axis + oo_rank(x)) ? join : NULL;
}

/* Piece by piece, a frozen piece of the weight needs no gradient. */
static OO_HELPER(matmul_by_pieces)
{
    const oo_node *x = joined_along(args[0].value, -1), *w = joined_along(args[1].value, -2);
    int64_t size = w ? oo_static_dim(oo_input(w, 1), -2) : -1;
    if (!x || size < 0 || oo_static_dim(oo_input(x, 1), -1) != size)
        return oo_term_value(OO_EMIT(b, MatMul, args[0].value, args[1].value));
    return oo_term_value(OO_EMIT(b, Add, OO_EMIT(b, MatMul, oo_input(x, 0), oo_input(w, 0)),
                                 OO_EMIT(b, MatMul, oo_input(x, 1), oo_input(w, 1))));
}

const oo_helper oo_helpers_joined_products[] = {
    {"matmul_by_pieces", "vv", matmul_by_pieces},
    {0},
};
