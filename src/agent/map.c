/* Source files are untrusted, so cordon-tool parses them in a jail. That runs on a throwaway fork,
 * which works while the box is busy and adds nothing to it. */
#include "agent/embedder.h"
#include "agent/retrieval/retrieval.h"
#include "common/base/fd.h"
#include "common/base/json.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { QUERY_MAX = 16 << 20, OUTPUT_MAX = 1 << 30 };

static const struct cli_option options[] = {
    {"file", 'f', "FILE", "read the query from FILE; '-' is standard input"},
    {"tokens", 0, "N", "print at most N tokens (default 2000)"},
    {"explain", 0, NULL, "as --json, with the signals behind each score"},
    CLI_EMBED_OPTIONS,
    {"embed-all", 0, NULL, "embed the whole project, not only the best candidates"},
    {0},
};

static int read_query(const struct cli_args *args, struct buf *query, struct error *err)
{
    const char *name = cli_value(args, "file");
    AUTO_FREE char *words = strv_join(&args->operands, " ");
    if (name && args->operands.len)
        return error_usage(err, "give the query as an argument or with --file, not both");
    if (!name && !streq(words, "-")) {
        buf_add_str(query, words);
        return 0;
    }
    bool standard = !name || streq(name, "-");
    AUTO_FD file = standard ? -1 : open(name, O_RDONLY | O_CLOEXEC);
    if ((standard || file >= 0) &&
        fd_read_all(standard ? STDIN_FILENO : file, query, QUERY_MAX) == 0) {
        json_decode_file(query);
        return 0;
    }
    if (errno == EFBIG)
        return error_usage(err, "the query is longer than %d MiB", QUERY_MAX >> 20);
    return error_usage(err, "cannot read the query from %s: %s", standard ? "standard input" : name,
                       strerror(errno));
}

static int make_options(const struct cli_args *args, struct strv *argv, struct error *err)
{
    strv_add(argv, "--root=.");
    const char *text = cli_value(args, "tokens");
    int64_t tokens;
    if (text && units_parse_int(text, 1, INT32_MAX, &tokens, err) < 0)
        return error_wrap(err, "--tokens");
    if (text)
        strv_printf(argv, "--tokens=%s", text);
    if (cli_flag(args, "explain") || cli_flag(args, "json"))
        strv_add(argv, cli_flag(args, "explain") ? "--explain" : "--json");
    if (remark_is_quiet())
        strv_add(argv, "--quiet");
    return 0;
}

/* Leaves `*out` NULL if the map is that of the host's files. */
static int open_box(const struct cli_args *args, struct box **out, struct error *err)
{
    AUTO_ERROR cause = {0};
    if (cli_open_box(args, 0, out, &cause) < 0 &&
        (cause.code != ENOENT || !cli_box_is_default(args)))
        return error_move(err, &cause);
    return 0;
}

/* JSON comes as one line in which only what might drive a terminal needs another escape. */
static void add_safe_json(struct buf *out, const struct buf *json)
{
    for (size_t at = 0; at < json->len;) {
        uint32_t code = 0xfffd;
        size_t size = text_utf8_char(json->data + at, json->len - at, &code);
        if (!size || (code < ' ' && code != '\n') || (code >= 0x7f && code < 0xa0))
            buf_printf(out, "\\u%04x", (unsigned)code);
        else
            buf_add(out, json->data + at, size);
        at += size ? size : 1;
    }
}

static int print_map(const struct cli_args *args, const struct buf *map, struct error *err)
{
    if (!map->len)
        remark("no source file %s", cli_value(args, "tokens") ? "fits" : "was found");
    AUTO_BUF text = {0};
    if (cli_flag(args, "explain") || cli_flag(args, "json"))
        add_safe_json(&text, map);
    else
        text_add_printable(&text, buf_str(map), map->len);
    if (fd_write_all(STDOUT_FILENO, text.data, text.len) < 0)
        return error_sys(err, "cannot write the map");
    return 0;
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_BUF query = {0};
    AUTO_STRV argv = {0};
    AUTO_WORKSPACE workspace = {0};
    AUTO_POLICY policy = {0};
    AUTO_EMBEDDER *embedder = NULL;
    AUTO_BOX *box = NULL;
    AUTO_RETRIEVAL_JAIL jail = {0};
    if (read_query(args, &query, err) < 0 || cli_find_workspace(args, &workspace, err) < 0 ||
        make_options(args, &argv, err) < 0 ||
        cli_load_policy(args, &workspace, "default", &policy, err) < 0 ||
        cli_read_embedder(args, &policy, &embedder, err) < 0 || open_box(args, &box, err) < 0 ||
        retrieval_jail_open(&workspace, box, &policy, &jail, err) < 0)
        return -1;

    AUTO_RETRIEVAL *retrieval = retrieval_new(jail.box, &policy, embedder);
    AUTO_JSON *arguments = cJSON_CreateObject();
    AUTO_BUF map = {0};
    json_add_bytes(arguments, "query", buf_str(&query), query.len);
    const struct retrieval_call call = {
        .sandbox = jail.sandbox,
        .name = "map",
        .options = (const char *const *)argv.items,
        .arguments = arguments,
        .input = &query,
        .cwd = workspace.root,
        .max_bytes = OUTPUT_MAX,
        .shows_progress = true,
        .timeout_ms = policy.limits.timeout_ms,
    };
    int status = retrieval_answer(retrieval, &call, &map, err);
    if (status > 0)
        return error_set(err, "cannot make the map: %s", map.len ? map.data : "cordon-tool failed");
    return status < 0 ? -1 : print_map(args, &map, err);
}

const struct cli_command cli_map = {
    .name = "map",
    .operands = "[QUERY...]",
    .summary = "Print a skeleton of the code, with what matters most to the query first.",
    .options = options,
    .jail_options = cli_jail_options,
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .run = run,
};
