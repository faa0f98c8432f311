/* onnxruntime's own attention and rotary embeddings. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

const oo_operator oo_operators_fused_attention[] = {
    {OO_MICROSOFT(Attention), .roles = {[3] = OO_OPERAND_MASK}},
    {OO_MICROSOFT(GroupQueryAttention), .roles = {[5] = OO_OPERAND_INDEX,
                                                  [6] = OO_OPERAND_INDEX,
                                                  [7] = OO_OPERAND_ROTARY,
                                                  [8] = OO_OPERAND_ROTARY}},
    {OO_MICROSOFT(QAttention),
     .roles = {[2] = OO_OPERAND_BIAS, [3] = OO_OPERAND_SETTING, [4] = OO_OPERAND_SETTING}},
    {OO_MICROSOFT(RotaryEmbedding),
     .roles = {[1] = OO_OPERAND_ROTARY, [2] = OO_OPERAND_ROTARY, [3] = OO_OPERAND_ROTARY}},
    {0},
};
