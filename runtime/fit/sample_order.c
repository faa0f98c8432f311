#include "runtime/fit/sample_order.h"

#include "base/random.h"

enum {
    ROUNDS = 8,
    FEWEST_HALF_BITS = 4, /* narrower halves favour some orders */
};

static int64_t stretch_start(const oo_split *split, int64_t index)
{
    if (index == split->held)
        return split->total;
    double spare = (double)(split->total % split->held);
    return index * (split->total / split->held) +
           (int64_t)((double)index * spare / (double)split->held);
}

int64_t oo_held_sample(const oo_split *split, int64_t index)
{
    int64_t start = stretch_start(split, index);
    uint64_t size = (uint64_t)(stretch_start(split, index + 1) - start);
    uint64_t bits = oo_random_bits(oo_random_bits(split->seed, 0), (uint64_t)index);
    return size > 1 ? start + (int64_t)(bits % size) : start;
}

int64_t oo_kept_sample(const oo_split *split, int64_t index)
{
    int64_t held_before = 0, most = split->held;
    while (held_before < most) {
        int64_t middle = held_before + (most - held_before) / 2;
        if (oo_held_sample(split, middle) - middle <= index)
            held_before = middle + 1;
        else
            most = middle;
    }
    return index + held_before;
}

/* A Feistel network permutes a power of four, and is applied until the result is in range. */
int64_t oo_shuffled(int64_t index, int64_t count, uint64_t seed, int64_t epoch)
{
    int bits = FEWEST_HALF_BITS;
    while ((count - 1) >> bits >> bits)
        bits++;
    uint64_t mask = (UINT64_C(1) << bits) - 1;
    uint64_t key = oo_random_bits(oo_random_bits(seed, 1), (uint64_t)epoch);
    uint64_t item = (uint64_t)index;
    do {
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t high = item >> bits, low = item & mask;
            item = low << bits | ((high ^ oo_random_bits(key, low * ROUNDS + round)) & mask);
        }
    } while (item >= (uint64_t)count);
    return (int64_t)item;
}
