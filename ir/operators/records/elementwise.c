/* Elementwise operators whose result has the shape of their first operand. */
#include "ir/eval/kernels.h"
#include "ir/infer/shape_rule.h"

/* The two operands have one shape: neither is broadcast. */
static void gated(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0), other = oo_input_shape(site, 1);
    if (shape.count == OO_UNRANKED)
        shape = other;
    for (int i = 0; shape.count == other.count && i < shape.count; i++)
        shape.at[i] = oo_dim_either(shape.at[i], other.at[i]);
    oo_yield(site, 0, &shape);
}

const oo_operator oo_operator_Abs = {
    OO_STANDARD(Abs),
    .traits = OO_ELEMENTWISE | OO_PASSES_PROBABILITIES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_number_function,
};

const oo_operator oo_operator_Acos = {
    OO_STANDARD(Acos),
    .traits = OO_ELEMENTWISE | OO_HAS_POLES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Acosh = {
    OO_STANDARD(Acosh),
    .traits = OO_ELEMENTWISE | OO_HAS_POLES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Asin = {
    OO_STANDARD(Asin),
    .traits = OO_ELEMENTWISE | OO_HAS_POLES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Asinh = {
    OO_STANDARD(Asinh),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Atan = {
    OO_STANDARD(Atan),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Atanh = {
    OO_STANDARD(Atanh),
    .traits = OO_ELEMENTWISE | OO_HAS_POLES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_BitwiseNot = {
    OO_STANDARD(BitwiseNot),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_integer_function,
};

const oo_operator oo_operator_Ceil = {
    OO_STANDARD(Ceil),
    .traits = OO_ELEMENTWISE | OO_STAIRCASE | OO_QUANTIZER_STEP,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Celu = {
    OO_STANDARD(Celu),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_Clip = {
    OO_STANDARD(Clip),
    .traits = OO_ELEMENTWISE | OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES | OO_CORE |
              OO_QUANTIZER_STEP,
    .roles = {[1] = OO_OPERAND_SETTING, [2] = OO_OPERAND_SETTING},
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_clip,
    OO_MOVED_OPERANDS({1, "min", .since = 11}, {2, "max", .since = 11}),
};

const oo_operator oo_operator_Cos = {
    OO_STANDARD(Cos),
    .traits = OO_ELEMENTWISE,
    .roles = {[0] = OO_OPERAND_ANGLE},
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Cosh = {
    OO_STANDARD(Cosh),
    .traits = OO_ELEMENTWISE | OO_GROWS_EXPONENTIALLY,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Elu = {
    OO_STANDARD(Elu),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_Erf = {
    OO_STANDARD(Erf),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Exp = {
    OO_STANDARD(Exp),
    .traits = OO_ELEMENTWISE | OO_MAY_UNDERFLOW | OO_GROWS_EXPONENTIALLY,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Expm1 = {
    OO_STANDARD(Expm1),
    .traits = OO_ELEMENTWISE | OO_GROWS_EXPONENTIALLY,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Floor = {
    OO_STANDARD(Floor),
    .traits = OO_ELEMENTWISE | OO_STAIRCASE | OO_QUANTIZER_STEP,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_GeGLU = {
    OO_STANDARD(GeGLU),
    .traits = OO_ELEMENTWISE | OO_MAY_UNDERFLOW,
    .infer = gated,
};

const oo_operator oo_operator_Gelu = {
    OO_STANDARD(Gelu),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_HardSigmoid = {
    OO_STANDARD(HardSigmoid),
    .traits = OO_ELEMENTWISE | OO_GRADIENT_SELECTS | OO_GIVES_PROBABILITIES,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_HardSwish = {
    OO_STANDARD(HardSwish),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_IsInf = {
    OO_STANDARD(IsInf),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_IsNaN = {
    OO_STANDARD(IsNaN),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_LeakyRelu = {
    OO_STANDARD(LeakyRelu),
    .traits = OO_ELEMENTWISE | OO_CONSTANT_SLOPES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Log = {
    OO_STANDARD(Log),
    .traits = OO_ELEMENTWISE | OO_POLE_AT_ZERO,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Log1p = {
    OO_STANDARD(Log1p),
    .traits = OO_ELEMENTWISE | OO_HAS_POLES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Mish = {
    OO_STANDARD(Mish),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_Neg = {
    OO_STANDARD(Neg),
    .traits = OO_ELEMENTWISE | OO_CONSTANT_SLOPES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_number_function,
};

const oo_operator oo_operator_Not = {
    OO_STANDARD(Not),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_integer_function,
};

const oo_operator oo_operator_PRelu = {
    OO_STANDARD(PRelu),           .traits = OO_ELEMENTWISE,      .roles = {[1] = OO_OPERAND_WEIGHT},
    .infer = oo_infer_same_shape, .kernel = oo_kernel_broadcast,
};

const oo_operator oo_operator_Reciprocal = {
    OO_STANDARD(Reciprocal),
    .traits = OO_ELEMENTWISE | OO_MAY_UNDERFLOW | OO_POLE_AT_ZERO | OO_PASSES_PROBABILITIES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_RegexFullMatch = {
    OO_STANDARD(RegexFullMatch),
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_Relu = {
    OO_STANDARD(Relu),
    .traits = OO_ELEMENTWISE | OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES | OO_CORE |
              OO_QUANTIZER_STEP,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_number_function,
};

const oo_operator oo_operator_Round = {
    OO_STANDARD(Round),
    .traits = OO_ELEMENTWISE | OO_STAIRCASE | OO_QUANTIZER_STEP,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Selu = {
    OO_STANDARD(Selu),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_Shrink = {
    OO_STANDARD(Shrink),
    .traits = OO_ELEMENTWISE | OO_GRADIENT_SELECTS,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_Sigmoid = {
    OO_STANDARD(Sigmoid),
    .traits = OO_ELEMENTWISE | OO_GIVES_PROBABILITIES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Sign = {
    OO_STANDARD(Sign),
    .traits = OO_ELEMENTWISE | OO_STAIRCASE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_number_function,
};

const oo_operator oo_operator_Sin = {
    OO_STANDARD(Sin),
    .traits = OO_ELEMENTWISE,
    .roles = {[0] = OO_OPERAND_ANGLE},
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Sinh = {
    OO_STANDARD(Sinh),
    .traits = OO_ELEMENTWISE | OO_GROWS_EXPONENTIALLY,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Softplus = {
    OO_STANDARD(Softplus),
    .traits = OO_ELEMENTWISE | OO_CORE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Softsign = {
    OO_STANDARD(Softsign),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Sqrt = {
    OO_STANDARD(Sqrt),
    .traits = OO_ELEMENTWISE | OO_ROUNDS_ONCE | OO_POLE_AT_ZERO | OO_PASSES_PROBABILITIES,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_SwiGLU = {
    OO_STANDARD(SwiGLU),
    .traits = OO_ELEMENTWISE | OO_MAY_UNDERFLOW,
    .infer = gated,
};

const oo_operator oo_operator_Swish = {
    OO_STANDARD(Swish),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_Tan = {
    OO_STANDARD(Tan),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_Tanh = {
    OO_STANDARD(Tanh),
    .traits = OO_ELEMENTWISE,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_real_function,
};

const oo_operator oo_operator_ThresholdedRelu = {
    OO_STANDARD(ThresholdedRelu),
    .history.is_accepted_early = true,
    .traits = OO_ELEMENTWISE | OO_GRADIENT_SELECTS,
    .infer = oo_infer_same_shape,
};
