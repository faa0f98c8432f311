/* Pack and Unpack. Codes and groups that the standard calls invalid are declined. */
#include "ir/eval/packing.h"

#include "ir/eval/kernels.h"

#include <string.h>

const char *oo_make_packing(const int64_t *bits, const int64_t *radix, const int64_t *group_size,
                            oo_packing *packing)
{
    if (bits ? radix || group_size : !radix || !group_size)
        return "it needs either bits, or both radix and group_size";
    if (bits && (*bits < 1 || *bits > 8))
        return "bits is not between 1 and 8";
    int64_t base = bits ? 1 << *bits : *radix, digits = bits ? 1 : *group_size, values = 1;
    if (base < 2 || base > 256)
        return "radix is not between 2 and 256";
    if (digits < 1)
        return "group_size is not positive";
    for (int64_t i = 0; i < digits; i++)
        if (__builtin_mul_overflow(values, base, &values))
            return "radix to the power of group_size does not fit in int64";
    *packing = (oo_packing){(int)base, (int)digits, 64 - __builtin_clzll((uint64_t)values - 1)};
    return NULL;
}

static const int64_t *given(const oo_node *node, const char *name)
{
    const oo_attr *attr = oo_find_attr(node, name);
    return attr && attr->kind == OO_ATTR_INT ? &attr->i : NULL;
}

bool oo_packing_of(const oo_node *node, oo_packing *packing)
{
    return !oo_make_packing(given(node, "bits"), given(node, "radix"), given(node, "group_size"),
                            packing);
}

const oo_dim *oo_packed_length(oo_ctx *ctx, oo_packing packing, oo_dtype word, const oo_dim *count)
{
    if (word != OO_UINT8 && word != OO_UINT32)
        return NULL;
    const oo_dim *groups = oo_dim_ceil_div(ctx, count, oo_dim_constant(ctx, packing.group_size));
    return oo_dim_ceil_div(ctx, oo_dim_affine(ctx, groups, packing.width, 0),
                           oo_dim_constant(ctx, oo_dtype_bits(word)));
}

/* One row of codes and its words. The elements of both lie `step` apart. */
typedef struct {
    oo_packing packing;
    oo_dtype word;
    int64_t count, step, first_code, first_word;
} row;

/* Where a bit of the row's words lies in their payload, which is little-endian. */
static int64_t place_of_bit(const row *r, int64_t bit)
{
    int width = oo_dtype_bits(r->word);
    return (r->first_word + bit / width * r->step) * width + bit % width;
}

static bool pack_row(const row *r, const uint8_t *codes, uint8_t *words)
{
    for (int64_t first = 0, bit = 0; first < r->count; first += r->packing.group_size) {
        uint64_t group = 0;
        for (int64_t i = first + r->packing.group_size - 1; i >= first; i--) {
            int code = i < r->count ? codes[r->first_code + i * r->step] : 0;
            if (code >= r->packing.radix)
                return false;
            group = group * (uint64_t)r->packing.radix + (uint64_t)code;
        }
        for (int i = 0; i < r->packing.width; i++) {
            int64_t place = place_of_bit(r, bit++);
            words[place / 8] |= (uint8_t)((group >> i & 1) << place % 8);
        }
    }
    return true;
}

static bool unpack_row(const row *r, const uint8_t *words, uint8_t *codes)
{
    for (int64_t first = 0, bit = 0; first < r->count; first += r->packing.group_size) {
        uint64_t group = 0;
        for (int i = 0; i < r->packing.width; i++) {
            int64_t place = place_of_bit(r, bit++);
            group |= (uint64_t)(words[place / 8] >> place % 8 & 1) << i;
        }
        for (int64_t i = first; i < first + r->packing.group_size; i++) {
            if (i < r->count)
                codes[r->first_code + i * r->step] = (uint8_t)(group % (uint64_t)r->packing.radix);
            group /= (uint64_t)r->packing.radix;
        }
        if (group)
            return false;
    }
    return true;
}

static bool holds_codes(oo_ctx *ctx, oo_packing packing, const oo_tensor *words,
                        const oo_tensor *codes, int axis)
{
    if (codes->dtype != OO_UINT8 || codes->rank != words->rank)
        return false;
    for (int i = 0; i < codes->rank; i++)
        if (i != axis && codes->dims[i] != words->dims[i])
            return false;
    const oo_dim *count = oo_dim_constant(ctx, codes->dims[axis]);
    return oo_dim_is(oo_packed_length(ctx, packing, words->dtype, count), words->dims[axis]);
}

bool oo_kernel_packing(oo_eval *eval)
{
    bool packs = eval->node->op == OO_OP_Pack;
    const oo_tensor *codes = packs ? eval->inputs[0] : eval->outputs[0];
    const oo_tensor *words = packs ? eval->outputs[0] : eval->inputs[0];
    row r = {.word = words->dtype};
    int axis = 0;
    if (!oo_packing_of(eval->node, &r.packing) || !oo_eval_axis(eval, -1, codes->rank, &axis) ||
        !holds_codes(oo_arena_ctx(eval->scratch), r.packing, words, codes, axis))
        return false;
    r.count = codes->dims[axis];
    r.step = oo_span(codes, axis + 1, codes->rank);
    uint8_t *out = oo_eval_attempt(eval);
    if (!out)
        return false;
    memset(out, 0, eval->outputs[0]->size);
    for (int64_t line = 0; codes->count && line < codes->count / r.count; line++) {
        r.first_code = line / r.step * r.count * r.step + line % r.step;
        r.first_word = line / r.step * words->dims[axis] * r.step + line % r.step;
        if (!(packs ? pack_row : unpack_row)(&r, eval->inputs[0]->data, out))
            return false;
    }
    return true;
}
