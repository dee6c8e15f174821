/* The jail's own account and resolver files. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <grp.h>
#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#define APT_SETTINGS "/run/cordon/apt.conf"

/* Where the host has a link, as WSL and systemd do for resolv.conf, the file goes to its target. */
static void put(struct plan_builder *builder, const char *path, const struct buf *content)
{
    AUTO_FREE char *real = plan_host_mount(builder, path)
                               ? plan_resolve(builder, path, &builder->links)
                               : xstrdup(path);
    if (!real || plan_in_project(builder, real))
        return;
    const struct jail_mount *around = jail_plan_mount_at(builder->plan, real);
    struct stat st;
    /* A read-only bind offers no way to make a mount point. */
    if (!around || around->kind == JAIL_MOUNT_TMPFS || around->kind == JAIL_MOUNT_VOLUME ||
        (around->kind == JAIL_MOUNT_READ_ONLY && stat(real, &st) == 0 && S_ISREG(st.st_mode)))
        jail_plan_put_file(builder->plan, real, content, 0644);
}

static void put_text(struct plan_builder *builder, const char *path, const char *text)
{
    AUTO_BUF content = {0};
    buf_add_str(&content, text);
    put(builder, path, &content);
}

/* The field of a line of passwd or group, counted from 0. It ends at a colon or with the line. */
static const char *find_field(const char *line, int index)
{
    while (index-- && *(line += strcspn(line, ":\n")) == ':')
        line++;
    return line;
}

static char *field(const char *line, int index)
{
    line = find_field(line, index);
    return xstrndup(line, strcspn(line, ":\n"));
}

/* Returns the file's line for the id, or NULL. `images` is the file in an image. If the jail would
 * see the file, the other lines go to `others`. The name service is not asked: it is slow to load,
 * and out of the jail's reach. */
static char *find_entry(const struct plan_builder *builder, const char *path, const char *images,
                        unsigned id, struct buf *others)
{
    AUTO_BUF text = {0};
    if (images)
        buf_add_str(&text, images);
    else
        fs_read_regular(path, &text, NULL);
    buf_add_char(&text, '\n');
    AUTO_FREE char *wanted = xasprintf("%u:", id);
    bool visible = images || plan_host_mount(builder, path);
    char *found = NULL;
    for (const char *line = text.data, *end; (end = strchr(line, '\n')); line = end + 1) {
        if (!found && text_after(find_field(line, 2), wanted))
            found = xstrndup(line, (size_t)(end - line));
        else if (visible && end > line)
            buf_add(others, line, (size_t)(end - line) + 1);
    }
    return found;
}

static bool fits_field(const char *text)
{
    return text && *text && !strpbrk(text, ":\n");
}

static char *name_without_entry(uid_t id)
{
    if (id == 0)
        return xstrdup("root");
    const struct passwd *user = getpwuid(geteuid());
    const char *names[] = {user ? user->pw_name : NULL, getenv("USER"), getenv("LOGNAME")};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (fits_field(names[i]) && !streq(names[i], "root"))
            return xstrdup(names[i]);
    return xstrdup("user");
}

/* Java and ssh take the home from here, not from HOME. Returns the user's name. */
static char *add_user(struct plan_builder *builder)
{
    AUTO_BUF text = {0};
    const char *images = builder->site->image.passwd;
    bool as_root = builder->policy->as_root;
    uid_t id = as_root ? 0 : geteuid();
    AUTO_FREE char *entry = find_entry(builder, "/etc/passwd", images, id, &text);
    char *name = entry ? field(entry, 0) : name_without_entry(id);
    AUTO_FREE char *home = field(entry ? entry : "", 5);
    if (streq(home, builder->plan->home) && (images || plan_host_mount(builder, "/etc/passwd")))
        return name;
    AUTO_FREE char *about = field(entry ? entry : "", 4);
    AUTO_FREE char *shell = field(entry ? entry : "", 6);
    buf_printf(&text, "%s:x:%u:%u:%s:%s:%s\n", name, id, as_root ? 0 : getegid(), about,
               fits_field(builder->plan->home) ? builder->plan->home : "/tmp",
               *shell ? shell : "/bin/sh");
    put(builder, "/etc/passwd", &text);
    return name;
}

static void add_group(struct plan_builder *builder, const char *user)
{
    AUTO_BUF text = {0};
    const char *images = builder->site->image.group;
    gid_t id = builder->policy->as_root ? 0 : getegid();
    AUTO_FREE char *entry = find_entry(builder, "/etc/group", images, id, &text);
    if (entry && (images || plan_host_mount(builder, "/etc/group")))
        return;
    const struct group *group = entry ? NULL : getgrgid(id);
    AUTO_FREE char *name =
        entry ? field(entry, 0)
              : xstrdup(group && fits_field(group->gr_name) ? group->gr_name : user);
    buf_printf(&text, "%s:x:%u:\n", name, id);
    put(builder, "/etc/group", &text);
}

void plan_add_identity(struct plan_builder *builder)
{
    AUTO_FREE char *user = add_user(builder);
    add_group(builder, user);
    const char *variables[] = {"USER", "LOGNAME"};
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (!jail_plan_get_env(builder->plan, variables[i]))
            jail_plan_set_env(builder->plan, variables[i], user);

    /* apt would check that it has really become another user. */
    if (builder->policy->as_root && !jail_plan_get_env(builder->plan, "APT_CONFIG")) {
        put_text(builder, APT_SETTINGS, "APT::Sandbox::User \"root\";\n");
        jail_plan_set_env(builder->plan, "APT_CONFIG", APT_SETTINGS);
    }

    struct utsname machine = {0};
    uname(&machine);
    AUTO_FREE char *hosts = xasprintf("127.0.0.1 localhost\n127.0.0.1 cordon\n127.0.0.1 %s\n"
                                      "::1 localhost ip6-localhost ip6-loopback\n",
                                      machine.nodename);
    put_text(builder, "/etc/hosts", hosts);
    /* Nothing listens there, so a look-up fails at once. */
    put_text(builder, "/etc/resolv.conf", "nameserver 127.0.0.1\noptions attempts:1 timeout:1\n");
    if (!builder->site->image.volume && !plan_host_mount(builder, "/etc/nsswitch.conf"))
        put_text(builder, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
}
