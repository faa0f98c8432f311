/* The kernels that records can name. One that serves several operators asks the node which. */
#pragma once

#include "ir/eval/kernel.h"

/* binary.c */
bool oo_kernel_broadcast(oo_eval *eval);
bool oo_kernel_clip(oo_eval *eval);
bool oo_kernel_where(oo_eval *eval);

/* cast.c */
bool oo_kernel_cast(oo_eval *eval);

/* gather_scatter.c */
bool oo_kernel_gather(oo_eval *eval);
bool oo_kernel_gather_blocks(oo_eval *eval);
bool oo_kernel_scatter(oo_eval *eval);

/* generating.c */
bool oo_kernel_constant_of_shape(oo_eval *eval);
bool oo_kernel_eye_like(oo_eval *eval);
bool oo_kernel_one_hot(oo_eval *eval);
bool oo_kernel_range(oo_eval *eval);

/* matrix.c */
bool oo_kernel_gemm(oo_eval *eval);
bool oo_kernel_mat_mul(oo_eval *eval);

/* movement.c */
bool oo_kernel_concat(oo_eval *eval);
bool oo_kernel_expand(oo_eval *eval);
bool oo_kernel_move_blocks(oo_eval *eval);
bool oo_kernel_pad(oo_eval *eval);
bool oo_kernel_slice(oo_eval *eval);
bool oo_kernel_split(oo_eval *eval);
bool oo_kernel_tile(oo_eval *eval);
bool oo_kernel_transpose(oo_eval *eval);
bool oo_kernel_trilu(oo_eval *eval);

/* packing.c */
bool oo_kernel_packing(oo_eval *eval);

/* reduction.c */
bool oo_kernel_arg_extreme(oo_eval *eval);
bool oo_kernel_reduce(oo_eval *eval);
bool oo_kernel_running_total(oo_eval *eval);

/* unary.c */
bool oo_kernel_integer_function(oo_eval *eval);
bool oo_kernel_number_function(oo_eval *eval);
bool oo_kernel_real_function(oo_eval *eval);
