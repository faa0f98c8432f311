/* The main function of every unit test program. */
#include <stdlib.h>

#include "tests/unit/support.h"

int main(void)
{
    /* Check's own limit of four seconds would fail good tests on a busy machine. */
    setenv("CK_DEFAULT_TIMEOUT", "300", 0);
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
