/* The text of build files, on its way into a replica and back. */
#include "host/box/replica/relocate.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t len)
{
    AUTO_JAIL_PLAN plan = {.root = xstrdup("/h/state/root")};
    plan_add_volume(&plan, "workspace", "/h/p", "/h/p");
    plan_add_volume(&plan, "home", "/h", NULL);
    jail_plan_add(&plan, JAIL_MOUNT_READ_ONLY, "/h/tool", "/h/tool");
    jail_plan_add(&plan, JAIL_MOUNT_LINK, "/h/loop", "loop");
    AUTO_BUF text = {0};
    AUTO_BUF moved = {0};
    buf_add(&text, bytes, strnlen(bytes, len));
    relocate_to_replica(&plan, &text, &moved);
    relocate_from_replica(plan.root, &moved);
    assert(strstr(buf_str(&text), plan.root) || buf_equal(&text, &moved));
}
