/* Which sample comes when. Each answer is computed from the seed, so nothing is stored. */
#pragma once

#include <stdint.h>

/* The `held` of `total` samples that serve for validation are one from each of as many equal
 * stretches, so that they represent a file that is sorted too. */
typedef struct {
    int64_t total, held;
    uint64_t seed;
} oo_split;

/* Both rise with `index`, which is below the number of such samples. */
int64_t oo_held_sample(const oo_split *split, int64_t index);
int64_t oo_kept_sample(const oo_split *split, int64_t index);

/* Item `index` of a permutation of the numbers below `count`. */
int64_t oo_shuffled(int64_t index, int64_t count, uint64_t seed, int64_t epoch);
