/* cordon-image: the subcommand that pulls, lists and removes images. */
#include "common/base/interrupt.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/options/cli.h"
#include "host/options/print.h"
#include "image/manage.h"
#include "image/pull.h"

#include <stdio.h>

static const struct cli_option options[] = {
    {"image-size", 0, "SIZE", "with pull, refuse an image that unpacks to more than this"},
    {"for-jail", 0, NULL, NULL},
    {0},
};

static int spell(const struct cli_args *args, size_t index, char **out, struct error *err)
{
    const char *start = cli_value(args, "directory");
    AUTO_FREE char *cwd = realpath(start ?: ".", NULL);
    if (!cwd)
        return error_sys(err, "cannot work in %s", start ?: "the current folder");
    if (policy_spell_image(args->operands.items[index], cwd, out, err) < 0)
        return -1;
    return streq(*out, IMAGE_NONE) ? error_usage(err, "'" IMAGE_NONE "' stands for no image") : 0;
}

static int read_limit(const struct cli_args *args, uint64_t *bytes, struct error *err)
{
    AUTO_POLICY policy = {0};
    AUTO_JSON *flags = cJSON_CreateObject();
    if (cli_flag(args, "image-size"))
        policy_add_option(flags, "image-size", cli_value(args, "image-size"));
    if (policy_load(&(struct policy_request){NULL, "default", "/", "/", flags}, &policy, err) < 0)
        return -1;
    *bytes = policy.limits.image_size.value;
    return 0;
}

/* See image_obtain(). Another cordon may have pulled the image since it looked. */
static int pull_for_jail(const struct cli_args *args, struct error *err)
{
    AUTO_WRITER writer = WRITER_CLOSED;
    AUTO_IMAGE *image = NULL;
    AUTO_FREE char *id = NULL;
    const char *reference = args->operands.items[1];
    uint64_t max_bytes = strtoull(cli_value(args, "image-size") ?: "0", NULL, 10);
    if (writer_open(false, &writer, err) == 0 &&
        (image_open(reference, &image, NULL) == 0 ||
         pull_image(&writer, reference, max_bytes, &id, err) == 0))
        return EXIT_SUCCESS;
    /* After Ctrl-C nobody reads it. */
    if (interrupt_seen(interrupt_fd()))
        return EXIT_FAILURE;
    printf("%s%s%s", err->message, err->hint ? "\n" : "", err->hint ?: "");
    return EXIT_FAILURE;
}

static int pull(const struct cli_args *args, struct error *err)
{
    if (cli_flag(args, "for-jail"))
        return pull_for_jail(args, err);
    AUTO_WRITER writer = WRITER_CLOSED;
    uint64_t max_bytes = 0;
    if (read_limit(args, &max_bytes, err) < 0 || writer_open(false, &writer, err) < 0)
        return -1;
    for (size_t i = 1; i < args->operands.len; i++) {
        AUTO_FREE char *reference = NULL;
        AUTO_FREE char *id = NULL;
        if (spell(args, i, &reference, err) < 0 ||
            pull_image(&writer, reference, max_bytes, &id, err) < 0)
            return -1;
        AUTO_JSON *line = cJSON_CreateObject();
        json_add_string(line, "id", id);
        json_add_path(line, "name", reference);
        if (cli_flag(args, "json"))
            cli_print_json(line);
        else
            printf(IMAGE_ID "%s\n", id);
    }
    return 0;
}

static void print_image(const cJSON *image)
{
    AUTO_FREE char *size = units_format_size((uint64_t)json_get_int(image, "bytes", 0));
    AUTO_FREE char *age = cli_format_age(json_get_int(image, "time", 0));
    const cJSON *name = json_first(image, "names");
    do {
        AUTO_FREE char *shown = text_printable_name(name ? name->valuestring : "-");
        printf("%.*s  %6s  %-10s  %5d  %s\n", IMAGE_SHORT_ID_DIGITS, json_get_string(image, "id"),
               size, age, cJSON_GetArraySize(json_get(image, "boxes")), shown);
    } while (name && (name = name->next));
}

static int list(const struct cli_args *args, struct error *err)
{
    AUTO_JSON *images = NULL;
    if (manage_list(&images, err) < 0)
        return -1;
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add(report, "images", TAKE(images));
        cli_print_json(report);
        return 0;
    }
    if (images->child)
        printf("%-*s  %6s  %-10s  %5s  %s\n", IMAGE_SHORT_ID_DIGITS, "ID", "SIZE", "PULLED",
               "BOXES", "NAME");
    for (const cJSON *image = images->child; image; image = image->next)
        print_image(image);
    return 0;
}

static int remove_images(const struct cli_args *args, struct error *err)
{
    AUTO_WRITER writer = WRITER_CLOSED;
    if (writer_open(true, &writer, err) < 0)
        return -1;
    int status = EXIT_SUCCESS;
    AUTO_JSON *report = cJSON_CreateObject();
    cJSON *removed = json_add_array(report, "removed");
    for (size_t i = 1; i < args->operands.len; i++) {
        AUTO_FREE char *reference = NULL;
        AUTO_ERROR cause = {0};
        if (spell(args, i, &reference, &cause) == 0 &&
            manage_remove(&writer, reference, &cause) == 0) {
            json_add_path(removed, NULL, reference);
            continue;
        }
        error_print(&cause);
        status = EXIT_FAILURE;
    }
    if (cli_flag(args, "json"))
        cli_print_json(report);
    return writer_sweep(&writer, err) ?: status;
}

static int prune(const struct cli_args *args, struct error *err)
{
    (void)args;
    AUTO_WRITER writer = WRITER_CLOSED;
    return writer_open(true, &writer, err) < 0 ? -1 : writer_sweep(&writer, err);
}

static const struct action {
    const char *name;
    bool takes_images;
    int (*run)(const struct cli_args *args, struct error *err);
} actions[] = {{"list", false, list},
               {"pull", true, pull},
               {"rm", true, remove_images},
               {"prune", false, prune}};

static int run(const struct cli_args *args, struct error *err)
{
    const char *name = args->operands.len ? args->operands.items[0] : "list";
    FOR_EACH(action, actions, ARRAY_LEN(actions)) {
        if (!streq(action->name, name))
            continue;
        if (action->takes_images != (args->operands.len > 1))
            return error_usage(err, "image %s takes %s", name,
                               action->takes_images ? "one image or more" : "no argument");
        return interrupt_watch(err) < 0 ? -1 : action->run(args, err);
    }
    error_usage(err, "unknown action '%s'", name);
    return error_hint(err, "the actions are list, pull, rm and prune");
}

static const struct cli_command cli_image = {
    .name = "image",
    .operands = "[list | pull IMAGE... | rm IMAGE... | prune]",
    .summary = "List, pull or remove the images that --image uses.",
    .options = options,
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .run = run,
};

int main(int argc, char **argv)
{
    return cli_main((const struct cli_command *[]){&cli_image, NULL}, argc, argv);
}
