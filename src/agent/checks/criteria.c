#include "agent/checks/criteria.h"

#include "common/base/data.h"
#include "common/base/text.h"

struct check *criteria_add_check(struct criteria *criteria, const char *kind, const char *command)
{
    criteria->checks =
        xreallocarray(criteria->checks, criteria->check_count + 1, sizeof(*criteria->checks));
    struct check *check = &criteria->checks[criteria->check_count++];
    *check = (struct check){xstrdup_or_null(kind), xstrdup_or_null(command)};
    return check;
}

void criteria_copy_check(struct criteria *criteria, const struct check *check)
{
    struct check *copy = criteria_add_check(criteria, check->kind, check->command);
    copy->folder = xstrdup_or_null(check->folder);
    copy->manifest = xstrdup_or_null(check->manifest);
    copy->runners = xstrdup_or_null(check->runners);
    copy->sources = xstrdup_or_null(check->sources);
    copy->install = xstrdup_or_null(check->install);
    copy->hosts = xstrdup_or_null(check->hosts);
    copy->dormant = check->dormant;
}

void criteria_remove_check(struct criteria *criteria, size_t index)
{
    struct check *check = &criteria->checks[index];
    char *texts[] = {check->kind,    check->command, check->folder, check->manifest, check->runners,
                     check->sources, check->install, check->hosts,  check->needs};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        free(texts[i]);
    results_free(&check->before);
    memmove(check, check + 1, (--criteria->check_count - index) * sizeof(*check));
}

void criteria_remove_checks(struct criteria *criteria)
{
    while (criteria->check_count)
        criteria_remove_check(criteria, criteria->check_count - 1);
    free(TAKE(criteria->checks));
}

void criteria_free(struct criteria *criteria)
{
    struct strv *lists[] = {&criteria->setup, &criteria->protect,   &criteria->scripts,
                            &criteria->named, &criteria->installed, &criteria->targets,
                            &criteria->built, &criteria->written};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        strv_free(lists[i]);
    services_free(&criteria->services);
    criteria_remove_checks(criteria);
}

const struct check *criteria_failed_before(const struct criteria *criteria)
{
    for (size_t i = 0; i < criteria->check_count; i++)
        if (criteria->checks[i].failed_before && !criteria->checks[i].dormant)
            return &criteria->checks[i];
    return NULL;
}

bool criteria_has_tests(const struct criteria *criteria)
{
    for (size_t i = 0; i < criteria->check_count; i++)
        if (check_is(&criteria->checks[i], "test") && !criteria->checks[i].dormant)
            return true;
    return false;
}

bool check_is(const struct check *check, const char *kind)
{
    return streq(check->kind, kind);
}

bool check_shares_folder(const struct check *a, const struct check *b)
{
    return streq(a->folder ?: "", b->folder ?: "");
}

bool check_has_source(const struct check *check, const char *path)
{
    AUTO_STRV globs = {0};
    strv_split(&globs, check->sources ?: "", strlen(check->sources ?: ""), ' ');
    for (size_t i = 0; i < globs.len; i++)
        if (data_glob_matches(globs.items[i], path))
            return true;
    return false;
}

static void replace_if_given(struct strv *list, const struct strv *given)
{
    if (!given->len)
        return;
    strv_free(list);
    strv_extend(list, given);
}

void criteria_take_options(struct criteria *criteria, const struct criteria_options *options)
{
    criteria->allow_test_edits |= options->allow_test_edits;
    criteria->allow_unproven |= options->allow_unproven;
    criteria->allow_old_failures |= options->allow_old_failures;
    strv_extend(&criteria->protect, &options->protect);
    if (options->verify.len)
        criteria->imported.checks = options->imported.checks;
    if (options->setup.len)
        criteria->imported.setup = options->imported.setup;
    if (services_any(&options->services))
        criteria->imported.services = options->imported.services;
    replace_if_given(&criteria->setup, &options->setup);
    replace_if_given(&criteria->services.commands, &options->services.commands);
    replace_if_given(&criteria->services.ready, &options->services.ready);
    criteria->services.timeout_ms = options->services.timeout_ms;
    if (options->verify.len)
        criteria_remove_checks(criteria);
    for (size_t i = 0; i < options->verify.len; i++)
        criteria_add_check(criteria, "test", options->verify.items[i]);
    criteria->checks_given |= options->verify.len > 0;
}
