#include "agent/terminal/complete.h"

#include "agent/engine/commands.h"
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { SEARCH_MS = 500, MAX_CHOICES = 200 };

static void add_choice(struct strv *choices, const char *path)
{
    struct buf word = {0};
    buf_add_char(&word, '@');
    for (const char *at = path; *at; at++)
        buf_printf(&word, "%s%c", *at == ' ' ? "\\" : "", *at);
    if (text_is_utf8(word.data, word.len) && !strv_contains(choices, word.data))
        strv_add(choices, word.data);
    buf_free(&word);
}

/* Adds the paths in a folder, which is "" or ends in a slash. Those of folders do too. */
static void list_folder(const char *cwd, const char *folder, struct strv *paths)
{
    AUTO_FREE char *absolute = path_absolute(cwd, folder);
    DIR *dir = opendir(absolute);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct stat st;
        bool is_folder = entry->d_type == DT_UNKNOWN
                             ? fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
                                   S_ISDIR(st.st_mode)
                             : entry->d_type == DT_DIR;
        if (!text_is_among(entry->d_name, (const char *[]){".", "..", ".git", NULL}))
            strv_printf(paths, "%s%s%s", folder, entry->d_name, is_folder ? "/" : "");
    }
    if (dir)
        closedir(dir);
}

/* The nearest folders first, for as long as a person will wait. */
static void search(const char *cwd, const char *part, const struct strv *made, struct strv *choices)
{
    AUTO_STRV paths = {0};
    int64_t deadline = clock_deadline(SEARCH_MS);
    strv_extend(&paths, made);
    list_folder(cwd, "", &paths);
    for (size_t i = 0; i < paths.len && choices->len < MAX_CHOICES && clock_left(deadline); i++) {
        const char *path = paths.items[i];
        if (!text_ends_with(path, "/") && strcasestr(path, part))
            add_choice(choices, path);
        else if (text_ends_with(path, "/") && *path != '.' && !strstr(path, "/.") &&
                 !text_ends_with(path, "node_modules/"))
            list_folder(cwd, path, &paths);
    }
}

static void complete_path(const char *typed, const char *cwd, const struct strv *made,
                          struct strv *choices)
{
    AUTO_BUF start = {0};
    for (const char *at = typed; *at; at++)
        buf_add(&start, at, *at != '\\' || at[1] != ' ');
    const char *part = buf_str(&start);
    AUTO_FREE char *folder = xstrndup(part, strrchr(part, '/') ? strrchr(part, '/') + 1 - part : 0);
    AUTO_STRV paths = {0};
    strv_extend(&paths, made);
    list_folder(cwd, folder, &paths);
    FOR_EACH(path, paths.items, paths.len) {
        const char *rest = text_after(*path, part);
        if (rest && choices->len < MAX_CHOICES && (*rest != '.' || !streq(part, folder)))
            add_choice(choices, *path);
    }
    if (!choices->len && *part)
        search(cwd, part, made, choices);
}

const char *complete_word(const char *before, const char *cwd, const struct strv *made,
                          struct strv *choices)
{
    const char *word = before + strlen(before);
    while (word > before && (!strchr(" \t\n", word[-1]) || (word - before > 1 && word[-2] == '\\')))
        word--;
    if (*word == '@')
        complete_path(word + 1, cwd, made, choices);
    for (const struct command *command = commands; command->name; command++)
        if (word == before && *word == '/' && text_after(command->name, word + 1))
            strv_printf(choices, "/%s", command->name);
    strv_sort(choices);
    return word;
}
