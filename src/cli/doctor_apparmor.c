#include "cli/doctor.h"

#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/text.h"

/* AppArmor matches the path with its links resolved, and reads it as a pattern. Whatever is not
 * plainly harmless goes in as an octal escape. */
static void add_folder_of(struct buf *out, const char *program)
{
    AUTO_FREE char *path = install_program(program);
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *real = realpath(folder, NULL);
    for (const unsigned char *byte = (const void *)(real ? real : folder); *byte; byte++)
        buf_printf(out, *byte < ' ' || strchr("\"\\*?[]{}^@,", *byte) ? "\\%03o" : "%c", *byte);
}

int doctor_apparmor_profile(struct buf *out, struct error *err)
{
    AUTO_BUF template = {0};
    if (install_read_data("data/apparmor.in", &template, err) < 0)
        return -1;
    for (const char *at = buf_str(&template), *rest; *at; at = rest) {
        if ((rest = text_after(at, "@bindir@"))) {
            add_folder_of(out, "cordon");
        } else if ((rest = text_after(at, "@pkglibexecdir@"))) {
            add_folder_of(out, "cordon-agent");
        } else {
            buf_add_char(out, *at);
            rest = at + 1;
        }
    }
    return 0;
}
