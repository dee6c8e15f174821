/* cordon-tool: the model's file tools, as an ordinary command that runs inside the jail.
 *
 *   cordon-tool TOOL     reads the tool's JSON arguments on stdin and prints its answer;
 *                        status 1 is an error for the model to read
 *   cordon-tool ACTION   does a job for cordon itself, from stdin to stdout
 *   cordon-tool detach   see tool/detach/detach.h
 *   cordon-tool check    see tool/report/check.h
 */
#include "common/base/fd.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/wire/retrieval.h"
#include "common/wire/tool.h"
#include "tool/detach/detach.h"
#include "tool/files/search.h"
#include "tool/index/tools.h"
#include "tool/lsp/lsp.h"
#include "tool/mcp/client.h"
#include "tool/report/check.h"
#include "tool/services/services.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const struct files_tool *const tools[] = {
    &files_view_tool, &files_write_tool, &files_edit_tool,   &files_patch_tool,
    &files_grep_tool, &files_list_tool,  &index_symbol_tool, &index_map_tool,
};

static const struct action {
    const char *name;
    int (*run)(const struct files_context *context, const struct buf *input, struct buf *out,
               struct error *err);
} actions[] = {
    {"map", index_map},
    {"functions", index_functions},
    {"index", index_fill_cache},
    {"parsers", index_report_parsers},
    {"lsp-question", lsp_question},
    {"lsp-answer", lsp_answer},
    {"lsp-servers", lsp_report_servers},
    {"mcp", mcp_request},
    {"services", services_keep_up},
};

static const char usage[] = "cordon-tool [--root DIR] [--max-bytes N] [--tokens N] [--cache DIR]\n"
                            "    [--grammars DIR] [--json] [--explain] [--quiet] [--ask-index]\n"
                            "    [--vectors FILE --query-vector HEX [--ask-texts]] TOOL|ACTION";

struct options {
    const struct files_tool *tool; /* one of these two is set */
    const struct action *action;
    const char *root, *grammars;
    int64_t max_bytes;
    int64_t tokens;
    struct index_settings index;
};

static int take_option(int letter, const char *given, struct options *out, struct error *err)
{
    switch (letter) {
    case 'm':
        return units_parse_int(optarg, FILES_ANSWER_MIN, INT32_MAX, &out->max_bytes, err);
    case 't':
        return units_parse_int(optarg, 1, INT32_MAX, &out->tokens, err);
    case 'r':
        out->root = optarg;
        return 0;
    case 'c':
        out->index.cache = optarg;
        return 0;
    case 'g':
        out->grammars = optarg;
        return 0;
    case 'j':
    case 'e':
        out->index.form = letter == 'j' ? INDEX_MAP_JSON : INDEX_MAP_EXPLAINED;
        return 0;
    case 'v':
        out->index.vectors = optarg;
        return 0;
    case 'Q':
        out->index.query_vector = optarg;
        return 0;
    case 'I':
        out->index.asks_index = true;
        return 0;
    case 'T':
        out->index.asks_texts = true;
        return 0;
    case 'q':
        remark_set_quiet(true);
        return 0;
    default:
        return error_usage(err, "cannot use the option %s", given);
    }
}

static int parse_options(int argc, char **argv, struct options *out, struct error *err)
{
    static const struct option known[] = {
        {"root", required_argument, NULL, 'r'},
        {"max-bytes", required_argument, NULL, 'm'},
        {"tokens", required_argument, NULL, 't'},
        {"cache", required_argument, NULL, 'c'},
        {"grammars", required_argument, NULL, 'g'},
        {"json", no_argument, NULL, 'j'},
        {"explain", no_argument, NULL, 'e'},
        {"vectors", required_argument, NULL, 'v'},
        {"query-vector", required_argument, NULL, 'Q'},
        {"ask-index", no_argument, NULL, 'I'},
        {"ask-texts", no_argument, NULL, 'T'},
        {"quiet", no_argument, NULL, 'q'},
        {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, ":", known, NULL)) >= 0;)
        if (take_option(letter, argv[optind - 1], out, err) < 0)
            return -1;
    if (optind + 1 != argc)
        return error_usage(err, "name one tool");
    for (size_t i = 0; i < ARRAY_LEN(tools); i++)
        if (streq(tools[i]->name, argv[optind]))
            out->tool = tools[i];
    for (size_t i = 0; i < ARRAY_LEN(actions); i++)
        if (streq(actions[i].name, argv[optind]))
            out->action = &actions[i];
    if (!out->tool && !out->action)
        return error_usage(err, "there is no tool \"%s\"", argv[optind]);
    return 0;
}

static char *enclosing_work_tree(const char *cwd)
{
    for (char *folder = xstrdup(cwd);;) {
        AUTO_FREE char *git = path_join(folder, ".git");
        if (access(git, F_OK) == 0)
            return folder;
        AUTO_FREE char *tried = folder;
        if (streq(tried, "/"))
            return xstrdup(cwd);
        folder = path_parent(tried);
    }
}

/* Returns the exit status, or -1. */
static int answer(const struct options *options, struct index_settings *settings, struct buf *out,
                  struct error *err)
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (!cwd)
        return error_sys(err, "cannot find the current folder");
    AUTO_FREE char *root =
        options->root ? path_absolute(cwd, options->root) : enclosing_work_tree(cwd);
    AUTO_BUF input = {0};
    if (fd_read_all(STDIN_FILENO, &input, FILES_ARGUMENTS_MAX) < 0)
        return error_sys(err, "cannot read the input (%d MiB at most)", FILES_ARGUMENTS_MAX >> 20);
    struct files_context context = {
        .root = root,
        .cwd = cwd,
        .max_bytes = options->tool ? (size_t)options->max_bytes : SIZE_MAX,
        .check_syntax = index_check_syntax,
        .data = settings,
    };
    return options->tool ? files_call(options->tool, &context, &input, out) < 0
                         : options->action->run(&context, &input, out, err);
}

static int run(const struct options *options, bool jailed, struct error *err)
{
    AUTO_FREE char *queries =
        jailed ? tool_path(SANDBOX_TOOL_QUERIES) : install_data("data/queries");
    AUTO_FREE char *grammars = options->grammars ? xstrdup(options->grammars)
                               : jailed          ? tool_path(SANDBOX_TOOL_GRAMMARS)
                                                 : install_grammars();
    AUTO_PARSERS *parsers = index_parsers_new(queries, grammars);
    AUTO_BUF out = {0};
    AUTO_BUF request = {0};
    struct index_settings settings = options->index;
    settings.parsers = parsers;
    AUTO_FREE char *cache = tool_path(SANDBOX_TOOL_CACHE);
    settings.cache = jailed && !settings.cache ? cache : settings.cache;
    settings.tokens = (size_t)options->tokens;
    settings.request = &request;
    int status = answer(options, &settings, &out, err);
    if (request.len)
        return fd_write_all(STDOUT_FILENO, request.data, request.len) < 0 ? 1 : RETRIEVAL_ASKS;
    if (status >= 0 && fd_write_all(STDOUT_FILENO, out.data, out.len) < 0)
        return error_sys(err, "cannot write the answer");
    return status;
}

/* PCRE2 cannot be interrupted within a line, and one line can take it hours. */
static void end_search(int signal_number)
{
    static const char text[] = "error: the search took too long; simplify the pattern\n";
    (void)signal_number;
    _exit(write(STDOUT_FILENO, text, sizeof(text) - 1) < 0 ? EXIT_CORDON_FAILED : 1);
}

static int run_check(char **operands)
{
    AUTO_ERROR err = {0};
    int status = report_run_check(operands[0], operands[1], operands[2], &err);
    if (status < 0)
        error_print(&err);
    return status < 0 ? EXIT_CORDON_FAILED : status;
}

static int run_detach(char **operands)
{
    AUTO_ERROR err = {0};
    int status = detach_run(operands[2], strtoll(operands[0], NULL, 10),
                            strtoll(operands[1], NULL, 10), &err);
    if (status < 0)
        error_print(&err);
    return status < 0 ? EXIT_CORDON_FAILED : status;
}

/* See lend.h: the kernel has put the path of the script that started this before the arguments. */
static void run_lent(char **argv)
{
    AUTO_STRV words = {0};
    strv_add_all(&words, (const char *[]){SANDBOX_LOADER, "--library-path", SANDBOX_LENT, NULL});
    strv_printf(&words, SANDBOX_LENT "/%s", path_name(argv[0]));
    strv_add_all(&words, (const char *const *)argv + 1);
    execv(SANDBOX_LOADER, words.items);
    perror(argv[0]);
    _exit(EXIT_CANNOT_EXECUTE);
}

int main(int argc, char **argv)
{
    if (argc > 1 && path_below(argv[0], SANDBOX_LENT)) {
        argc--;
        if (!streq(path_name(*++argv), path_name(SANDBOX_TOOL)))
            run_lent(argv);
    }
    if (argc == 5 && streq(argv[1], "detach"))
        return run_detach(argv + 2);
    if (argc == 5 && streq(argv[1], "check"))
        return run_check(argv + 2);
    /* A limit on file sizes must fail the write, so that it can be undone. */
    signal(SIGXFSZ, SIG_IGN);
    AUTO_ERROR err = {0};
    struct options options = {.max_bytes = FILES_ANSWER_DEFAULT, .tokens = INDEX_TOKENS_DEFAULT};
    if (parse_options(argc, argv, &options, &err) < 0) {
        error_hint(&err, "%s", usage);
        error_print(&err);
        return EXIT_USAGE;
    }
    if (options.tool == &files_grep_tool) {
        signal(SIGALRM, end_search);
        alarm(FILES_SEARCH_SECONDS * 3 / 2);
    }
    int status = run(&options, text_ends_with(argv[0], SANDBOX_TOOL), &err);
    if (status < 0 && options.tool)
        printf("error: %s\n", err.message);
    else if (status < 0)
        error_print(&err);
    return status == RETRIEVAL_ASKS ? status : status != 0;
}
