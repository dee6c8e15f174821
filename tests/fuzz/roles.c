/* A changed file: its name, its old content and its new, with a form feed after the first two. */
#include "agent/verify/roles.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t len)
{
    static const struct criteria criteria = {.had_tests = true};
    static const struct strv instructions;
    static struct roles roles = {NULL, &criteria, &instructions};
    if (!roles.rules)
        assert(roles_load(&roles, NULL) == 0);
    const char *end = bytes + len, *old = memchr(bytes, '\f', len);
    const char *new = old ? memchr(old + 1, '\f', end - old - 1) : NULL;
    if (!new)
        return;
    AUTO_FREE char *path = xstrndup(bytes, old - bytes);
    AUTO_BUF before = {0};
    AUTO_BUF after = {0};
    buf_add(&before, old + 1, new - old - 1);
    buf_add(&after, new + 1, end - new - 1);
    enum role role = len % 4 ? roles_by_name(&roles, path, before.len > 0) : ROLE_PROGRAM;
    CLEANUP(roles_free_parts) struct parts parts = {0};
    assert(roles_by_content(&roles, path, &before, &after, &role, &parts, NULL) == 0);
    assert(role != ROLE_PRODUCT && (role != ROLE_INLINE_TEST || parts.code.data));
}
