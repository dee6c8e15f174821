#include "host/egress/config/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

enum { FOLDER_FILES_MAX = 512 };

static const char *const FILE_VARIABLES[] = {
    "SSL_CERT_FILE",  "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",   "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO", "PIP_CERT",       "CARGO_HTTP_CAINFO",    "NIX_SSL_CERT_FILE",
    "AWS_CA_BUNDLE",  "DENO_CERT",      "CODEX_CA_CERTIFICATE",
};

/* Only the certificates go into the jail, since such a file may hold a private key as well. */
static int copy_certificates(struct network_builder *builder, const char *path, const char *target,
                             struct error *err)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----", end[] = "-----END CERTIFICATE-----";
    AUTO_BUF content = {0};
    AUTO_BUF kept = {0};
    if (fs_read_file(AT_FDCWD, path, NETWORK_SETTINGS_MAX, &content, err) < 0)
        return -1;
    for (const char *at = buf_str(&content), *stop;
         (at = strstr(at, begin)) && (stop = strstr(at, end)); at = stop)
        buf_printf(&kept, "%.*s%s\n", (int)(stop - at), at, end);
    if (!kept.len)
        return error_set(err, "%s holds no certificate in PEM form", path);
    network_builder_file(builder, target, kept.data, 0444);
    return 0;
}

void network_trust_file(struct network_builder *builder, const char *variable, const char *path)
{
    if (!path)
        return;
    AUTO_ERROR err = {0};
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *copy = xasprintf(NETWORK_FILES "/%s.pem", variable);
    struct stat st;
    bool shown = real && network_builder_shows(builder, real) && stat(real, &st) == 0 &&
                 S_ISREG(st.st_mode) && access(real, R_OK) == 0;
    if (!shown && (copy_certificates(builder, path, copy, &err) < 0 || !real)) {
        remark("%s is not passed on: %s", variable, err.message);
        return;
    }
    network_builder_env(builder, variable, shown ? real : copy);
    cJSON *files = network_builder_list(builder, "trust");
    AUTO_FREE char *escaped = text_escape_path(real);
    for (const cJSON *known = files->child; known; known = known->next)
        if (streq(known->valuestring, escaped))
            return;
    json_add_string(files, NULL, escaped);
}

static void trust_folder(struct network_builder *builder, const char *folder, struct strv *inside)
{
    AUTO_FREE char *real = realpath(folder, NULL);
    AUTO_STRV names = {0};
    if (real && network_builder_shows(builder, real)) {
        strv_add(inside, real);
        return;
    }
    if (fs_list(AT_FDCWD, folder, &names, NULL) < 0)
        return;
    AUTO_FREE char *copy = xasprintf(NETWORK_FILES "/certs.%zu", inside->len);
    for (size_t i = 0, copied = 0; i < names.len && copied < FOLDER_FILES_MAX; i++) {
        AUTO_FREE char *from = path_join(folder, names.items[i]);
        AUTO_FREE char *to = path_join(copy, names.items[i]);
        /* OpenSSL reads only the names that are made from a hash. */
        if (fnmatch("????????.[0-9]", names.items[i], 0) == 0)
            copied += copy_certificates(builder, from, to, NULL) == 0;
    }
    strv_add(inside, copy);
}

void network_trust_environment(struct network_builder *builder)
{
    for (size_t i = 0; i < ARRAY_LEN(FILE_VARIABLES); i++)
        network_trust_file(builder, FILE_VARIABLES[i], text_env(FILE_VARIABLES[i]));

    const char *list = text_env("SSL_CERT_DIR");
    AUTO_STRV folders = {0};
    AUTO_STRV inside = {0};
    if (list)
        strv_split(&folders, list, strlen(list), ':');
    for (size_t i = 0; i < folders.len; i++)
        trust_folder(builder, folders.items[i], &inside);
    AUTO_FREE char *joined = inside.len ? strv_join(&inside, ":") : NULL;
    network_builder_env(builder, "SSL_CERT_DIR", joined);
}
