/* The functions and files that guided mode has looked up so far. They are read inside the jail, so
 * the sandbox must have been opened with `tools`. Lines are counted from 0 here. */
#pragma once

#include "agent/tools/runner.h"
#include "common/base/table.h"

struct code_file {
    char *path; /* from the workspace's root */
    char *language;
    const cJSON *syntax; /* the language's entry in data/guided.json, or NULL */
    const char *comment; /* what starts a comment that runs to the end of the line */
    bool read;
    struct buf bytes;
    struct strv lines; /* without their endings; none if the file could not be read */
};

struct code_function {
    struct code_file *file;
    char *name, *parent;
    size_t first, end;  /* the lines, decorators included */
    int64_t rank;       /* in the map, from 1; or 0 */
    size_t *statements; /* the lines that start one, in order; see code_find() */
    size_t statement_count;

    /* For suspects.c. */
    double weight;
    bool followed;
};

struct code {
    const struct runner *runner;
    cJSON *languages;
    struct table files, known;
    struct code_function **functions;
    size_t count;
};

int code_open(struct code *code, const struct runner *runner, struct error *err);
void code_free(struct code *code);

/* Any member may be NULL. */
struct code_query {
    const struct strv *paths; /* or their ends, as tracebacks give them */
    const struct strv *names;
    const char *text; /* for the map to rank by */
    bool statements;
};

/* Adds the functions that match to `functions`, each only once. */
int code_find(struct code *code, const struct code_query *query, struct error *err);

struct code_file *code_file(struct code *code, const char *path);
/* Fills in the bytes and lines, the first time. */
int code_read(const struct code *code, struct code_file *file, struct error *err);
/* The line of a function, whose file has been read, that bears its name. */
size_t code_signature(const struct code_function *function);

/* Adds the lines from `first` up to `end`, each with a newline. */
void code_add_lines(const struct code_file *file, size_t first, size_t end, struct buf *out);
/* Adds the file's bytes with those lines replaced, in the file's own line endings. */
void code_add_spliced(const struct code_file *file, size_t first, size_t end,
                      const struct strv *lines, struct buf *out);
int code_write(const struct runner *runner, const char *path, const struct buf *bytes,
               struct error *err);
