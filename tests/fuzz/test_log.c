/* The output of an instance's hidden tests. */
#include "agent/batch/test_log.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t len)
{
    static const char *const parsers[] = {"pytest_options", "pytest_v2", "django", "sympy"};
    AUTO_TABLE tests = {0};
    assert(test_log_parse(parsers[len % ARRAY_LEN(parsers)], bytes, len, &tests, NULL) == 0);
    FOR_EACH(slot, tests.slots, tests.cap)
        assert(!slot->key || test_log_find(&tests, slot->key) != TEST_LOG_ABSENT);
    test_log_find(&tests, "a.py::t[");
}
