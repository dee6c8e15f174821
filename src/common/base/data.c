#include "common/base/data.h"

#include "common/base/install.h"
#include "common/base/path.h"

#include <fcntl.h>
#include <string.h>

enum { MAX_FILE = 1 << 20 };

int data_load(const char *name, cJSON **out, struct error *err)
{
    AUTO_FREE char *path = install_data(name);
    if (json_read_file(AT_FDCWD, path, MAX_FILE, out, err) < 0)
        return error_hint(err, "this file comes with cordon; mend it or install cordon again");
    return 0;
}

bool data_glob_matches(const char *glob, const char *path)
{
    return path_matches(glob, strchr(glob, '/') ? path : path_name(path), false);
}

bool data_matches(const cJSON *globs, const char *path)
{
    const cJSON *glob;
    cJSON_ArrayForEach(glob, globs)
        if (cJSON_IsString(glob) && data_glob_matches(glob->valuestring, path))
            return true;
    return false;
}
