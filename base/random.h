/* Random numbers that are the same on every platform. */
#pragma once

#include <stdint.h>

/* The number at that place in the SplitMix64 sequence of the seed. */
static inline uint64_t oo_random_bits(uint64_t seed, uint64_t place)
{
    uint64_t bits = seed + (place + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* The same as a number in [0, 1). */
static inline double oo_random_unit(uint64_t seed, uint64_t place)
{
    return (double)(oo_random_bits(seed, place) >> 11) * 0x1p-53;
}
