#include "ir/operators/operand_roles.h"

#include <stdlib.h>
#include <string.h>

/* A letter for each operand, in the order of oo_operand_role. */
static const char letters[] = ".muwbSsikrah";

typedef struct {
    const char *op_type;
    const char *operands; /* those past the end are data, unless their type says otherwise */
} row;

/* By name, in the order of strcmp. */
static const row rows[] = {
    {"Attention", "...k"},
    {"BatchNormalization", ".wbSS"},
    {"BiasGelu", ".b"},
    {"Cast", "m"},
    {"CastLike", "mu"},
    {"Clip", ".ss"},
    {"Conv", ".wb"},
    {"ConvTranspose", ".wb"},
    {"Cos", "a"},
    {"DeformConv", ".w.b"},
    {"DequantizeLinear", ".ss"},
    {"Dropout", ".s"},
    {"DynamicQuantizeLSTM", "...b.hhwssss"},
    {"DynamicQuantizeMatMul", "..ssb"},
    {"Einsum", "wwww"},
    {"Expand", "m"},
    {"FastGelu", ".b"},
    {"Flatten", "m"},
    {"FusedConv", ".wb"},
    {"FusedGemm", "wwb"},
    {"FusedMatMul", "ww"},
    {"GRU", ".wwb.h"},
    {"Gather", "m"},
    {"GatherBlockQuantized", ".iss"},
    {"GatherElements", "m"},
    {"GatherND", "m"},
    {"Gemm", "wwb"},
    {"GroupNormalization", ".wb"},
    {"GroupQueryAttention", ".....iirr"},
    {"Identity", "m"},
    {"InstanceNormalization", ".wb"},
    {"LSTM", ".wwb.hhw"},
    {"LayerNormalization", ".wb"},
    {"MatMul", "ww"},
    {"MatMulBnb4", "..s"},
    {"MatMulIntegerToFloat", "..ssssb"},
    {"MatMulNBits", "..ssib"},
    {"NegativeLogLikelihoodLoss", "..s"},
    {"NonMaxSuppression", "...ss"},
    {"OneHot", "iss"},
    {"PRelu", ".w"},
    {"Pad", "m.s"},
    {"QAttention", "..bss"},
    {"QGemm", ".ss.ss.ss"},
    {"QuantizeLinear", ".ss"},
    {"RMSNormalization", ".w"},
    {"RNN", ".wwb.h"},
    {"Range", "sss"},
    {"Reshape", "m"},
    {"Resize", ".ss"},
    {"RotaryEmbedding", ".rrr"}, /* onnxruntime's own has the positions first */
    {"SimplifiedLayerNormalization", ".w"},
    {"Sin", "a"},
    {"SkipLayerNormalization", "..wbb"},
    {"SkipSimplifiedLayerNormalization", "..wb"},
    {"Slice", "m"},
    {"SoftmaxCrossEntropyLoss", "..s"},
    {"Split", "m"},
    {"Squeeze", "m"},
    {"Tile", "m"},
    {"Transpose", "m"},
    {"Unsqueeze", "m"},
    {"Upsample", ".s"},
    {"Where", ".mm"},
};

static int compare_to_row(const void *op_type, const void *entry)
{
    return strcmp(op_type, ((const row *)entry)->op_type);
}

/* Their float operands are all scales. */
static bool is_quantized_operator(const oo_node *node)
{
    return strncmp(node->op_type, "QLinear", strlen("QLinear")) == 0;
}

static bool takes_only_indices(const oo_node *node, int index)
{
    const uint32_t indices = 1U << OO_INT32 | 1U << OO_INT64 | 1U << OO_BOOL;
    const oo_formal *formal = node->schema ? oo_schema_input(node->schema, index) : NULL;
    return formal && formal->tensors && !(formal->tensors & ~indices);
}

oo_operand_role oo_role_of_operand(const oo_node *node, int index)
{
    if (oo_op_ignores_elements(node->op, index))
        return OO_OPERAND_UNREAD;
    if (takes_only_indices(node, index))
        return OO_OPERAND_INDEX;
    if (node->op == OO_OP_Concat)
        return OO_OPERAND_MOVED;
    if (is_quantized_operator(node))
        return OO_OPERAND_SETTING;
    const row *found = bsearch(node->op_type, rows, OO_COUNT(rows), sizeof *rows, compare_to_row);
    if (!found || (size_t)index >= strlen(found->operands))
        return OO_OPERAND_DATA;
    return (oo_operand_role)(strchr(letters, found->operands[index]) - letters);
}

oo_operand_role oo_role_of_use(const oo_use *use)
{
    return oo_role_of_operand(use->node, (int)(use - use->node->inputs));
}
