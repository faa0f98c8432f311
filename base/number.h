/* Numbers as text, exactly and whatever the locale; and in order. */
#pragma once

#include "base/buffer.h"

/* These read a decimal number, with any sign, from the very start of `text`, and set `*end` (unless
 * `end` is NULL) to the first character after it. They return false if there is none, and then
 * `*end` is `text`, or if it is too large for the type. Floats may also be inf, infinity or nan. */
bool oo_parse_double(const char *text, const char **end, double *value);
bool oo_parse_float(const char *text, const char **end, float *value);
bool oo_parse_int64(const char *text, const char **end, int64_t *value);
bool oo_parse_uint64(const char *text, const char **end, uint64_t *value);

/* The fewest digits that read back as the same value, and never like an integer: 1.0, 0.25, 1e-05,
 * -inf. Every NaN is nan or -nan. */
void oo_append_double(oo_buffer *buffer, double value);
void oo_append_float(oo_buffer *buffer, float value);
void oo_append_int64(oo_buffer *buffer, int64_t value);
void oo_append_uint64(oo_buffer *buffer, uint64_t value);

/* In rising order. */
void oo_sort_ints(int64_t *items, int64_t count);
