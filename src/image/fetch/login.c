#include "image/fetch/login.h"

#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/netrules/url.h"
#include "host/policy/image_key.h"

#include <errno.h>
#include <fcntl.h>

enum { FILE_MAX = 1 << 20, HELPER_TIMEOUT_MS = 120 * 1000 };

/* Docker keeps its own registry's login under this name. */
static const char DOCKER_SERVER[] = "https://index.docker.io/v1/";

static void add_below(struct strv *files, const char *folder, const char *name)
{
    if (folder)
        strv_add_owned(files, path_join(folder, name));
}

/* In the order of containers-auth.json(5). */
static void list_files(struct strv *files)
{
    AUTO_FREE char *home = path_home();
    const char *config = text_env("XDG_CONFIG_HOME"), *docker = text_env("DOCKER_CONFIG");
    add_below(files, text_env("REGISTRY_AUTH_FILE"), "");
    add_below(files, text_env("XDG_RUNTIME_DIR"), "containers/auth.json");
    add_below(files, config ?: home,
              config ? "containers/auth.json" : ".config/containers/auth.json");
    add_below(files, docker ?: home, docker ? "config.json" : ".docker/config.json");
}

/* A key is HOST, HOST/NAMESPACE, or a URL of which only the host counts. */
static char *scope_of(const char *key)
{
    const char *url = text_after(key, "https://") ?: text_after(key, "http://");
    char *scope = url ? xstrndup(url, strcspn(url, "/")) : xstrdup(key);
    if (!streq(scope, "index.docker.io") && !streq(scope, "registry-1.docker.io"))
        return scope;
    free(scope);
    return xstrdup(IMAGE_DEFAULT_REGISTRY);
}

/* The member with the longest scope that holds the repository. */
static const cJSON *find_entry(const cJSON *entries, const char *name)
{
    const cJSON *best = NULL;
    size_t longest = 0;
    for (const cJSON *entry = cJSON_IsObject(entries) ? entries->child : NULL; entry;
         entry = entry->next) {
        AUTO_FREE char *scope = scope_of(entry->string);
        if (strlen(scope) > longest && path_below(name, scope)) {
            best = entry;
            longest = strlen(scope);
        }
    }
    return best;
}

static void take_pair(const char *user, const char *secret, struct login *out)
{
    if (!user || !secret || !*secret)
        return;
    AUTO_FREE char *pair = xasprintf("%s:%s", user, secret);
    if (streq(user, "<token>"))
        out->refresh_token = xstrdup(secret);
    else
        out->basic = url_encode_login(pair);
}

/* A helper fails when it has nothing, and a public image needs no login. */
static void ask_helper(const char *helper, const char *host, struct login *out)
{
    AUTO_FREE char *program = xasprintf("docker-credential-%s", helper);
    AUTO_BUF question = {0};
    AUTO_BUF answer = {0};
    AUTO_JSON *found = NULL;
    AUTO_ERROR cause = {0};
    buf_add_str(&question, streq(host, IMAGE_DEFAULT_REGISTRY) ? DOCKER_SERVER : host);
    const struct process_call call = {.argv = (const char *[]){program, "get", NULL},
                                      .input = &question,
                                      .output = &answer,
                                      .max_output = FILE_MAX,
                                      .timeout_ms = HELPER_TIMEOUT_MS};
    int status = strchr(helper, '/') ? 1 : process_run(&call, &cause);
    if (status < 0)
        remark("going on without a login: %s", cause.message);
    if (status == 0 && json_parse(buf_str(&answer), answer.len, 0, &found, NULL) == 0)
        take_pair(json_get_string(found, "Username"), json_get_string(found, "Secret"), out);
}

static void read_settings(const cJSON *settings, const char *host, const char *name,
                          struct login *out)
{
    const char *helper = cJSON_GetStringValue(find_entry(json_get(settings, "credHelpers"), name))
                             ?: json_get_string(settings, "credsStore");
    if (helper && *helper)
        ask_helper(helper, host, out);
    if (out->basic || out->refresh_token)
        return;
    const cJSON *entry = find_entry(json_get(settings, "auths"), name);
    const char *token = json_get_string(entry, "identitytoken");
    AUTO_FREE char *pair = url_decode_login(json_get_string(entry, "auth") ?: "");
    if (token && *token)
        out->refresh_token = xstrdup(token);
    else if (strchr(pair, ':'))
        out->basic = url_encode_login(pair);
    else
        take_pair(json_get_string(entry, "username"), json_get_string(entry, "password"), out);
}

int login_find(const char *host, const char *repository, struct login *out, struct error *err)
{
    AUTO_STRV files = {0};
    AUTO_FREE char *name = path_join(host, repository);
    list_files(&files);
    for (size_t i = 0; i < files.len && !out->origin; i++) {
        AUTO_JSON *settings = NULL;
        AUTO_ERROR cause = {0};
        if (json_read_file(AT_FDCWD, files.items[i], FILE_MAX, &settings, &cause) < 0 &&
            cause.code != ENOENT && cause.code != EACCES && cause.code != ENOTDIR)
            return error_move(err, &cause);
        read_settings(settings, host, name, out);
        if (out->basic || out->refresh_token)
            out->origin = xstrdup(files.items[i]);
    }
    return 0;
}

void login_free(struct login *login)
{
    free(login->basic);
    free(login->refresh_token);
    free(login->origin);
    *login = (struct login){0};
}
