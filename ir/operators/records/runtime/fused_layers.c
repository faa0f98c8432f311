/* onnxruntime's own fused layers and activations. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

const oo_operator oo_operators_fused_layers[] = {
    {OO_MICROSOFT(FusedConv), .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS}},
    {OO_MICROSOFT(FusedGemm),
     .roles = {[0] = OO_OPERAND_WEIGHT, [1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS}},
    {OO_MICROSOFT(FusedMatMul), .roles = {[0] = OO_OPERAND_WEIGHT, [1] = OO_OPERAND_WEIGHT}},
    {OO_MICROSOFT(GatherND), .roles = {[0] = OO_OPERAND_MOVED}},
    {OO_MICROSOFT(Pad), .roles = {[0] = OO_OPERAND_MOVED, [2] = OO_OPERAND_SETTING}},
    {OO_MICROSOFT(Range),
     .roles = {[0] = OO_OPERAND_SETTING, [1] = OO_OPERAND_SETTING, [2] = OO_OPERAND_SETTING}},
    {OO_NCHWC(Conv), .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS}},
    {0},
};
