/* Elementwise operators whose operands are broadcast together. */
#include "ir/eval/kernels.h"
#include "ir/infer/shape_rule.h"

static bool floors_floats_too_early(const oo_node *node)
{
    return node->schema->since < 28 && !oo_get_int(node, "fmod", 0) &&
           oo_dtype_is_float(oo_dtype_of(oo_input(node, 0)));
}

const oo_operator oo_operator_Add = {
    OO_STANDARD(Add),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE | OO_ROUNDS_ONCE | OO_BLENDS_PROBABILITIES |
              OO_QUANTIZER_STEP,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_And = {
    OO_STANDARD(And),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_BitShift = {
    OO_STANDARD(BitShift),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_BitwiseAnd = {
    OO_STANDARD(BitwiseAnd),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_BitwiseOr = {
    OO_STANDARD(BitwiseOr),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_BitwiseXor = {
    OO_STANDARD(BitwiseXor),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Div = {
    OO_STANDARD(Div),
    .traits = OO_ELEMENTWISE | OO_ROUNDS_ONCE | OO_MAY_UNDERFLOW,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Equal = {
    OO_STANDARD(Equal),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Greater = {
    OO_STANDARD(Greater),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_GreaterOrEqual = {
    OO_STANDARD(GreaterOrEqual),
    .traits = OO_ELEMENTWISE | OO_CORE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Less = {
    OO_STANDARD(Less),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_LessOrEqual = {
    OO_STANDARD(LessOrEqual),
    .traits = OO_ELEMENTWISE | OO_CORE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Max = {
    OO_STANDARD(Max),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE | OO_ORDER_SHOWS | OO_GRADIENT_SELECTS |
              OO_BLENDS_PROBABILITIES | OO_QUANTIZER_STEP,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
    .history.broadcasts_since = 8,
};

const oo_operator oo_operator_Mean = {
    OO_STANDARD(Mean),
    .traits = OO_ELEMENTWISE | OO_BLENDS_PROBABILITIES,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
    .history.broadcasts_since = 8,
};

const oo_operator oo_operator_Min = {
    OO_STANDARD(Min),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE | OO_ORDER_SHOWS | OO_GRADIENT_SELECTS |
              OO_BLENDS_PROBABILITIES | OO_QUANTIZER_STEP,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
    .history.broadcasts_since = 8,
};

const oo_operator oo_operator_Mod = {
    OO_STANDARD(Mod),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
    .history.needs_later_version = floors_floats_too_early,
};

const oo_operator oo_operator_Mul = {
    OO_STANDARD(Mul),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE | OO_ROUNDS_ONCE | OO_MAY_UNDERFLOW |
              OO_BLENDS_PROBABILITIES,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Or = {
    OO_STANDARD(Or),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Pow = {
    OO_STANDARD(Pow),
    .traits = OO_ELEMENTWISE | OO_MAY_UNDERFLOW | OO_PASSES_PROBABILITIES,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_StringConcat = {
    OO_STANDARD(StringConcat),
    .infer = oo_infer_broadcast,
};

const oo_operator oo_operator_Sub = {
    OO_STANDARD(Sub),
    .traits = OO_ELEMENTWISE | OO_ROUNDS_ONCE | OO_BLENDS_PROBABILITIES | OO_QUANTIZER_STEP,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Sum = {
    OO_STANDARD(Sum),
    .traits = OO_ELEMENTWISE | OO_BLENDS_PROBABILITIES,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
    .history.broadcasts_since = 8,
};

const oo_operator oo_operator_Where = {
    OO_STANDARD(Where),
    .traits = OO_ELEMENTWISE | OO_COPIES,
    .roles = {[1] = OO_OPERAND_MOVED, [2] = OO_OPERAND_MOVED},
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_where,
};

const oo_operator oo_operator_Xor = {
    OO_STANDARD(Xor),
    .traits = OO_ELEMENTWISE | OO_COMMUTATIVE,
    .infer = oo_infer_broadcast,
    .kernel = oo_kernel_broadcast,
};
