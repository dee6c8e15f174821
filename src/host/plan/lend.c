#include "host/plan/lend.h"

#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/wire/helper.h"
#include "common/wire/tool.h"

#include <link.h>
#include <unistd.h>

#define LENT_BIN "/run/cordon/bin"

static const char *const UTILITIES[] = {
    "sh",   "awk",   "base64", "cat",  "chmod", "cut",    "dirname", "env",
    "find", "grep",  "head",   "ls",   "mkdir", "mkfifo", "mv",      "rm",
    "sed",  "sleep", "sort",   "tail", "touch", "tr",     "wc",      "xargs",
};
/* Not the user's PATH, where a name may be a script of a version manager. */
static const char *const SYSTEM_FOLDERS[] = {"/usr/bin", "/bin", "/usr/local/bin",
                                             "/run/current-system/sw/bin"};

/* The first object is the program itself. */
static int find_loader(struct dl_phdr_info *object, size_t size, void *out)
{
    (void)size;
    FOR_EACH(header, object->dlpi_phdr, object->dlpi_phnum)
        if (header->p_type == PT_INTERP)
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            *(const char **)out = (const char *)(object->dlpi_addr + header->p_vaddr);
    return 1;
}

static void show(struct jail_plan *plan, const char *name, const char *source)
{
    AUTO_FREE char *target = path_join(SANDBOX_LENT, name);
    AUTO_FREE char *real = realpath(source, NULL);
    const struct jail_mount *there = jail_plan_mount_at(plan, target);
    if (real && (!there || !streq(there->target, target)))
        jail_plan_add(plan, JAIL_MOUNT_READ_ONLY, target, real);
}

/* The loaders of glibc and musl both list "NAME => PATH (ADDRESS)". */
static int lend(struct jail_plan *plan, const char *program, struct error *err)
{
    const char *loader = program;
    dl_iterate_phdr(find_loader, (void *)&loader);
    AUTO_STRV env = {0};
    AUTO_STRV lines = {0};
    AUTO_BUF listing = {0};
    helper_environment(NULL, &env);
    strv_add(&env, "LC_ALL=C");
    const struct process_call call = {.argv = (const char *[]){loader, "--list", program, NULL},
                                      .env = (const char *const *)env.items,
                                      .output = &listing};
    int status = process_run(&call, err);
    if (status != 0)
        return status < 0 ? -1 : error_set(err, "cannot find the libraries that %s needs", program);
    strv_split(&lines, buf_str(&listing), listing.len, '\n');
    FOR_EACH(line, lines.items, lines.len) {
        char *arrow = strstr(*line, " => /"), *address = strrchr(*line, ' ');
        if (!arrow || address < arrow + strlen(" => /"))
            continue;
        *arrow = *address = '\0';
        if (!strchr(*line, '/'))
            show(plan, *line + strspn(*line, " \t"), arrow + strlen(" => "));
    }
    show(plan, path_name(SANDBOX_LOADER), loader);
    show(plan, path_name(program), program);
    return 0;
}

int plan_lend(struct jail_plan *plan, const char *program, struct strv *argv, struct error *err)
{
    strv_add_all(argv, (const char *[]){SANDBOX_LOADER, "--library-path", SANDBOX_LENT, NULL});
    strv_printf(argv, SANDBOX_LENT "/%s", path_name(program));
    return lend(plan, program, err);
}

static void put_script(struct jail_plan *plan, const char *path)
{
    AUTO_BUF script = {0};
    buf_printf(&script, "#!" SANDBOX_LOADER " " SANDBOX_LENT "/%s\n", path_name(SANDBOX_TOOL));
    jail_plan_put_file(plan, path, &script, 0555);
}

/* What the host lacks, the jail does without. */
static void lend_from_system(struct jail_plan *plan, const char *name)
{
    FOR_EACH(folder, SYSTEM_FOLDERS, ARRAY_LEN(SYSTEM_FOLDERS)) {
        AUTO_FREE char *program = path_join(*folder, name);
        AUTO_FREE char *script = path_join(LENT_BIN, name);
        if (access(program, X_OK) == 0 && lend(plan, program, NULL) == 0) {
            put_script(plan, script);
            return;
        }
    }
}

void plan_lend_path(struct jail_plan *plan)
{
    AUTO_FREE char *path =
        xasprintf("%s:" LENT_BIN, jail_plan_get_env(plan, "PATH") ?: "/usr/bin:/bin");
    jail_plan_set_env(plan, "PATH", path);
}

int plan_lend_tools(struct jail_plan *plan, const char *tool, const char *missing_shell,
                    struct error *err)
{
    /* A folder that is sealed, since cordon-tool would load any library that a command put there.
     */
    jail_plan_add(plan, JAIL_MOUNT_MASK, SANDBOX_LENT, NULL);
    if (lend(plan, tool, err) < 0)
        return -1;
    put_script(plan, SANDBOX_TOOL);
    lend_from_system(plan, "git");
    FOR_EACH(name, UTILITIES, missing_shell ? ARRAY_LEN(UTILITIES) : 0)
        lend_from_system(plan, *name);
    const struct jail_mount *around =
        missing_shell ? jail_plan_mount_at(plan, missing_shell) : NULL;
    if (around && streq(around->target, "/") && path_is_plain(missing_shell + 1))
        put_script(plan, missing_shell);
    plan_lend_path(plan);
    return 0;
}
