#include "base/strings.h"
#include "tests/unit/support.h"

PROTECTED_TEST(characters_are_sized_and_judged)
{
    static const struct {
        const char *text;
        int size;
        bool printable;
    } cases[] = {
        {"a", 1, true},
        {"\x1b", 1, false},
        {"\x7f", 1, false},
        {"\xc2\x9b", 2, false},
        {"\xc3\xa9", 2, true},
        {"\xe2\x80\xa8", 3, false},
        {"\xe2\x82\xac", 3, true},
        {"\xf4\x8f\xbf\xbf", 4, true},
        {"\x80", 0, false},
        {"\xc1\xbf", 0, false},
        {"\xe0\x9f\xbf", 0, false},
        {"\xe2\x82", 0, false},
        {"\xed\xa0\x80", 0, false},
        {"\xf4\x90\x80\x80", 0, false},
    };
    uint32_t code = 0;
    for (int i = 0; i < OO_COUNT(cases); i++) {
        ck_assert_int_eq(oo_utf8_size(cases[i].text, SIZE_MAX, &code), cases[i].size);
        ck_assert_int_eq(oo_printable_size(cases[i].text), cases[i].printable ? cases[i].size : 0);
    }
    ck_assert_int_eq(oo_utf8_size("\xe2\x82\xac", 2, &code), 0);
}

PROTECTED_TEST(a_name_is_suggested_once)
{
    const char *names[] = {"abc", "abc", NULL, "abd", "abc"};
    ck_assert_str_eq(oo_nearest(test_ctx->arena, "abx", names, OO_COUNT(names)),
                     "\"abc\", \"abd\"");
}

Suite *test_suite(void)
{
    return SUITE_OF("strings", characters_are_sized_and_judged, a_name_is_suggested_once);
}
