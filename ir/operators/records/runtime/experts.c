/* onnxruntime's own mixtures of experts. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

const oo_operator oo_operators_experts[] = {
    {OO_MICROSOFT(MoE),
     .roles = {[2] = OO_OPERAND_WEIGHT,
               [3] = OO_OPERAND_BIAS,
               [4] = OO_OPERAND_WEIGHT,
               [5] = OO_OPERAND_BIAS,
               [6] = OO_OPERAND_WEIGHT,
               [7] = OO_OPERAND_BIAS},
     .infer = oo_infer_same_shape},
    {OO_MICROSOFT(QMoE),
     .roles = {[3] = OO_OPERAND_SETTING,
               [4] = OO_OPERAND_BIAS,
               [6] = OO_OPERAND_SETTING,
               [7] = OO_OPERAND_BIAS,
               [9] = OO_OPERAND_SETTING,
               [10] = OO_OPERAND_BIAS,
               [15] = OO_OPERAND_SETTING,
               [16] = OO_OPERAND_SETTING,
               [17] = OO_OPERAND_SETTING,
               [18] = OO_OPERAND_SETTING},
     .infer = oo_infer_same_shape},
    {0},
};
