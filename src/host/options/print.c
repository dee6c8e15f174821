#include "host/options/print.h"

#include "common/base/clock.h"
#include "common/base/units.h"

#include <stdio.h>

void cli_print_json(const cJSON *item)
{
    AUTO_BUF line = {0};
    json_print(&line, item);
    puts(buf_str(&line));
}

char *cli_format_age(int64_t time)
{
    int64_t seconds = clock_wall_ns() / 1000000000 - time;
    if (seconds < 1)
        return xstrdup("just now");
    int64_t unit = seconds < 60 ? 1 : seconds < 3600 ? 60 : seconds < 86400 ? 3600 : 86400;
    AUTO_FREE char *duration = units_format_duration(seconds / unit * unit * 1000);
    return xasprintf("%s ago", duration);
}

bool cli_confirm(const char *question)
{
    fflush(stdout);
    fprintf(stderr, "%s [y/N] ", question);
    int answer = getchar();
    for (int rest = answer; rest != '\n' && rest != EOF;)
        rest = getchar();
    return answer == 'y' || answer == 'Y';
}
