/* Random bytes seldom get past a parser. Swapping one token for another of its kind does, and so
 * reaches the shape rules, kernels and passes behind it. */
#include "tests/fuzz/harness.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static const char *const numbers[] = {"0",
                                      "0",
                                      "1",
                                      "1",
                                      "-1",
                                      "-1",
                                      "2",
                                      "-2",
                                      "3",
                                      "4",
                                      "-5",
                                      "7",
                                      "9",
                                      "11",
                                      "13",
                                      "17",
                                      "23",
                                      "64",
                                      "65",
                                      "65536",
                                      "2147483647",
                                      "-2147483648",
                                      "4294967296",
                                      "4611686018427387904",
                                      "9223372036854775807",
                                      "-9223372036854775808",
                                      "N",
                                      "?"};

typedef struct {
    const uint8_t *at;
    size_t size;
} token;

static bool is_token_byte(uint8_t c)
{
    return isalnum(c) || c == '_' || c == '-';
}

/* The first token that ends after a random place; empty if there is none. */
static token random_token(const uint8_t *data, size_t size, unsigned *seed)
{
    size_t start = (size_t)rand_r(seed) % size;
    while (start < size && !is_token_byte(data[start]))
        start++;
    size_t end = start;
    while (end < size && is_token_byte(data[end]))
        end++;
    while (start > 0 && is_token_byte(data[start - 1]))
        start--;
    return (token){data + start, end - start};
}

static token token_of(const char *text)
{
    return (token){(const uint8_t *)text, strlen(text)};
}

static token substitute_for(token old, const uint8_t *data, size_t size, unsigned *seed)
{
    if (isdigit(*old.at) || *old.at == '-')
        return token_of(numbers[rand_r(seed) % OO_COUNT(numbers)]);
    if (isupper(*old.at) && old.size > 1)
        return token_of(oo_op_name((oo_op)(1 + rand_r(seed) % (OO_OP_COUNT - 1))));
    return random_token(data, size, seed);
}

size_t mutate_tokens(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    token old = size ? random_token(data, size, &seed) : (token){0};
    if (!old.size || rand_r(&seed) % 4 == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    token fresh = substitute_for(old, data, size, &seed);
    uint8_t copy[64];
    if (fresh.size > sizeof copy || size - old.size + fresh.size > capacity)
        return LLVMFuzzerMutate(data, size, capacity);
    memcpy(copy, fresh.at, fresh.size);
    size_t start = (size_t)(old.at - data);
    memmove(data + start + fresh.size, old.at + old.size, size - start - old.size);
    memcpy(data + start, copy, fresh.size);
    return size - old.size + fresh.size;
}
