/* Git's configuration. What is printed must read back as the same settings. */
#include "common/git/config.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t len)
{
    AUTO_GIT_SETTINGS first = {0};
    AUTO_GIT_SETTINGS second = {0};
    AUTO_BUF printed = {0};
    AUTO_BUF again = {0};
    git_settings_parse(&first, bytes, len);
    git_settings_print(&first, &printed);
    git_settings_parse(&second, buf_str(&printed), printed.len);
    git_settings_print(&second, &again);
    assert(!second.had_more && second.count == first.count && buf_equal(&printed, &again));
}
