/* Reads a seccomp profile in the OCI format, with the additions of Docker and Podman. */
#include "host/jail/seccomp/parts.h"

#include "common/base/json_check.h"
#include "common/base/kernel.h"
#include "common/base/text.h"

#include <errno.h>

enum { MAX_RULES = 20000, MAX_ERRNO = 4095, EXACT_DIGITS = 15 };

struct word {
    const char *name;
    uint32_t value;
};

static const struct word actions[] = {
    {"SCMP_ACT_ALLOW", SECCOMP_RET_ALLOW},
    {"SCMP_ACT_ERRNO", SECCOMP_RET_ERRNO},
    {"SCMP_ACT_KILL", SECCOMP_RET_KILL_THREAD},
    {"SCMP_ACT_KILL_THREAD", SECCOMP_RET_KILL_THREAD},
    {"SCMP_ACT_KILL_PROCESS", SECCOMP_RET_KILL_PROCESS},
    {"SCMP_ACT_TRAP", SECCOMP_RET_TRAP},
    {"SCMP_ACT_TRACE", SECCOMP_RET_TRACE},
    {"SCMP_ACT_LOG", SECCOMP_RET_LOG},
    {"SCMP_ACT_NOTIFY", SECCOMP_RET_USER_NOTIF},
    {0},
};

static const struct word operators[] = {
    {"SCMP_CMP_EQ", SCMP_CMP_EQ},
    {"SCMP_CMP_NE", SCMP_CMP_NE},
    {"SCMP_CMP_LT", SCMP_CMP_LT},
    {"SCMP_CMP_LE", SCMP_CMP_LE},
    {"SCMP_CMP_GT", SCMP_CMP_GT},
    {"SCMP_CMP_GE", SCMP_CMP_GE},
    {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ},
    {0},
};

/* "includes" and "excludes" use Go's names where those differ from libseccomp's. */
static const struct word go_arches[] = {
    {"amd64", SCMP_ARCH_X86_64},  {"arm64", SCMP_ARCH_AARCH64},     {"386", SCMP_ARCH_X86},
    {"mipsle", SCMP_ARCH_MIPSEL}, {"mips64le", SCMP_ARCH_MIPSEL64}, {"loong64", 0xc0000102},
};

/* The architectures, flags and listener say nothing that matters here: only the machine's own entry
 * is ever open, and cordon holds the listener. */
static const char *const profile_keys[] = {
    "defaultAction",    "defaultErrnoRet", "defaultErrno", "syscalls",
    "architectures",    "archMap",         "flags",        "listenerPath",
    "listenerMetadata", "comment",         NULL,
};
static const char *const rule_keys[] = {
    "names", "name", "action", "errnoRet", "errno", "args", "includes", "excludes", "comment", NULL,
};
static const char *const arg_keys[] = {"index", "value", "valueTwo", "op", "comment", NULL};
static const char *const condition_keys[] = {"arches", "caps", "minKernel", NULL};

struct reader {
    const char *kernel;
    struct table calls;
    struct filter_profile profile;
};

/* Go writes null for whatever is absent. */
static const cJSON *member(const cJSON *object, const char *key)
{
    const cJSON *item = json_get(object, key);
    return cJSON_IsNull(item) ? NULL : item;
}

static int unknown(const char *what, const char *word, const char *const *names, struct error *err)
{
    error_usage(err, "unknown %s '%s'", what, word);
    const char *nearest = text_nearest(word, names);
    return nearest ? error_hint(err, "did you mean '%s'?", nearest) : -1;
}

static int read_word(const cJSON *object, const char *key, const struct word *words, uint32_t *out,
                     struct error *err)
{
    const char *text = json_get_string(object, key);
    if (!text)
        return error_usage(err, "'%s' must be a string such as \"%s\"", key, words->name);
    AUTO_STRV names = {0};
    for (; words->name; words++) {
        if (streq(words->name, text)) {
            *out = words->value;
            return 0;
        }
        strv_add(&names, words->name);
    }
    return unknown(key, text, (const char *const *)names.items, err);
}

/* Leaves `*out` alone if the key is absent. */
static int read_number(const cJSON *object, const char *key, uint64_t max, uint64_t *out,
                       struct error *err)
{
    if (!member(object, key))
        return 0;
    const char *digits = json_get_string(object, key);
    int64_t small = json_get_int(object, key, -1);
    bool valid = small >= 0;
    uint64_t value = small;
    if (digits && *digits && !digits[strspn(digits, "0123456789")]) {
        errno = 0;
        value = strtoull(digits, NULL, 10);
        valid = errno == 0;
    }
    if (!valid || value > max)
        return error_usage(err, "'%s' must be a whole number from 0 to %ju", key, (uintmax_t)max);
    *out = value;
    return 0;
}

static int read_strings(const cJSON *object, const char *key, struct strv *out, struct error *err)
{
    const cJSON *list = member(object, key), *item;
    if (list && !cJSON_IsArray(list))
        return error_usage(err, "'%s' must be a list of strings", key);
    cJSON_ArrayForEach(item, list) {
        if (!cJSON_IsString(item))
            return error_usage(err, "'%s' must be a list of strings", key);
        strv_add(out, item->valuestring);
    }
    return 0;
}

static int read_errno_name(const cJSON *object, const char *key, uint64_t *out, struct error *err)
{
    const char *name = json_get_string(object, key);
    if (!member(object, key) || (name && !*name))
        return 0;
    for (int code = 1; name && code <= MAX_ERRNO; code++) {
        const char *known = kernel_errno_name(code);
        if (known && streq(known, name)) {
            *out = code;
            return 0;
        }
    }
    if (read_number(object, key, MAX_ERRNO, out, NULL) < 0)
        return error_usage(err, "'%s' must name an error, such as \"EPERM\"", key);
    return 0;
}

static int read_action(const cJSON *object, const char *key, const char *number_key,
                       const char *name_key, uint32_t *out, struct error *err)
{
    uint64_t code = EPERM;
    if (read_word(object, key, actions, out, err) < 0 ||
        read_number(object, number_key, MAX_ERRNO, &code, err) < 0 ||
        read_errno_name(object, name_key, &code, err) < 0)
        return -1;
    if (*out == SECCOMP_RET_USER_NOTIF) {
        error_usage(err, "SCMP_ACT_NOTIFY is not supported: cordon holds the only listener");
        return error_hint(err, "use SCMP_ACT_ERRNO; 'cordon run --log-refused' names such calls");
    }
    if (*out == SECCOMP_RET_ERRNO || *out == SECCOMP_RET_TRACE)
        *out |= code;
    return 0;
}

static bool names_this_arch(const struct strv *arches)
{
    for (size_t i = 0; i < ARRAY_LEN(go_arches); i++)
        if (go_arches[i].value == seccomp_arch_native() && strv_contains(arches, go_arches[i].name))
            return true;
    for (size_t i = 0; i < arches->len; i++)
        if (seccomp_arch_resolve_name(arches->items[i]) == seccomp_arch_native())
            return true;
    return false;
}

/* Of the parts that "includes" or "excludes" has, how many hold here and how many do not. */
struct tally {
    int met;
    int unmet;
};

static int read_condition(const struct reader *reader, const cJSON *rule, const char *key,
                          struct tally *out, struct error *err)
{
    const cJSON *condition = member(rule, key);
    AUTO_STRV arches = {0};
    AUTO_STRV caps = {0};
    if (!condition)
        return 0;
    if (json_check_keys(condition, condition_keys, err) < 0 ||
        read_strings(condition, "arches", &arches, err) < 0 ||
        read_strings(condition, "caps", &caps, err) < 0)
        return error_wrap(err, "%s", key);
    if (arches.len)
        ++*(names_this_arch(&arches) ? &out->met : &out->unmet);
    if (caps.len) /* commands have none */
        out->unmet++;
    if (member(condition, "minKernel")) {
        const char *text = json_get_string(condition, "minKernel");
        unsigned wanted = text ? kernel_parse_version(text) : 0;
        if (!wanted)
            return error_usage(err, "%s: 'minKernel' must be a version such as \"4.8\"", key);
        ++*(kernel_parse_version(reader->kernel) >= wanted ? &out->met : &out->unmet);
    }
    return 0;
}

static int read_arg(const cJSON *item, struct scmp_arg_cmp *out, struct error *err)
{
    uint64_t index = 0, value = 0, second = 0;
    uint32_t op = 0;
    if (json_check_keys(item, arg_keys, err) < 0 ||
        read_number(item, "index", FILTER_MAX_ARGS - 1, &index, err) < 0 ||
        read_number(item, "value", UINT64_MAX, &value, err) < 0 ||
        read_number(item, "valueTwo", UINT64_MAX, &second, err) < 0 ||
        read_word(item, "op", operators, &op, err) < 0)
        return -1;
    *out = (struct scmp_arg_cmp){.arg = index, .op = op, .datum_a = value, .datum_b = second};
    return 0;
}

/* The ways in which a rule can match, with no call filled in. */
struct choices {
    struct filter_rule *items;
    size_t count;
};

static void choices_free(struct choices *choices)
{
    free(choices->items);
}

/* A rule's comparisons must all hold; but once two concern the same argument, any one is enough.
 * That is how Docker reads them. */
static int read_args(const cJSON *rule, struct choices *out, struct error *err)
{
    const cJSON *list = member(rule, "args"), *item;
    if (list && !cJSON_IsArray(list))
        return error_usage(err, "'args' must be a list");
    unsigned seen = 0;
    bool repeats = false;
    cJSON_ArrayForEach(item, list) {
        struct filter_rule *choice = PUSH(out->items, out->count);
        choice->arg_count = 1;
        if (read_arg(item, &choice->args[0], err) < 0)
            return error_wrap(err, "args[%zu]", out->count - 1);
        repeats |= seen >> choice->args[0].arg & 1;
        seen |= 1U << choice->args[0].arg;
    }
    if (out->count == 0)
        (void)PUSH(out->items, out->count);
    for (; !repeats && out->count > 1; out->count--)
        out->items->args[out->items->arg_count++] = out->items[out->count - 1].args[0];
    return 0;
}

static int read_names(const cJSON *rule, struct strv *names, struct error *err)
{
    const char *single = json_get_string(rule, "name");
    if (single && *single)
        strv_add(names, single);
    else if (!member(rule, "names"))
        return error_usage(err, "'names' must be a list of system calls");
    return read_strings(rule, "names", names, err);
}

/* A profile serves many architectures and kernels, so it names calls that are not here. But where
 * the rest is allowed, a slip in a name would leave open what was meant to be shut. */
static int check_absent_call(const struct reader *reader, const char *name, uint32_t action,
                             struct error *err)
{
    if (!filter_lets_through(reader->profile.default_action) || filter_lets_through(action) ||
        seccomp_syscall_resolve_name(name) != __NR_SCMP_ERROR)
        return 0;
    AUTO_STRV known = {0};
    for (size_t i = 0; i < reader->calls.cap; i++)
        if (reader->calls.slots[i].key)
            strv_add(&known, reader->calls.slots[i].key);
    strv_sort(&known);
    return unknown("system call", name, (const char *const *)known.items, err);
}

static int read_rule(struct reader *reader, const cJSON *rule, struct error *err)
{
    AUTO_STRV names = {0};
    CLEANUP(choices_free) struct choices choices = {0};
    struct tally includes = {0}, excludes = {0};
    uint32_t action = 0;
    if (json_check_keys(rule, rule_keys, err) < 0 || read_names(rule, &names, err) < 0 ||
        read_action(rule, "action", "errnoRet", "errno", &action, err) < 0 ||
        read_args(rule, &choices, err) < 0 ||
        read_condition(reader, rule, "includes", &includes, err) < 0 ||
        read_condition(reader, rule, "excludes", &excludes, err) < 0)
        return -1;
    if (includes.unmet || excludes.met)
        return 0;

    struct filter_profile *profile = &reader->profile;
    for (size_t i = 0; i < names.len; i++) {
        int call = filter_call_number(&reader->calls, names.items[i]);
        if (call < 0 && check_absent_call(reader, names.items[i], action, err) < 0)
            return -1;
        if (call < 0)
            continue;
        if (profile->rule_count + choices.count > MAX_RULES)
            return error_usage(err, "more than %d rules", MAX_RULES);
        if (call - filter_first_call() < FILTER_CALL_SPAN && (uint32_t)call > profile->newest_call)
            profile->newest_call = call;
        for (size_t j = 0; j < choices.count; j++) {
            struct filter_rule *added = PUSH(profile->rules, profile->rule_count);
            *added = choices.items[j];
            added->call = call;
            added->action = action;
        }
    }
    return 0;
}

static int read_profile(struct reader *reader, const cJSON *root, struct error *err)
{
    if (json_check_keys(root, profile_keys, err) < 0 ||
        read_action(root, "defaultAction", "defaultErrnoRet", "defaultErrno",
                    &reader->profile.default_action, err) < 0)
        return -1;
    const cJSON *list = member(root, "syscalls"), *rule;
    if (list && !cJSON_IsArray(list))
        return error_usage(err, "'syscalls' must be a list");
    size_t index = 0;
    cJSON_ArrayForEach(rule, list) {
        if (read_rule(reader, rule, err) < 0)
            return error_wrap(err, "syscalls[%zu]", index);
        index++;
    }
    return 0;
}

/* cJSON keeps numbers as doubles, which would round a 64-bit mask. This copies valid JSON with each
 * long number turned into a string. */
static void quote_long_numbers(const char *text, size_t len, struct buf *out)
{
    bool in_string = false;
    for (size_t at = 0, run; at < len; at += run) {
        run = 0;
        while (!in_string && at + run < len && strchr("0123456789+-.eE", text[at + run]))
            run++;
        const char *quote = run > EXACT_DIGITS ? "\"" : "";
        if (run == 0)
            run = text[at] == '\\' ? 2 : 1;
        in_string ^= text[at] == '"';
        buf_add_str(out, quote);
        buf_add(out, text + at, run);
        buf_add_str(out, quote);
    }
}

int filter_profile_parse(const char *text, size_t len, const char *kernel,
                         struct filter_profile *out, struct error *err)
{
    AUTO_JSON *as_written = NULL;
    AUTO_JSON *root = NULL;
    AUTO_BUF exact = {0};
    if (json_parse(text, len, 0, &as_written, err) < 0)
        return -1;
    quote_long_numbers(text, len, &exact);
    if (json_parse(exact.data, exact.len, 0, &root, err) < 0)
        return -1;

    struct reader reader = {.kernel = kernel};
    filter_list_calls(&reader.calls);
    int result = read_profile(&reader, root, err);
    table_free(&reader.calls);
    if (result < 0)
        filter_profile_free(&reader.profile);
    else
        *out = reader.profile;
    return result;
}

void filter_profile_free(struct filter_profile *profile)
{
    free(profile->rules);
    *profile = (struct filter_profile){0};
}
