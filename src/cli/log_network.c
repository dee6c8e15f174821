#include "cli/log_network.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/netrules/protocol.h"
#include "common/netrules/rule.h"
#include "host/options/print.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

static int add_decisions(const struct box *box, const char *suffix, cJSON *list, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" NETWORK_LOG "%s", box_folder(box), suffix);
    AUTO_ERROR cause = {0};
    AUTO_BUF content = {0};
    AUTO_STRV lines = {0};
    if (fs_read_file(AT_FDCWD, path, 2 * NETWORK_LOG_MAX, &content, &cause) < 0)
        return cause.code == ENOENT ? 0 : error_move(err, &cause);
    strv_split(&lines, buf_str(&content), content.len, '\n');
    /* The last line may be torn, or still being written. */
    for (size_t i = 0; i < lines.len; i++) {
        cJSON *entry = NULL;
        if (json_parse(lines.items[i], strlen(lines.items[i]), 0, &entry, NULL) == 0)
            json_add(list, NULL, entry);
    }
    return 0;
}

static const char *text_of(const cJSON *entry, const char *name)
{
    return json_get_string(entry, name) ? json_get_string(entry, name) : "";
}

static void print_decision(const cJSON *entry)
{
    AUTO_FREE char *host =
        policy_join_host(text_of(entry, "host"), (int)json_get_int(entry, "port", 0));
    const char *detail = text_of(entry, json_get(entry, "reason") ? "reason" : "address");
    AUTO_FREE char *line =
        xasprintf("%s  %-7s  %-7s  %s%s%s", text_of(entry, "time"), text_of(entry, "decision"),
                  text_of(entry, "via"), host, *detail ? "  " : "", detail);
    AUTO_FREE char *shown = text_printable_name(line);
    puts(shown);
}

int cli_print_network_log(const struct box *box, bool json, struct error *err)
{
    AUTO_JSON *report = cJSON_CreateObject();
    cJSON *list = json_add(report, "decisions", cJSON_CreateArray());
    if (add_decisions(box, NETWORK_LOG_OLDER, list, err) < 0 ||
        add_decisions(box, "", list, err) < 0)
        return -1;
    if (json)
        cli_print_json(report);
    for (const cJSON *entry = list->child; entry && !json; entry = entry->next)
        print_decision(entry);
    return 0;
}
