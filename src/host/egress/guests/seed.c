#include "host/egress/guests/seed.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/secrets/guest_scrub.h"
#include "host/secrets/settings.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

static const char *const LEFT_OUT[] = {
    ".git",   "node_modules", ".env",   ".env.*", "*.env", "auth.json", "*credentials*",
    ".netrc", ".npmrc",       "id_rsa", "id_e*",  "*.pem", "*.key",
};

struct copy {
    struct guest_scrub scrub;
    size_t files;
};

static struct guest_scrub scrub_for(const struct network_builder *builder, const cJSON *seed)
{
    return (struct guest_scrub){&builder->policy->host.secret_names, &builder->secrets, seed};
}

/* `name` says which format it is. */
static bool read_clean(const struct guest_scrub *scrub, const char *path, const char *name,
                       struct buf *content)
{
    AUTO_ERROR err = {0};
    if (fs_read_file(AT_FDCWD, path, NETWORK_SETTINGS_MAX, content, &err) == 0 &&
        guest_scrub(scrub, name, content, &err) == 0)
        return true;
    remark("%s is not copied for the guest: %s", path, err.message);
    return false;
}

static int write_file(const char *path, const char *bytes, size_t len, mode_t mode,
                      struct error *err)
{
    AUTO_FREE char *parent = path_parent(path);
    if (fs_make_folders(AT_FDCWD, parent, 0700, err) < 0)
        return -1;
    return fs_replace_file(AT_FDCWD, path, bytes, len, mode, false, err);
}

static bool is_left_out(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(LEFT_OUT); i++)
        if (fnmatch(LEFT_OUT[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* Links are followed: they are the user's own, and dotfile managers make many. */
static int copy_tree(struct copy *copy, const char *from, const char *to, int depth,
                     struct error *err)
{
    struct stat st;
    AUTO_BUF content = {0};
    AUTO_STRV names = {0};
    if (stat(from, &st) < 0 || ++copy->files > GUEST_SEED_FILES)
        return 0;
    if (S_ISREG(st.st_mode) && read_clean(&copy->scrub, from, from, &content))
        return write_file(to, buf_str(&content), content.len, 0600 | (st.st_mode & 0100), err);
    if (!S_ISDIR(st.st_mode) || depth == GUEST_SEED_DEPTH ||
        fs_list(AT_FDCWD, from, &names, NULL) < 0)
        return 0;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *inner_from = path_join(from, names.items[i]);
        AUTO_FREE char *inner_to = path_join(to, names.items[i]);
        if (!is_left_out(names.items[i]) &&
            copy_tree(copy, inner_from, inner_to, depth + 1, err) < 0)
            return -1;
    }
    return 0;
}

static char *source_of(const cJSON *seed, mode_t type)
{
    const char *pattern = json_get_string(seed, "from");
    AUTO_FREE char *path = pattern ? settings_path(NULL, pattern) : NULL;
    struct stat st;
    return path && stat(path, &st) == 0 && (st.st_mode & S_IFMT) == type ? TAKE(path) : NULL;
}

char *guest_seed_text(const struct network_builder *builder, const cJSON *seed)
{
    struct guest_scrub scrub = scrub_for(builder, seed);
    const char *name = json_get_string(seed, "to");
    AUTO_FREE char *from = source_of(seed, S_IFREG);
    AUTO_BUF content = {0};
    if (from && read_clean(&scrub, from, name, &content))
        return buf_take(&content);
    if (!cJSON_IsObject(json_get(seed, "add")))
        return NULL;
    buf_truncate(&content, 0);
    json_print(&content, json_get(seed, "add"));
    return buf_take(&content);
}

int guest_seed_copy(const struct network_builder *builder, const cJSON *seed, const char *to,
                    struct error *err)
{
    AUTO_FREE char *folder = source_of(seed, S_IFDIR);
    if (!folder) {
        AUTO_FREE char *file = source_of(seed, S_IFREG);
        AUTO_FREE char *text = guest_seed_text(builder, seed);
        mode_t mode = file && access(file, X_OK) == 0 ? 0700 : 0600;
        return text ? write_file(to, text, strlen(text), mode, err) : 0;
    }
    struct copy copy = {scrub_for(builder, seed)};
    int result = copy_tree(&copy, folder, to, 0, err);
    if (copy.files > GUEST_SEED_FILES)
        remark("only %d files of %s are copied for the guest", GUEST_SEED_FILES, folder);
    return result;
}
