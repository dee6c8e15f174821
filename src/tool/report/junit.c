/* JUnit's XML, read as a stream. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "tool/report/sink.h"

#include <expat.h>
#include <limits.h>
#include <unistd.h>

enum { CHUNK = 64 << 10, MAX_DEPTH = 64 };

struct reader {
    struct report_sink *sink;
    const cJSON *rule;
    XML_Parser parser;
    int depth;
    bool in_case, in_failure;
    /* A case is held back, since a runner may follow it with another for its teardown. */
    enum test_status status;
    char *class, *name;
    struct buf message;
};

static const char *attribute(const char **pairs, const char *name)
{
    for (; *pairs; pairs += 2)
        if (streq(pairs[0], name))
            return pairs[1];
    return "";
}

/* A runner names files from its own root, which may lie above the current folder. */
static char *find_file(const char *cwd, const char *name)
{
    for (char *folder = xstrdup(cwd);;) {
        AUTO_FREE char *tried = folder;
        AUTO_FREE char *path = path_absolute(tried, name);
        if (access(path, F_OK) == 0)
            return TAKE(path);
        if (streq(tried, "/"))
            return NULL;
        folder = path_parent(tried);
    }
}

/* pytest writes FILE::CLASS with dots for all separators, and without the file's extension. Gives
 * the file's name and path, and what is left of the class. */
static const char *split_module(const struct reader *reader, const char *dotted, char **file,
                                char **path)
{
    const char *extension = json_get_string(reader->rule, "extension");
    AUTO_FREE char *stem = xstrndup(dotted, PATH_MAX);
    for (char *dot = stem; (dot = strchr(dot, '.'));)
        *dot = '/';
    for (char *end = stem + strlen(stem); end; end = strrchr(stem, '/')) {
        *end = '\0';
        AUTO_FREE char *name = xasprintf("%s%s", stem, extension);
        if ((*path = find_file(reader->sink->cwd, name))) {
            *file = TAKE(name);
            return dotted + (end - stem) + (dotted[end - stem] == '.');
        }
    }
    return dotted;
}

static void send_case(struct reader *reader)
{
    if (!reader->name)
        return;
    AUTO_FREE char *class = TAKE(reader->class);
    AUTO_FREE char *name = TAKE(reader->name);
    AUTO_FREE char *file = NULL;
    AUTO_FREE char *path = NULL;
    /* A file or class that could not be loaded stands in the place of its tests. */
    bool whole = !*class || !*name || streq(class, name);
    const char *owner = *class ? class : name;
    const char *rest = owner;
    if (json_get_string(reader->rule, "extension"))
        rest = split_module(reader, owner, &file, &path);
    else if (json_get_bool(reader->rule, "class_is_file", false))
        path = find_file(reader->sink->cwd, owner);
    AUTO_FREE char *id = report_join(reader->rule, file, rest, whole ? NULL : name);
    struct report_test test = {whole && reader->status == TEST_FAILED ? TEST_ERROR : reader->status,
                               id, path ?: owner, NULL, buf_str(&reader->message)};
    report_add(reader->sink, reader->rule, &test);
    buf_truncate(&reader->message, 0);
}

static void start_case(struct reader *reader, const char *class, const char *name)
{
    reader->in_case = true;
    if (reader->name && streq(reader->name, name) && streq(reader->class, class))
        return;
    send_case(reader);
    reader->class = xstrdup(class);
    reader->name = xstrdup(name);
    reader->status = TEST_PASSED;
}

static void start_element(void *data, const char *tag, const char **attributes)
{
    struct reader *reader = data;
    if (++reader->depth > MAX_DEPTH) {
        XML_StopParser(reader->parser, XML_FALSE);
    } else if (streq(tag, "testcase")) {
        start_case(reader, attribute(attributes, "classname"), attribute(attributes, "name"));
    } else if (reader->in_case && (streq(tag, "failure") || streq(tag, "error"))) {
        reader->status = TEST_FAILED;
        reader->in_failure = true;
    } else if (reader->in_case && streq(tag, "skipped") && reader->status == TEST_PASSED) {
        reader->status = TEST_SKIPPED;
    }
}

static void end_element(void *data, const char *tag)
{
    struct reader *reader = data;
    reader->depth--;
    if (reader->in_failure)
        report_extend_message(&reader->message, "\n", 1);
    reader->in_failure = false;
    reader->in_case &= !streq(tag, "testcase");
}

static void take_text(void *data, const char *text, int len)
{
    struct reader *reader = data;
    if (reader->in_failure)
        report_extend_message(&reader->message, text, len);
}

/* No runner writes one, and without one there are no entities to expand. */
static void refuse_doctype(void *data, const char *name, const char *system, const char *public,
                           int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    XML_StopParser(((struct reader *)data)->parser, XML_FALSE);
}

int report_read_junit(struct report_sink *sink, const cJSON *rule, FILE *file, struct error *err)
{
    struct reader reader = {sink, rule, XML_ParserCreate(NULL)};
    if (!reader.parser)
        alloc_exhausted();
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, start_element, end_element);
    XML_SetCharacterDataHandler(reader.parser, take_text);
    XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
    AUTO_FREE char *chunk = xmalloc(CHUNK);
    bool sound = true;
    for (size_t got = 1; got && sound;) {
        got = fread(chunk, 1, CHUNK, file);
        sound = XML_Parse(reader.parser, chunk, (int)got, !got) == XML_STATUS_OK;
    }
    if (!sound)
        error_set(err, "line %lu: %s", XML_GetCurrentLineNumber(reader.parser),
                  XML_ErrorString(XML_GetErrorCode(reader.parser)));
    send_case(&reader);
    buf_free(&reader.message);
    XML_ParserFree(reader.parser);
    return sound ? 0 : -1;
}
