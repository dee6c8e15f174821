#include "host/egress/mirrors/mirror.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/netrules/rule.h"
#include "host/egress/config/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

enum { ASK_MS = 60 * 1000 };

int mirror_allow(struct network_builder *builder, const char *tool, struct error *err)
{
    static const struct {
        const char *name;
        int (*allow)(struct network_builder *builder, struct error *err);
    } tools[] = {
        {"pip", mirror_allow_pip},     {"uv", mirror_allow_uv},       {"yarn", mirror_allow_yarn},
        {"npm", mirror_allow_npm},     {"cargo", mirror_allow_cargo}, {"go", mirror_allow_go},
        {"maven", mirror_allow_maven},
    };
    for (size_t i = 0; i < ARRAY_LEN(tools); i++) {
        if (streq(tools[i].name, tool) && tools[i].allow(builder, err) < 0) {
            error_wrap(err, "cannot allow @%s", tool);
            return error_hint(err, "name the hosts instead, with --allow HOST");
        }
    }
    return 0;
}

static bool is_in_workspace(const struct network_builder *builder, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    return *path != '/' || path_below(path, builder->workspace) ||
           (real && path_below(real, builder->workspace));
}

static void add_outside(const struct network_builder *builder, const char *list,
                        struct strv *folders)
{
    strv_split(folders, list, strlen(list), ':');
    for (size_t i = folders->len; i-- > 0;)
        if (is_in_workspace(builder, folders->items[i]))
            strv_remove(folders, i);
}

static char *find_outside(const struct network_builder *builder, const char *name)
{
    AUTO_STRV folders = {0};
    add_outside(builder, text_env("PATH") ? text_env("PATH") : "", &folders);
    for (size_t i = 0; i < folders.len; i++) {
        AUTO_FREE char *program = path_join(folders.items[i], name);
        if (access(program, X_OK) == 0 && !is_in_workspace(builder, program))
            return TAKE(program);
    }
    return NULL;
}

static bool has_name(const char *const *variables, const char *variable)
{
    for (; variables && *variables; variables++)
        if (strncmp(*variables, variable, strcspn(*variables, "=") + 1) == 0)
            return true;
    return false;
}

/* An activated virtualenv, or node_modules/.bin, would have the workspace's code run unconfined. */
static void make_environment(const struct network_builder *builder, const char *const *more,
                             struct strv *env)
{
    static const char *const lists[] = {
        "PATH=", "PYTHONPATH=", "NODE_PATH=", "LD_LIBRARY_PATH=", NULL};
    static const char *const dropped[] = {"NODE_OPTIONS=", "PWD=", NULL};
    for (char **variable = environ; *variable; variable++) {
        int name_len = (int)strcspn(*variable, "=") + 1;
        AUTO_STRV folders = {0};
        if (has_name(lists, *variable)) {
            add_outside(builder, *variable + name_len, &folders);
            AUTO_FREE char *list = strv_join(&folders, ":");
            strv_printf(env, "%.*s%s", name_len, *variable, list);
        } else if (!has_name(dropped, *variable) && !has_name(more, *variable)) {
            strv_add(env, *variable);
        }
    }
    if (more)
        strv_add_all(env, more);
}

int mirror_ask(const struct network_builder *builder, const char *const *argv,
               const char *const *env, struct buf *output, struct buf *errors, struct error *err)
{
    AUTO_STRV command = {0};
    AUTO_STRV variables = {0};
    AUTO_FREE char *program = find_outside(builder, argv[0]);
    if (!program)
        return error_code(err, ENOENT, "%s is not installed outside the workspace", argv[0]);
    strv_add(&command, program);
    strv_add_all(&command, argv + 1);
    make_environment(builder, env, &variables);
    struct process_call call = {
        .argv = (const char *const *)command.items,
        .env = (const char *const *)variables.items,
        .cwd = "/",
        .output = output,
        .errors = errors,
        .max_output = NETWORK_SETTINGS_MAX,
        .timeout_ms = ASK_MS,
    };
    int status = process_run(&call, err);
    if (status <= 0 || errors)
        return status < 0 ? -1 : 0;
    /* What it printed may quote a login. */
    AUTO_FREE char *line = strv_join(&command, " ");
    return error_set(err, "`%s` failed with status %d", line, status);
}

int mirror_ask_json(const struct network_builder *builder, const char *const *argv,
                    const char *const *env, cJSON **out, struct error *err)
{
    AUTO_BUF output = {0};
    if (mirror_ask(builder, argv, env, &output, NULL, err) < 0)
        return -1;
    if (json_parse(buf_str(&output), output.len, JSON_LOSSY, out, err) < 0)
        return error_wrap(err, "cannot read what %s printed", argv[0]);
    return 0;
}

static char *next_word(const char **text)
{
    const char *at = *text + strspn(*text, " \t\r\n");
    bool quoted = *at == '"';
    struct buf word = {0};
    if (!*at)
        return NULL;
    for (at += quoted; *at && (quoted ? *at != '"' : !strchr(" \t\r\n", *at)); at++) {
        at += quoted && *at == '\\' && at[1];
        buf_add_char(&word, *at);
    }
    *text = at + (quoted && *at);
    return buf_take(&word);
}

/* A "default" entry is left out: it would send a login to every index. */
char *mirror_netrc_login(const char *text, const char *host)
{
    AUTO_FREE char *user = NULL;
    AUTO_FREE char *password = NULL;
    bool ours = false;
    for (;;) {
        AUTO_FREE char *word = next_word(&text);
        bool new_entry = !word || streq(word, "machine") || streq(word, "default");
        if (new_entry && password)
            return xasprintf("%s:%s", user ? user : "", password);
        if (!word)
            return NULL;
        if (*word == '#') {
            text += strcspn(text, "\n");
            continue;
        }
        AUTO_FREE char *value = streq(word, "default") ? xstrdup("") : next_word(&text);
        if (new_entry)
            ours = value && strcasecmp(value, host) == 0;
        char **slot = streq(word, "login") ? &user : streq(word, "password") ? &password : NULL;
        if (ours && slot && !*slot)
            *slot = TAKE(value);
    }
}

static char *netrc_login(const struct url *url)
{
    AUTO_FREE char *path = source_path(NULL, "${NETRC:-~/.netrc}");
    AUTO_BUF content = {0};
    if (!path || fs_read_file(AT_FDCWD, path, NETWORK_SETTINGS_MAX, &content, NULL) < 0)
        return NULL;
    AUTO_FREE char *authority = url_authority(url);
    char *login = mirror_netrc_login(buf_str(&content), authority);
    return login ? login : mirror_netrc_login(buf_str(&content), url->host);
}

static char *find_authorization(const struct mirror *mirror, const struct url *url)
{
    bool whole = url->login && !text_ends_with(url->login, ":");
    if (!whole && mirror->authorization)
        return xstrndup(mirror->authorization, strcspn(mirror->authorization, "\r\n"));
    AUTO_FREE char *stored = !whole && mirror->netrc ? netrc_login(url) : NULL;
    const char *login = stored ? stored : url->login;
    AUTO_FREE char *encoded = login ? url_encode_login(login) : NULL;
    return encoded ? xasprintf("Basic %s", encoded) : NULL;
}

char *mirror_add(struct network_builder *builder, const struct mirror *mirror, bool *relayed)
{
    AUTO_URL url = {0};
    if (!url_parse(mirror->url, &url) || !url_is_http(&url)) {
        /* Whatever is before an "@" may be a login. */
        return xstrdup(strchr(mirror->url, '@') ? "unreadable:" : mirror->url);
    }
    AUTO_FREE char *rule = policy_join_host(url.host, url.port);
    AUTO_FREE char *origin = url_origin(&url);
    AUTO_FREE char *plain = xasprintf("%s%s", origin, url.path);
    AUTO_FREE char *authorization = find_authorization(mirror, &url);
    AUTO_FREE char *header = authorization ? xasprintf("Authorization: %s", authorization) : NULL;
    json_add_string(network_builder_list(builder, "mirrors"), NULL, rule);
    if (mirror->kind) {
        cJSON *index =
            json_add(network_builder_list(builder, "indexes"), NULL, cJSON_CreateObject());
        json_add_string(index, "kind", mirror->kind);
        json_add_string(index, "url", plain);
        json_add_string(index, "header", header);
    }
    if (!header && !mirror->redirects)
        return TAKE(plain);
    if (relayed)
        *relayed = true;
    cJSON *order = cJSON_CreateObject();
    if (authorization) {
        const char *scheme_end = strrchr(authorization, ' ');
        json_add_string(order, "header", header);
        json_add_string(order, "secret", scheme_end ? scheme_end + 1 : authorization);
    }
    json_add_bool(order, "follow", mirror->redirects);
    /* Indexes of these kinds keep their files beside themselves. */
    AUTO_FREE char *index = path_absolute("/", *url.path ? url.path : "/");
    AUTO_FREE char *scope = mirror->kind ? path_parent(index) : xstrdup(index);
    json_add_string(order, "mirror", scope);
    json_add_bool(order, "rewrite", mirror->rewrite);
    return network_builder_relay(builder, &url, order);
}
