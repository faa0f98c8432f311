/* The C library does the hard conversions. It is only ever shown digits and an exponent, never a
 * decimal point, which is the one thing that a locale changes. */
#include "base/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* The midpoint of two doubles has at most 768 digits, so later ones only break ties. */
    MAX_DIGITS = 800,
    MAX_EXACT_POWER = 22,
    MAX_EXACT_DIGITS = 15,
};

/* digits * 10^exponent */
typedef struct {
    uint64_t digits;
    int exponent;
} decimal;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_exact_power(int exponent)
{
    return exponent >= -MAX_EXACT_POWER && exponent <= MAX_EXACT_POWER;
}

/* Correctly rounded, since each of these powers is a double. */
static double scale(double value, int exponent)
{
    static const double powers[MAX_EXACT_POWER + 1] = {
        1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    return exponent < 0 ? value / powers[-exponent] : value * powers[exponent];
}

static bool between_two_floats(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits & 0x1fffffffU) == 0x10000000U;
}

static double convert(const char *text, bool single)
{
    return single ? strtof(text, NULL) : strtod(text, NULL);
}

static double value_of(decimal number, bool single)
{
    if (number.digits >> DBL_MANT_DIG == 0 && is_exact_power(number.exponent)) {
        double value = scale((double)number.digits, number.exponent);
        if (!single)
            return value;
        if (!between_two_floats(value)) /* where rounding twice could differ */
            return (float)value;
    }
    char text[48];
    (void)snprintf(text, sizeof text, "%" PRIu64 "e%d", number.digits, number.exponent);
    return convert(text, single);
}

/* Reading. */

static const char *skip_word(const char *text, const char *word)
{
    for (; *word; text++, word++)
        if ((*text | 0x20) != *word)
            return NULL;
    bool continues = is_digit(*text) || *text == '_' || (unsigned)((*text | 0x20) - 'a') < 26;
    return continues ? NULL : text;
}

static const char *read_word(const char *text, double *value)
{
    const char *end = skip_word(text, "inf");
    if (!end)
        end = skip_word(text, "infinity");
    *value = end ? INFINITY : NAN;
    return end ? end : skip_word(text, "nan");
}

static const char *read_exponent(const char *text, int64_t *exponent)
{
    if (*text != 'e' && *text != 'E')
        return text;
    const char *at = text + 1 + (text[1] == '-' || text[1] == '+');
    if (!is_digit(*at))
        return text;
    int64_t size = 0;
    for (; is_digit(*at); at++)
        if (size < INT64_MAX / 100)
            size = size * 10 + (*at - '0');
    *exponent += text[1] == '-' ? -size : size;
    return at;
}

/* `digits` has room for an exponent after them. */
static double value_of_digits(char *digits, int count, int64_t exponent, bool single)
{
    exponent = exponent < -9999 ? -9999 : exponent;
    decimal number = {0, exponent > 9999 ? 9999 : (int)exponent};
    if (count > MAX_EXACT_DIGITS) {
        (void)snprintf(digits + count, 16, "e%d", number.exponent);
        return convert(digits, single);
    }
    for (int i = 0; i < count; i++)
        number.digits = number.digits * 10 + (uint64_t)(digits[i] - '0');
    return value_of(number, single);
}

static const char *read_decimal(const char *at, bool single, double *value)
{
    char digits[MAX_DIGITS + 16];
    int count = 0;
    int64_t exponent = 0;
    for (bool point = false; is_digit(*at) || (*at == '.' && !point); at++) {
        if (*at == '.') {
            point = true;
            continue;
        }
        exponent -= point;
        if (count == MAX_DIGITS) {
            exponent++;
            if (*at != '0')
                digits[count - 1] = '1';
        } else if (count > 0 || *at != '0') {
            digits[count++] = *at;
        }
    }
    at = read_exponent(at, &exponent);
    *value = value_of_digits(digits, count, exponent, single);
    return at;
}

static bool parse_real(const char *text, const char **end, bool single, double *value)
{
    const char *at = text + (*text == '-' || *text == '+');
    bool numeric = is_digit(*at) || (*at == '.' && is_digit(at[1]));
    at = numeric ? read_decimal(at, single, value) : read_word(at, value);
    if (end)
        *end = at ? at : text;
    if (*text == '-')
        *value = -*value;
    return at && !(numeric && isinf(*value));
}

bool oo_parse_double(const char *text, const char **end, double *value)
{
    return parse_real(text, end, false, value);
}

bool oo_parse_float(const char *text, const char **end, float *value)
{
    double wide;
    bool parsed = parse_real(text, end, true, &wide);
    *value = (float)wide;
    return parsed;
}

static bool parse_magnitude(const char *text, const char **end, uint64_t *value)
{
    const char *at = text + (*text == '-' || *text == '+');
    bool found = is_digit(*at);
    bool fits = true;
    for (*value = 0; is_digit(*at); at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *at - '0', value))
            fits = false;
    if (end)
        *end = found ? at : text;
    return found && fits;
}

bool oo_parse_uint64(const char *text, const char **end, uint64_t *value)
{
    return parse_magnitude(text, end, value) && (*text != '-' || *value == 0);
}

bool oo_parse_int64(const char *text, const char **end, int64_t *value)
{
    uint64_t size;
    bool parsed = parse_magnitude(text, end, &size);
    bool negative = *text == '-';
    *value = (int64_t)(negative ? 0 - size : size);
    return parsed && size <= (uint64_t)INT64_MAX + negative;
}

/* Writing. */

/* Fills backwards from `end`, and returns the first digit. */
static char *spell(uint64_t value, char *end)
{
    do
        *--end = (char)('0' + value % 10);
    while (value /= 10);
    return end;
}

void oo_append_uint64(oo_buffer *buffer, uint64_t value)
{
    char text[20];
    const char *first = spell(value, text + sizeof text);
    oo_append(buffer, first, (size_t)(text + sizeof text - first));
}

void oo_append_int64(oo_buffer *buffer, int64_t value)
{
    if (value < 0)
        oo_append_text(buffer, "-");
    oo_append_uint64(buffer, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

static decimal round_to(double value, int precision, int magnitude)
{
    decimal number = {0, magnitude - precision + 1};
    if (precision <= FLT_DECIMAL_DIG && is_exact_power(number.exponent)) {
        number.digits = (uint64_t)llround(scale(value, -number.exponent));
        return number;
    }
    char text[48];
    (void)snprintf(text, sizeof text, "%.*e", precision - 1, value);
    const char *mark = strrchr(text, 'e');
    for (const char *at = text; at < mark; at++)
        if (is_digit(*at))
            number.digits = number.digits * 10 + (uint64_t)(*at - '0');
    int64_t exponent = 1 - precision;
    read_exponent(mark, &exponent);
    number.exponent = (int)exponent;
    return number;
}

static decimal shortest(double value, bool single)
{
    int magnitude = (int)floor(log10(value));
    int precision = single ? FLT_DIG : DBL_DIG; /* fewer digits show as trailing zeros */
    if (value < (single ? FLT_MIN : DBL_MIN))
        precision = 1;
    decimal number = round_to(value, precision, magnitude);
    while (precision < DBL_DECIMAL_DIG && value_of(number, single) != value)
        number = round_to(value, ++precision, magnitude);
    for (; number.digits % 10 == 0; number.digits /= 10)
        number.exponent++;
    return number;
}

static void append_decimal(oo_buffer *buffer, decimal number)
{
    static const char zeros[] = "0000000000000000";
    char text[20];
    const char *digits = spell(number.digits, text + sizeof text);
    size_t count = (size_t)(text + sizeof text - digits);
    int point = (int)count + number.exponent;
    if (point < -3 || point > 9) {
        oo_append(buffer, digits, 1);
        oo_append(buffer, ".", count > 1);
        oo_append(buffer, digits + 1, count - 1);
        oo_appendf(buffer, "e%+03d", point - 1);
    } else if (point <= 0) {
        oo_append_text(buffer, "0.");
        oo_append(buffer, zeros, (size_t)-point);
        oo_append(buffer, digits, count);
    } else if (number.exponent >= 0) {
        oo_append(buffer, digits, count);
        oo_append(buffer, zeros, (size_t)number.exponent);
        oo_append_text(buffer, ".0");
    } else {
        oo_append(buffer, digits, (size_t)point);
        oo_append_text(buffer, ".");
        oo_append(buffer, digits + point, count - (size_t)point);
    }
}

static void append_real(oo_buffer *buffer, double value, bool single)
{
    if (signbit(value))
        oo_append_text(buffer, "-");
    if (isnan(value))
        oo_append_text(buffer, "nan");
    else if (isinf(value))
        oo_append_text(buffer, "inf");
    else if (value == 0)
        oo_append_text(buffer, "0.0");
    else
        append_decimal(buffer, shortest(fabs(value), single));
}

void oo_append_double(oo_buffer *buffer, double value)
{
    append_real(buffer, value, false);
}

void oo_append_float(oo_buffer *buffer, float value)
{
    append_real(buffer, value, true);
}

static int compare_ints(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void oo_sort_ints(int64_t *items, int64_t count)
{
    if (count > 1)
        qsort(items, (size_t)count, sizeof *items, compare_ints);
}
