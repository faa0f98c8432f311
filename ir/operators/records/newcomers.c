/* Operators of opsets 27 to 29 whose records are still empty. */
#include "ir/infer/shape_rule.h"

const oo_operator oo_operator_DequantizePacked = {OO_STANDARD(DequantizePacked)};

const oo_operator oo_operator_Expm1 = {OO_STANDARD(Expm1)};

const oo_operator oo_operator_GeGLU = {OO_STANDARD(GeGLU)};

const oo_operator oo_operator_GroupedMatMul = {OO_STANDARD(GroupedMatMul)};

const oo_operator oo_operator_Log1p = {OO_STANDARD(Log1p)};

const oo_operator oo_operator_LogCumSumExp = {OO_STANDARD(LogCumSumExp)};

const oo_operator oo_operator_Pack = {OO_STANDARD(Pack)};

const oo_operator oo_operator_SwiGLU = {OO_STANDARD(SwiGLU)};

const oo_operator oo_operator_Unpack = {OO_STANDARD(Unpack)};
