#include "common/base/install.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <fcntl.h>

enum { DATA_FILE_MAX = 4 << 20 };

/* The build leaves a link to the source tree beside the programs, and the install does not. Returns
 * the build folder, or NULL when installed. */
static char *build_tree(char **source)
{
    AUTO_FREE char *self = fs_read_link(AT_FDCWD, "/proc/self/exe");
    if (!self)
        return NULL;
    AUTO_FREE char *folder = path_parent(self);
    AUTO_FREE char *link = path_join(folder, ".source");
    AUTO_FREE char *target = fs_read_link(AT_FDCWD, link);
    if (!target)
        return NULL;
    if (source)
        *source = path_absolute(folder, target);
    return TAKE(folder);
}

char *install_program(const char *name)
{
    AUTO_FREE char *build = build_tree(NULL);
    const char *installed = streq(name, "cordon") ? CORDON_BINDIR : CORDON_LIBEXECDIR;
    return path_join(build ? build : installed, name);
}

char *install_data(const char *name)
{
    AUTO_FREE char *source = NULL;
    free(build_tree(&source));
    return path_join(source ? source : CORDON_DATADIR, name);
}

char *install_grammars(void)
{
    AUTO_FREE char *build = build_tree(NULL);
    return path_join(build ? build : CORDON_LIBDIR, "grammars");
}

int install_read_data(const char *name, struct buf *out, struct error *err)
{
    AUTO_FREE char *path = install_data(name);
    if (fs_read_file(AT_FDCWD, path, DATA_FILE_MAX, out, err) < 0)
        return error_hint(err, "this file comes with cordon; install cordon again");
    return 0;
}
