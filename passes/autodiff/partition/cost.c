#include "passes/autodiff/partition/cost.h"

#include <math.h>

#include "ir/graph/edit.h"

enum {
    NOMINAL_RANK = 3,
    NOMINAL_ELEMENT_BITS = 64
};

oo_work oo_work_of(const oo_node *node)
{
    if (node->has_subgraphs || !oo_node_is_pure(node))
        return OO_WORK_EXPENSIVE;
    switch (node->op) {
    case OO_OP_Constant:
    case OO_OP_SequenceEmpty:
    case OO_OP_SequenceLength:
    case OO_OP_Shape:
    case OO_OP_Size:
        return OO_WORK_NONE;
    case OO_OP_CastLike:
    case OO_OP_CenterCropPad:
    case OO_OP_Concat:
    case OO_OP_ConcatFromSequence:
    case OO_OP_ConstantOfShape:
    case OO_OP_DepthToSpace:
    case OO_OP_DequantizeLinear:
    case OO_OP_Dropout: /* which is pure, so it copies */
    case OO_OP_Expand:
    case OO_OP_EyeLike:
    case OO_OP_Flatten:
    case OO_OP_Gather:
    case OO_OP_GatherElements:
    case OO_OP_GatherND:
    case OO_OP_Identity:
    case OO_OP_OneHot:
    case OO_OP_Optional:
    case OO_OP_OptionalGetElement:
    case OO_OP_OptionalHasElement:
    case OO_OP_Pad:
    case OO_OP_QuantizeLinear:
    case OO_OP_Range:
    case OO_OP_Reshape:
    case OO_OP_SequenceAt:
    case OO_OP_SequenceConstruct:
    case OO_OP_SequenceErase:
    case OO_OP_SequenceInsert:
    case OO_OP_Slice:
    case OO_OP_SpaceToDepth:
    case OO_OP_Split:
    case OO_OP_SplitToSequence:
    case OO_OP_Squeeze:
    case OO_OP_Tile:
    case OO_OP_Transpose:
    case OO_OP_Trilu:
    case OO_OP_Unsqueeze:
        return OO_WORK_CHEAP;
    case OO_OP_ArgMax:
    case OO_OP_ArgMin:
    case OO_OP_AveragePool:
    case OO_OP_BatchNormalization:
    case OO_OP_CumSum:
    case OO_OP_GlobalAveragePool:
    case OO_OP_GlobalLpPool:
    case OO_OP_GlobalMaxPool:
    case OO_OP_GroupNormalization:
    case OO_OP_Hardmax:
    case OO_OP_InstanceNormalization:
    case OO_OP_LayerNormalization:
    case OO_OP_LogSoftmax:
    case OO_OP_LpNormalization:
    case OO_OP_LpPool:
    case OO_OP_LRN:
    case OO_OP_MaxPool:
    case OO_OP_MeanVarianceNormalization:
    case OO_OP_ReduceL1:
    case OO_OP_ReduceL2:
    case OO_OP_ReduceLogSum:
    case OO_OP_ReduceLogSumExp:
    case OO_OP_ReduceMax:
    case OO_OP_ReduceMean:
    case OO_OP_ReduceMin:
    case OO_OP_ReduceProd:
    case OO_OP_ReduceSum:
    case OO_OP_ReduceSumSquare:
    case OO_OP_Resize:
    case OO_OP_ReverseSequence:
    case OO_OP_RMSNormalization:
    case OO_OP_RotaryEmbedding:
    case OO_OP_Softmax:
    case OO_OP_Upsample:
        return OO_WORK_MODERATE;
    default:
        return oo_op_is_elementwise(node->op) ? OO_WORK_CHEAP : OO_WORK_EXPENSIVE;
    }
}

static double nominal_size(void *nominal, const oo_dim *symbol)
{
    (void)symbol;
    return (double)*(const int64_t *)nominal;
}

/* A formula can be negative at sizes that the model was not made for. */
static double nominal_count(const oo_dim *dim, int64_t nominal)
{
    return oo_dim_is(dim, 0) ? 0 : fmax(1, oo_dim_estimate(dim, nominal_size, &nominal));
}

double oo_nominal_bytes(const oo_type *type, int64_t nominal)
{
    if (type && type->element) {
        double items = type->kind == OO_TYPE_OPTIONAL ? 1 : nominal_count(type->length, nominal);
        return items * oo_nominal_bytes(type->element, nominal);
    }
    int bits = type ? oo_dtype_bits(type->dtype) : 0;
    double bytes = (bits ? bits : NOMINAL_ELEMENT_BITS) / 8.0;
    bool ranked = type && type->rank != OO_UNRANKED;
    for (int i = 0; i < (ranked ? type->rank : NOMINAL_RANK); i++)
        bytes *= nominal_count(ranked ? type->dims[i] : NULL, nominal);
    return bytes;
}
