/* What any file of the program may need. */
#pragma once

#include <time.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(format_at, first) __attribute__((format(printf, format_at, first)))

/* Since some fixed moment. */
static inline double seconds_now(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
