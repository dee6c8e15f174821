/* cordon-tool: the model's file tools, as an ordinary command that runs inside the jail. It reads a
 * tool's JSON arguments on stdin and prints the answer; status 1 is an error for the model. */
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "files/tool.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const struct files_tool *const tools[] = {
    &files_view_tool,  &files_write_tool, &files_edit_tool,
    &files_patch_tool, &files_grep_tool,  &files_list_tool,
};

static const char usage[] =
    "cordon-tool [--root DIR] [--max-bytes N] [--tokens N] TOOL < ARGUMENTS.json";

struct options {
    const struct files_tool *tool;
    const char *root;
    int64_t max_bytes;
    int64_t tokens;
};

static int parse_options(int argc, char **argv, struct options *out, struct error *err)
{
    static const struct option known[] = {
        {"root", required_argument, NULL, 'r'},
        {"max-bytes", required_argument, NULL, 'm'},
        {"tokens", required_argument, NULL, 't'},
        {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, ":", known, NULL)) >= 0;) {
        int result = 0;
        if (letter == 'r')
            out->root = optarg;
        else if (letter == 'm')
            result = units_parse_int(optarg, FILES_ANSWER_MIN, INT32_MAX, &out->max_bytes, err);
        else if (letter == 't')
            result = units_parse_int(optarg, 1, INT32_MAX, &out->tokens, err);
        else
            result = error_usage(err, "cannot use the option %s", argv[optind - 1]);
        if (result < 0)
            return -1;
    }
    if (optind + 1 != argc)
        return error_usage(err, "name one tool");
    for (size_t i = 0; i < ARRAY_LEN(tools); i++)
        if (streq(tools[i]->name, argv[optind]))
            out->tool = tools[i];
    return out->tool ? 0 : error_usage(err, "there is no tool \"%s\"", argv[optind]);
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

static int call(const struct options *options, struct error *err)
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (!cwd)
        return error_sys(err, "cannot find the current folder");
    AUTO_FREE char *root =
        options->root ? path_absolute(cwd, options->root) : enclosing_work_tree(cwd);
    AUTO_BUF arguments = {0};
    if (fd_read_all(STDIN_FILENO, &arguments, FILES_ARGUMENTS_MAX) < 0)
        return error_sys(err, "cannot read the arguments (%d MiB at most)",
                         FILES_ARGUMENTS_MAX >> 20);

    struct files_context context = {root, cwd, (size_t)options->max_bytes};
    AUTO_BUF answer = {0};
    int status = files_call(options->tool, &context, &arguments, &answer) < 0;
    if (fd_write_all(STDOUT_FILENO, answer.data, answer.len) < 0)
        return error_sys(err, "cannot write the answer");
    return status;
}

int main(int argc, char **argv)
{
    /* A limit on file sizes must fail the write, so that it can be undone. */
    signal(SIGXFSZ, SIG_IGN);
    AUTO_ERROR err = {0};
    struct options options = {.max_bytes = FILES_ANSWER_DEFAULT};
    if (parse_options(argc, argv, &options, &err) < 0) {
        error_hint(&err, "%s", usage);
        error_print(&err);
        return EXIT_USAGE;
    }
    int status = call(&options, &err);
    if (status < 0)
        printf("error: %s\n", err.message);
    return status != 0;
}
