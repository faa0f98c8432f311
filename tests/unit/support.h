/* What the unit tests share. Each test_*.c defines test_suite and becomes a program of its own. */
#pragma once

#include <check.h>
#include <string.h>

#include "ir/graph/model.h"

Suite *test_suite(void);

/* A fresh context for each test of a suite made by SUITE_OF. */
extern oo_ctx *test_ctx;

/* `return SUITE_OF("arena", first_test, second_test);` */
#define SUITE_OF(name, ...) suite_of((name), (const TTest *const[]){__VA_ARGS__, NULL})
Suite *suite_of(const char *name, const TTest *const *tests);
/* A test that runs once for each row of a table, which it finds in `_i`. */
void add_table_test(Suite *suite, const TTest *test, int rows);

/* Runs `body` under oo_protect on test_ctx, and reports the library's error if it fails. */
void expect_success(void (*body)(void *), void *argument);
/* The same for a body that must fail with that status, and with `words` in its message. */
void expect_failure(void (*body)(void *), void *argument, oo_status status, const char *words);

/* Like START_TEST and END_TEST, for a test that a failure of the library should fail cleanly:
 * `PROTECTED_TEST(name) { ... }` */
#define PROTECTED_TEST(name)                                                                       \
    static void name##_body(void *unused);                                                         \
    START_TEST(name)                                                                               \
    {                                                                                              \
        expect_success(name##_body, NULL);                                                         \
    }                                                                                              \
    END_TEST                                                                                       \
    static void name##_body(void *unused __attribute__((unused)))

/* The user data and functions of an oo_allocator that fails once, after `until_failure` blocks. */
typedef struct {
    int until_failure, live;
} budget;
void *allocate_within(void *user, size_t size);
void release_within(void *user, void *block);

/* The model of a graph in ONNX text, after inference. It imports opset 21 and the domain acme. */
oo_model *inferred(const char *graph);

#define assert_contains(text, words) check_contains((text), (words), __FILE__, __LINE__)
void check_contains(const char *text, const char *words, const char *file, int line);
