#include "host/secrets/find.h"

#include "common/base/text.h"

#include <ctype.h>

enum {
    RANDOM_RUN = 20,
    TOKEN_MIN = 20,
    VALUE_MIN = 6,
    RANDOM_VALUE_MIN = 16,
    NAME_MAX_LEN = 80,
    VALUE_MAX = 8192,
    KEY_MAX = 16384,
    PHRASE_MAX = 128,
    COMMAND_MAX = 256,
};

#define DIGITS "0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LOWER "abcdefghijklmnopqrstuvwxyz"

/* The text ends in a NUL, which no character class holds, so no step needs the length. */
struct search {
    const struct secret_rules *rules;
    enum secret_syntax syntax;
    const char *text;
    struct secret_match *match;
};

static bool found(const struct search *search, const char *start, size_t len, const char *what)
{
    size_t offset = (size_t)(start - search->text);
    *search->match = (struct secret_match){offset, offset + len, what};
    return true;
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* As strcspn(), but gives up at VALUE_MAX. */
static size_t span_until(const char *at, const char *stops)
{
    size_t len = 0;
    while (len < VALUE_MAX && !strchr(stops, at[len]))
        len++;
    return len;
}

static bool holds_any(const char *text, size_t len, const char *set)
{
    for (size_t i = 0; i < len; i++)
        if (is_one_of(text[i], set))
            return true;
    return false;
}

static bool is_mixed_case(const char *text, size_t len)
{
    return holds_any(text, len, UPPER) && holds_any(text, len, LOWER);
}

static size_t longest_run(const char *text, size_t len, bool mixed)
{
    size_t longest = 0, run = 0, digits = 0;
    for (size_t i = 0; i < len; i++) {
        run = isalnum((unsigned char)text[i]) ? run + 1 : 0;
        digits = run ? digits + !!isdigit((unsigned char)text[i]) : 0;
        if (run > longest && (!mixed || (digits && digits < run)))
            longest = run;
    }
    return longest;
}

bool secret_has_random_run(const char *text, size_t len)
{
    return longest_run(text, len, true) >= RANDOM_RUN;
}

static bool is_token(const struct search *search, const char *at)
{
    const unsigned char *bytes = (const unsigned char *)at;
    if (!(search->rules->token_starts[bytes[0]][bytes[1] / 8] & 1 << bytes[1] % 8))
        return false;
    /* Ordinary words start as tokens do, but none is as long. */
    for (size_t i = 0; i < TOKEN_MIN; i++)
        if (at[i] <= ' ')
            return false;
    const cJSON *token = NULL, *prefix = NULL;
    cJSON_ArrayForEach(token, json_get(search->rules->values, "tokens"))
        cJSON_ArrayForEach(prefix, json_get(token, "prefixes")) {
            const char *body = text_after(at, prefix->valuestring);
            if (!body)
                continue;
            const char *holds = json_get_string(token, "holds");
            const char *marks = body[-1] == '/' ? "_-/" : holds || body[-1] == '.' ? "_-." : "_-";
            size_t len = 0;
            while (len < VALUE_MAX &&
                   (isalnum((unsigned char)body[len]) || is_one_of(body[len], marks)))
                len++;
            if ((int64_t)len >= json_get_int(token, "length", 0) &&
                (int64_t)longest_run(body, len, false) >= json_get_int(token, "run", 0) &&
                (!holds || memmem(body, len, holds, strlen(holds))))
                return found(search, at, (size_t)(body - at) + len, json_get_string(token, "name"));
        }
    return false;
}

/* Code that only names the header has no line after it. */
static bool is_private_key(const struct search *search, const char *at)
{
    const char *label = text_after(at, "-----BEGIN ");
    size_t len = label ? strspn(label, UPPER DIGITS " ") : 0;
    const char *body = label ? text_after(label + len, "-----") : NULL;
    if (!body || !memmem(label, len, "PRIVATE KEY", strlen("PRIVATE KEY")))
        return false;
    const char *first = body;
    while (is_one_of(*first, " \t\r\n") || text_after(first, "\\n") || text_after(first, "\\r"))
        first += *first == '\\' ? 2 : 1;
    if (!isalnum((unsigned char)*first) ||
        (first - body <= 1 && *body != '\n' && strspn(first, UPPER LOWER DIGITS "+/") < RANDOM_RUN))
        return false;
    size_t most = strnlen(body, KEY_MAX);
    const char *end = memmem(body, most, "-----END", strlen("-----END"));
    end = end ? end + strspn(end, UPPER DIGITS " -") : body + most;
    return found(search, at, (size_t)(end - at), "a private key");
}

/* Not a variable, a template's field, a path or a word that stands in for a credential. */
static bool is_literal(const struct search *search, const char *value, size_t len)
{
    if (!len || is_one_of(*value, "$%<{[(^~/.\\`") ||
        (is_one_of(*value, "*@&!#") && !holds_any(value, len, DIGITS)))
        return false;
    AUTO_FREE char *copy = xstrndup(value, len);
    return !strstr(copy, "${") && !strstr(copy, "$(") && !strstr(copy, "{{") &&
           !strstr(copy, "://") && !secret_is_listed(search->rules->values, "stand_ins", copy);
}

/* `at` is at "://". */
static bool is_url_password(const struct search *search, const char *at)
{
    const char *user = at + 3;
    const char *end = memrchr(user, '@', span_until(user, "/ \t\r\n\"'<>"));
    if (!end)
        return false;
    const char *colon = memchr(user, ':', (size_t)(end - user));
    const char *value = colon ? colon + 1 : user;
    size_t len = (size_t)(end - value);
    bool repeats_user = colon && len == (size_t)(colon - user) && memcmp(user, value, len) == 0;
    bool counts = colon && search->syntax != SECRET_CODE
                      ? !repeats_user
                      : len >= (colon ? VALUE_MIN : RANDOM_RUN) && holds_any(value, len, DIGITS);
    return counts && is_literal(search, value, len) &&
           found(search, value, len, "a password in a URL");
}

/* A value may be a list, or stand on the next lines. Returns its first item that is long enough,
 * or NULL if a setting follows instead. */
static const char *find_item(const char *mark)
{
    enum { ITEMS_MAX = 16 };
    const char *at = mark + is_one_of(*mark, "[|>");
    for (int i = 0; i < ITEMS_MAX; i++) {
        const char *item = at + strspn(at, "-, \t\r\n");
        size_t len = span_until(item, ",] \t\r\n");
        if (!len || item[len - 1] == ':' || (item[-1] == '\n' && *mark != '['))
            return NULL;
        if (len >= VALUE_MIN)
            return item;
        at = item + len;
    }
    return NULL;
}

/* The length of a quote, which is escaped where code lies within JSON, as in a notebook. */
static size_t quote_at(const char *at)
{
    return is_one_of(*at, "\"'") ? 1 : text_after(at, "\\\"") ? 2 : 0;
}

/* Kubernetes and XML give the name in one field, and then a "value". */
static const char *find_paired_value(const char *at)
{
    const char *rest = text_after(at + strspn(at, ", \t\r\n\""), "value");
    rest = rest ? rest + (*rest == '"') : NULL;
    return rest && is_one_of(*rest, ":=") ? rest + 1 + strspn(rest + 1, " ") : NULL;
}

/* A property list and Hadoop's XML close the name's element, and open the value's. */
static const char *find_next_element(const char *at)
{
    const char *next = text_after(at, "</key>") ?: text_after(at, "</name>");
    if (!next)
        return NULL;
    next += strspn(next, " \t\r\n");
    return text_after(next, "<string>") ?: text_after(next, "<value>");
}

/* Where the value of the name between `name` and `end` starts, or NULL if it is given none. */
static const char *find_value(const struct search *search, const char *name, const char *end)
{
    char before = name > search->text ? name[-1] : '\n';
    size_t quoted = quote_at(end);
    const char *mark = end + quoted;
    const char *paired = find_paired_value(mark) ?: find_next_element(end);
    if (paired)
        return paired;
    mark += quoted && *mark == ']';
    mark += strspn(mark, " \t");
    if (before == '<' && *end == '>')
        return end + 1 + strspn(end + 1, " \t\r\n");
    if (*mark == '=' || *mark == ':') {
        const char *value = mark + 1 + (text_after(mark, "=>") || text_after(mark, ":="));
        value += strspn(value, " \t");
        value = is_one_of(*value, "[|>\r\n") ? find_item(value) : value;
        /* In "${TOKEN:-x}", "a::token", "token == x" and "//token:x@host", nothing is set. */
        bool sets = !is_one_of(mark[1], "-:=+?/") || text_after(mark, ":= ");
        return !sets || before == '/' ? NULL : value;
    }
    if (quoted && *mark == ',' && name - search->text >= 2 && name[-2] == '(')
        return mark + 1 + strspn(mark + 1, " ");
    bool is_argument = text_after(name, "--") || (is_one_of(*mark, "\"'") && isspace(before));
    return !quoted && mark > end && is_argument ? mark : NULL;
}

/* A version, a count, or a word of a user interface. */
static bool is_ordinary(const char *value, size_t len)
{
    size_t number = strspn(value, DIGITS ".");
    bool is_word = isupper((unsigned char)*value) && strspn(value + 1, LOWER ":") + 1 >= len;
    for (size_t i = 0; i < len; i++)
        is_word = is_word || (value[i] & 0x80);
    return is_word || holds_any(value, number < len ? number : len, ".") ||
           (number >= len && len < RANDOM_VALUE_MIN);
}

/* Several words, but no sentence of a user interface. */
static bool is_passphrase(const struct search *search, const char *value, size_t len)
{
    AUTO_STRV words = {0};
    strv_split(&words, value, len, ' ');
    FOR_EACH(word, words.items, words.len)
        if (secret_is_listed(search->rules->values, "prose", *word))
            return false;
    return (words.len >= 3 && strspn(value, LOWER DIGITS " ") >= len) ||
           (words.len >= 2 && quote_at(value + len) && longest_run(value, len, true) >= 4);
}

/* A setting's whole value, where a blank or a symbol in it would pass for prose or a variable. */
static bool is_whole_literal(const struct search *search, const char *name, size_t name_len,
                             const char *start)
{
    bool quoted = quote_at(start) == 1;
    const char *value = start + quoted;
    size_t len = span_until(value, !quoted ? "\r\n" : *start == '"' ? "\"\r\n" : "'\r\n");
    if (len < VALUE_MIN || len > PHRASE_MAX || (quoted && value[len] != *start) ||
        search->syntax < (*start == '\'' ? SECRET_SETTINGS_IN_CODE : SECRET_SETTINGS))
        return false;
    bool counts = false;
    if (memchr(value, ' ', len)) {
        AUTO_FREE char *copy = xstrndup(name, name_len);
        counts = (strcasestr(copy, "pass") || strcasestr(copy, "pwd")) &&
                 is_literal(search, value, len) && is_passphrase(search, value, len);
    } else if (quoted && !is_one_of(*value, "~/.\\") && !is_one_of(value[len - 1], "}>)]%")) {
        size_t symbols = strspn(value, "$%<{[(^`");
        counts = is_mixed_case(value, len) &&
                 longest_run(value, len, true) >= RANDOM_VALUE_MIN / 2 && symbols <= 1 &&
                 !holds_any(value, len, "}") && is_literal(search, value + symbols, len - symbols);
    }
    return counts && found(search, value, len, "a password or token");
}

static bool is_assignment(const struct search *search, const char *name, const char *end)
{
    size_t name_len = (size_t)(end - name);
    const char *value = name_len <= NAME_MAX_LEN ? find_value(search, name, end) : NULL;
    if (!value || !secret_names_credential(search->rules, name, name_len))
        return false;
    if (is_whole_literal(search, name, name_len, value))
        return true;
    /* As in a shell or an HTTP header, which no code looks like. */
    bool is_plain = *end == '=' && value == end + 1 && !holds_any(name, name_len, LOWER) &&
                    (name == search->text || isspace((unsigned char)name[-1]));
    size_t quoted = quote_at(value);
    value += strspn(value, "\"'") == 3 ? 3 + strspn(value + 3, "\r\n") : quoted;
    const char *const schemes[] = {"Bearer ", "Basic ", "token "};
    for (size_t i = 0; i < ARRAY_LEN(schemes); i++)
        if (text_after(value, schemes[i])) {
            value += strlen(schemes[i]);
            size_t rest = span_until(value, " \t\r\n\"'");
            is_plain = rest >= RANDOM_VALUE_MIN || holds_any(value, rest, DIGITS);
        }
    size_t len = span_until(value, quoted ? " \t\r\n\"'\\" : " \t\r\n\"'\\<,;&`");
    bool is_prose = value[len] == ' ' && (quoted || isalpha((unsigned char)value[len + 1])) &&
                    !holds_any(value, len, DIGITS) && !is_plain;
    if (len < VALUE_MIN || is_prose || is_ordinary(value, len) || !is_literal(search, value, len) ||
        holds_any(value, len, quoted ? "{" : "([{"))
        return false;
    bool random = len >= RANDOM_VALUE_MIN &&
                  longest_run(value, len, true) >= RANDOM_VALUE_MIN / 2 &&
                  (quoted || !holds_any(value, len, "."));
    bool is_bare = *end == '=' && value == end + 1 && holds_any(value, len, DIGITS);
    bool in_query = name > search->text && is_one_of(name[-1], "?&");
    bool counts = search->syntax == SECRET_SETTINGS || random || is_plain ||
                  (search->syntax == SECRET_SETTINGS_IN_CODE && (quoted || is_bare)) ||
                  (in_query && is_bare);
    return counts && found(search, value, len, "a password or token");
}

/* A random word in both letter cases, which no hash or number is. */
static bool is_generated(const char *value, size_t len)
{
    return secret_has_random_run(value, len) && is_mixed_case(value, len) &&
           !holds_any(value, len, "/:");
}

/* The forms that have no "name = value": "password X" as in .netrc, a Dockerfile or redis.conf,
 * "-u USER:X", and a variable of any name with a generated value. */
static bool is_other_form(const struct search *search, const char *name, const char *end)
{
    size_t name_len = (size_t)(end - name);
    if (!is_one_of(*end, " =") || name_len > NAME_MAX_LEN)
        return false;
    const char *value = end + 1 + quote_at(end + 1);
    size_t len = span_until(value, " \t\r\n\"'");
    bool counts = false;
    if (text_after(name, "-u ") || text_after(name, "--user ")) {
        const char *colon = memchr(value, ':', len);
        len = colon ? len - (size_t)(colon + 1 - value) : 0;
        value = colon ? colon + 1 : value;
        counts = len >= VALUE_MIN && (holds_any(value, len, DIGITS) || is_mixed_case(value, len)) &&
                 !is_ordinary(value, len);
    } else if (*end == '=') {
        counts = search->syntax == SECRET_SETTINGS && !holds_any(name, name_len, LOWER) &&
                 (name == search->text || name[-1] == '\n') && is_generated(value, len);
    } else if (len >= VALUE_MIN && longest_run(value, len, true) >= VALUE_MIN) {
        bool ends_setting = search->syntax == SECRET_SETTINGS && strchr("\r\n", value[len]);
        counts = (ends_setting || is_generated(value, len)) &&
                 secret_names_credential(search->rules, name, name_len);
    }
    return counts && is_literal(search, value, len) &&
           found(search, value, len, "a password or token");
}

/* Whether a word before `at`, in the same command, is one of the option's programs. */
static bool follows_program(const struct search *search, const char *at, const cJSON *options,
                            const char *option)
{
    const char *start = at;
    for (; start > search->text && at - start < COMMAND_MAX; start--) {
        bool continues = start - search->text >= 2 && text_after(start - 2, "\\\n");
        if (is_one_of(start[-1], "|;&\n") && !continues)
            break;
    }
    for (size_t len; start < at; start += len + 1) {
        len = span_until(start, " \t\n\"'`(");
        AUTO_FREE char *word = xstrndup(start, len);
        const char *program = strstr(word, "bin/");
        if (len && secret_is_listed(options, option, program ? program + strlen("bin/") : word))
            return true;
    }
    return false;
}

/* A short option means a password only to certain programs, as in "mysql -pX". */
static bool is_option(const struct search *search, const char *name)
{
    if (*name != '-' || !isalpha((unsigned char)name[1]) || name == search->text || name[-1] != ' ')
        return false;
    const char option[] = {'-', name[1], '\0'}, *value = name + 2 + (name[2] == ' ');
    const cJSON *options =
        json_get(search->rules->values, name[2] == ' ' ? "options" : "joined_options");
    if (!json_get(options, option))
        return false;
    size_t quoted = quote_at(value);
    value += quoted;
    size_t len = span_until(value, quoted ? "\r\n\"'\\" : " \t\r\n\"'\\;|&`)");
    bool is_port = strspn(value, DIGITS ".:/tcpud") >= len;
    bool is_word = search->syntax == SECRET_CODE && strspn(value, LOWER "-_") >= len;
    return len >= VALUE_MIN && *value != '-' && !is_port && !is_word &&
           is_literal(search, value, len) && follows_program(search, name, options, option) &&
           found(search, value, len, "a password in a command");
}

/* The members of a JSON web key that RFC 7518 keeps private. */
static bool is_web_key(const struct search *search, const char *name, const char *end)
{
    static const char *const members[] = {"d", "k", "p", "q", "dp", "dq", "qi", NULL};
    enum { NEAR = 2048, BASE64_OF_128_BITS = 22 };
    if (end - name > 2 || !quote_at(end))
        return false;
    const char member[] = {name[0], end - name == 2 ? name[1] : '\0', '\0'};
    const char *value = text_is_among(member, members) ? find_value(search, name, end) : NULL;
    if (!value || !quote_at(value))
        return false;
    value += quote_at(value);
    size_t len = strspn(value, UPPER LOWER DIGITS "-_=");
    const char *from = name - search->text > NEAR ? name - NEAR : search->text;
    return len >= BASE64_OF_128_BITS && is_literal(search, value, len) &&
           memmem(from, (size_t)(name - from) + strnlen(name, NEAR), "kty", 3) &&
           found(search, value, len, "a private key");
}

/* A line of a cookie jar, as curl and browsers write it: the domain, TRUE or FALSE, the path, TRUE
 * or FALSE, the expiry, the name and the value. `name` may be at the second field. */
static bool is_cookie(const struct search *search, const char *name)
{
    const char *at = text_after(name, "TRUE\t/") ?: text_after(name, "FALSE\t/");
    at = at ? at + span_until(at, "\t\n") : "";
    at = text_after(at, "\tTRUE\t") ?: text_after(at, "\tFALSE\t");
    for (int field = 0; at && field < 2; field++)
        at = text_after(at + span_until(at, "\t\n"), "\t");
    size_t len = at ? span_until(at, "\t\r\n") : 0;
    return len >= VALUE_MIN && is_literal(search, at, len) && found(search, at, len, "a cookie");
}

/* Where the value of a key of YAML or JSON starts, or NULL. */
static const char *find_key(const char *document, const char *from, const char *key)
{
    for (const char *at = from; (at = strstr(at, key)); at++) {
        const char *mark = at + strlen(key) + quote_at(at + strlen(key));
        if (*mark == ':' && (at == document || is_one_of(at[-1], " \n\"")))
            return mark + 1 + strspn(mark + 1, " \t\r\n\"'");
    }
    return NULL;
}

/* Its entries may have any name. A template's first one is no literal. */
static const char *find_secret_data(const struct search *search, const char *document)
{
    const char *kind = find_key(document, document, "kind"), *rest = NULL;
    while (kind && !((rest = text_after(kind, "Secret")) && !isalpha((unsigned char)*rest)))
        kind = find_key(document, kind, "kind");
    const char *data =
        find_key(document, document, "stringData") ?: find_key(document, document, "data");
    if (!kind || !data)
        return NULL;
    data += strspn(data, "{ \t\r\n\"");
    const char *value = data + strspn(data, UPPER LOWER DIGITS "-_.\"");
    if (*value != ':')
        return NULL;
    value += 1 + strspn(value + 1, " \"'");
    return is_literal(search, value, span_until(value, " \r\n\"'")) ? value : NULL;
}

static bool has_kubernetes_secret(const struct search *search)
{
    if (search->syntax != SECRET_SETTINGS || !strstr(search->text, "Secret"))
        return false;
    for (const char *start = search->text, *end; *start; start = end + !!*end) {
        end = strstr(start, "\n---") ?: start + strlen(start);
        AUTO_FREE char *document = xstrndup(start, (size_t)(end - start));
        const char *value = find_secret_data(search, document);
        const char *at = value ? start + (value - document) : NULL;
        if (at)
            return found(search, at, strlen(at), "a Kubernetes secret");
    }
    return false;
}

/* A table as browsers export it. */
static bool has_password_column(const struct search *search)
{
    size_t len = span_until(search->text, "\r\n");
    AUTO_FREE char *header = xasprintf(",%.*s,", (int)len, search->text);
    const char *row = search->text + len + strspn(search->text + len, "\r\n");
    bool has_column = strcasestr(header, ",password,") || strcasestr(header, ",\"password\",");
    return has_column && strchr(header + 1, ',')[1] && !strpbrk(header, "(=;") && *row &&
           found(search, row, strlen(row), "a table of passwords");
}

static bool is_name_char(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

/* The forms that start with the word between `name` and `end`. */
static bool is_named(const struct search *search, const char *name, const char *end)
{
    return is_assignment(search, name, end) || is_other_form(search, name, end) ||
           is_option(search, name) || is_web_key(search, name, end) ||
           (*end == '\t' && is_cookie(search, name));
}

bool secret_find(const struct secret_rules *rules, enum secret_syntax syntax,
                 const struct buf *text, struct secret_match *match)
{
    const struct search search = {rules, syntax, buf_str(text), match};
    const char *name = NULL;
    bool takes_names = syntax != SECRET_OUTPUT;
    if (!match->end && takes_names &&
        (has_password_column(&search) || has_kubernetes_secret(&search)))
        return true;
    for (const char *at = search.text + match->end; at < search.text + text->len; at++) {
        if (!is_name_char(*at)) {
            if (name && takes_names && is_named(&search, name, at))
                return true;
            if (*at == ':' && takes_names && text_after(at, "://") && is_url_password(&search, at))
                return true;
            name = NULL;
            continue;
        }
        /* Base64 holds any prefix sooner or later. */
        bool starts = name ? at[-1] == '-' : at == search.text || at[-1] != '+';
        if ((starts && is_token(&search, at)) || (*at == '-' && is_private_key(&search, at)))
            return true;
        name = name ? name : at;
    }
    return false;
}
