/* onnxruntime's own layers whose weights are stored in a few bits. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

const oo_operator oo_operators_packed_weights[] = {
    {OO_MICROSOFT(GatherBlockQuantized),
     .roles = {[1] = OO_OPERAND_INDEX, [2] = OO_OPERAND_SETTING, [3] = OO_OPERAND_SETTING}},
    {OO_MICROSOFT(MatMulBnb4), .roles = {[2] = OO_OPERAND_SETTING}},
    {OO_MICROSOFT(MatMulNBits), .roles = {[2] = OO_OPERAND_SETTING,
                                          [3] = OO_OPERAND_SETTING,
                                          [4] = OO_OPERAND_INDEX,
                                          [5] = OO_OPERAND_BIAS}},
    {0},
};
