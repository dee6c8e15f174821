#include "tool/index/parsers.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "tool/index/tools.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>
#ifdef HAVE_TREE_SITTER
#include <tree_sitter/api.h>
#endif

enum { QUERY_FILE_MAX = 1 << 20, CTAGS_PROBE_MS = 5000 };

struct slot {
    bool grammar_tried, query_tried;
    void *library;
    const void *grammar;
    void *query;
};

struct index_parsers {
    char *queries;
    char *grammars;
    char *ctags;
    struct slot slots[INDEX_LANGUAGE_COUNT];
};

static char *library_name(const struct index_language *language)
{
    return xasprintf("libtree-sitter-%s.so", language->name);
}

int index_read_query_file(const struct index_parsers *parsers, const char *name, struct buf *out,
                          struct error *err)
{
    AUTO_FREE char *path = path_join(parsers->queries, name);
    if (fs_read_file(AT_FDCWD, path, QUERY_FILE_MAX, out, err) < 0)
        return error_hint(err, "this file comes with cordon; install cordon again");
    return 0;
}

static void read_query(const struct index_parsers *parsers, const struct index_language *language,
                       struct buf *out)
{
    for (const char *const *name = language->queries; *name; name++)
        index_read_query_file(parsers, *name, out, NULL);
}

#ifdef HAVE_TREE_SITTER

/* Tree-sitter 0.25, the first with ABI 15, renamed this function, and 0.26 dropped the old name. */
#if TREE_SITTER_LANGUAGE_VERSION < 15
#define ts_language_abi_version ts_language_version
#endif

static const bool have_tree_sitter = true;

static void load_grammar(struct slot *slot, const struct index_language *language, const char *file)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    AUTO_FREE char *symbol = xasprintf("tree_sitter_%s", language->name);
    const TSLanguage *(*get)(void) = dlsym(library, symbol);
    uint32_t version = get ? ts_language_abi_version(get()) : 0;
    if (version < TREE_SITTER_MIN_COMPATIBLE_LANGUAGE_VERSION ||
        version > TREE_SITTER_LANGUAGE_VERSION) {
        dlclose(library);
        return;
    }
    slot->library = library;
    slot->grammar = get();
}

static void *compile_query(const void *grammar, const struct buf *source)
{
    uint32_t offset;
    TSQueryError problem;
    return source->len
               ? ts_query_new(grammar, source->data, (uint32_t)source->len, &offset, &problem)
               : NULL;
}

static void delete_query(void *query)
{
    ts_query_delete(query);
}

#else

static const bool have_tree_sitter = false;

static void load_grammar(struct slot *slot, const struct index_language *language, const char *file)
{
    (void)slot, (void)language, (void)file;
}

static void *compile_query(const void *grammar, const struct buf *source)
{
    (void)grammar, (void)source;
    return NULL;
}

static void delete_query(void *query)
{
    (void)query;
}

#endif

char *index_find_program(const char *name)
{
    const char *path = text_env("PATH") ?: "";
    AUTO_STRV folders = {0};
    strv_split(&folders, path, strlen(path), ':');
    for (size_t i = 0; i < folders.len; i++) {
        AUTO_FREE char *program = path_join(folders.items[i], name);
        if (*program == '/' && access(program, X_OK) == 0)
            return TAKE(program);
    }
    return NULL;
}

static char *find_ctags(void)
{
    static const char *const names[] = {"ctags-universal", "universal-ctags", "uctags", "ctags"};
    char *program = NULL;
    for (size_t i = 0; i < ARRAY_LEN(names) && !program; i++)
        program = index_find_program(names[i]);
    return program;
}

struct index_parsers *index_parsers_new(const char *queries, const char *grammars)
{
    struct index_parsers *parsers = xmalloc(sizeof(*parsers));
    *parsers = (struct index_parsers){xstrdup(queries), xstrdup(grammars), find_ctags()};
    return parsers;
}

void index_parsers_free(struct index_parsers **parsers)
{
    AUTO_FREE struct index_parsers *gone = TAKE(*parsers);
    if (!gone)
        return;
    FOR_EACH(slot, gone->slots, INDEX_LANGUAGE_COUNT) {
        if (slot->query)
            delete_query(slot->query);
        if (slot->library)
            dlclose(slot->library);
    }
    free(gone->queries);
    free(gone->grammars);
    free(gone->ctags);
}

const void *index_grammar(struct index_parsers *parsers, const struct index_language *language)
{
    struct slot *slot = &parsers->slots[language - index_languages];
    if (!slot->grammar_tried) {
        AUTO_FREE char *name = library_name(language);
        AUTO_FREE char *own = path_join(parsers->grammars, name);
        load_grammar(slot, language, own);
        if (!slot->grammar)
            load_grammar(slot, language, name);
        slot->grammar_tried = true;
    }
    return slot->grammar;
}

const void *index_query(struct index_parsers *parsers, const struct index_language *language)
{
    struct slot *slot = &parsers->slots[language - index_languages];
    const void *grammar = index_grammar(parsers, language);
    if (grammar && !slot->query_tried) {
        AUTO_BUF source = {0};
        read_query(parsers, language, &source);
        slot->query = compile_query(grammar, &source);
        slot->query_tried = true;
        if (!slot->query)
            remark("the grammar for %s does not fit cordon's query, so the map does without it",
                   language->name);
    }
    return slot->query;
}

const char *index_ctags_program(const struct index_parsers *parsers)
{
    return parsers->ctags;
}

static void add_file_identity(struct buf *out, const char *path)
{
    struct stat st = {0};
    if (path)
        stat(path, &st);
    buf_printf(out, " %jd %jd", (intmax_t)st.st_size, (intmax_t)st.st_mtime);
}

uint64_t index_parsers_fingerprint(const struct index_parsers *parsers)
{
    AUTO_BUF all = {0};
    buf_printf(&all, "%s %d", PACKAGE_VERSION, have_tree_sitter);
    add_file_identity(&all, parsers->ctags);
    /* This changes when the system gains a grammar. */
    add_file_identity(&all, "/etc/ld.so.cache");
    for (size_t i = 0; i < INDEX_LANGUAGE_COUNT; i++) {
        AUTO_FREE char *name = library_name(&index_languages[i]);
        AUTO_FREE char *own = path_join(parsers->grammars, name);
        add_file_identity(&all, own);
        read_query(parsers, &index_languages[i], &all);
    }
    return hash_bytes(all.data, all.len);
}

static bool is_universal_ctags(const char *program)
{
    AUTO_BUF output = {0};
    struct process_call call = {
        .argv = (const char *const[]){program, "--options=NONE", "--version", NULL},
        .output = &output,
        .timeout_ms = CTAGS_PROBE_MS,
    };
    return program && process_run(&call, NULL) == 0 && strstr(buf_str(&output), "Universal Ctags");
}

int index_report_parsers(const struct files_context *context, const struct buf *input,
                         struct buf *out, struct error *err)
{
    (void)input, (void)err;
    struct index_parsers *parsers = ((const struct index_settings *)context->data)->parsers;
    AUTO_JSON *report = cJSON_CreateObject();
    json_add_bool(report, "tree_sitter", have_tree_sitter);
    cJSON *working = json_add(report, "grammars", cJSON_CreateArray());
    cJSON *missing = json_add(report, "missing", cJSON_CreateArray());
    for (size_t i = 0; i < INDEX_LANGUAGE_COUNT; i++)
        json_add_string(index_grammar(parsers, &index_languages[i]) ? working : missing, NULL,
                        index_languages[i].name);
    json_add_string(report, "ctags", is_universal_ctags(parsers->ctags) ? parsers->ctags : NULL);
    json_print(out, report);
    buf_add_char(out, '\n');
    return 0;
}
