/* Properties of operators that their schemas do not state. */
#include "ir/operators/schema.h"

bool oo_op_is_commutative(oo_op op)
{
    switch (op) {
    case OO_OP_Add:
    case OO_OP_And:
    case OO_OP_BitwiseAnd:
    case OO_OP_BitwiseOr:
    case OO_OP_BitwiseXor:
    case OO_OP_Equal:
    case OO_OP_Max:
    case OO_OP_Min:
    case OO_OP_Mul:
    case OO_OP_Or:
    case OO_OP_Xor:
        return true;
    default:
        return false;
    }
}

bool oo_op_is_elementwise(oo_op op)
{
    switch (op) {
    case OO_OP_Abs:
    case OO_OP_Acos:
    case OO_OP_Acosh:
    case OO_OP_Asin:
    case OO_OP_Asinh:
    case OO_OP_Atan:
    case OO_OP_Atanh:
    case OO_OP_BitShift:
    case OO_OP_BitwiseNot:
    case OO_OP_Cast:
    case OO_OP_Ceil:
    case OO_OP_Celu:
    case OO_OP_Clip:
    case OO_OP_Cos:
    case OO_OP_Cosh:
    case OO_OP_Div:
    case OO_OP_Elu:
    case OO_OP_Erf:
    case OO_OP_Exp:
    case OO_OP_Floor:
    case OO_OP_Gelu:
    case OO_OP_Greater:
    case OO_OP_GreaterOrEqual:
    case OO_OP_HardSigmoid:
    case OO_OP_HardSwish:
    case OO_OP_IsInf:
    case OO_OP_IsNaN:
    case OO_OP_LeakyRelu:
    case OO_OP_Less:
    case OO_OP_LessOrEqual:
    case OO_OP_Log:
    case OO_OP_Mean:
    case OO_OP_Mish:
    case OO_OP_Mod:
    case OO_OP_Neg:
    case OO_OP_Not:
    case OO_OP_PRelu:
    case OO_OP_Pow:
    case OO_OP_Reciprocal:
    case OO_OP_Relu:
    case OO_OP_Round:
    case OO_OP_Selu:
    case OO_OP_Shrink:
    case OO_OP_Sigmoid:
    case OO_OP_Sign:
    case OO_OP_Sin:
    case OO_OP_Sinh:
    case OO_OP_Softplus:
    case OO_OP_Softsign:
    case OO_OP_Sqrt:
    case OO_OP_Sub:
    case OO_OP_Sum:
    case OO_OP_Swish:
    case OO_OP_Tan:
    case OO_OP_Tanh:
    case OO_OP_ThresholdedRelu:
    case OO_OP_Where:
        return true;
    default:
        return oo_op_is_commutative(op);
    }
}

bool oo_op_only_reshapes(oo_op op)
{
    return op == OO_OP_Reshape || op == OO_OP_Squeeze || op == OO_OP_Unsqueeze ||
           op == OO_OP_Flatten;
}

bool oo_op_ignores_elements(oo_op op, int index)
{
    switch (op) {
    case OO_OP_EyeLike:
    case OO_OP_OptionalHasElement:
    case OO_OP_RandomNormalLike:
    case OO_OP_RandomUniformLike:
    case OO_OP_SequenceLength:
    case OO_OP_Shape:
    case OO_OP_Size:
        return true;
    case OO_OP_CastLike:
        return index == 1;
    default:
        return false;
    }
}
