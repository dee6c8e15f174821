#include "tool/index/tree.h"

#ifdef HAVE_TREE_SITTER

#include "common/base/text.h"

#include <tree_sitter/api.h>

enum { OPEN_MATCHES_MAX = 256 };

/* A capture is one of the kinds of definition, or one of these. */
enum { NAME = INDEX_KIND_COUNT, CAPITALS, DECLARATOR, BODY, LOCAL, IMPORT, REFERENCE, OTHER };

static const char *const capture_names[OTHER] = {
    [INDEX_FUNCTION] = "definition.function",
    [INDEX_CLASS] = "definition.class",
    [INDEX_MODULE] = "definition.module",
    [INDEX_PROTOTYPE] = "definition.prototype",
    [INDEX_TYPE] = "definition.type",
    [INDEX_CONSTANT] = "definition.constant",
    [INDEX_VARIABLE] = "definition.variable",
    [INDEX_MEMBER] = "definition.member",
    [NAME] = "name",
    [CAPITALS] = "capitals",
    [DECLARATOR] = "declarator",
    [BODY] = "body",
    [LOCAL] = "local",
    [IMPORT] = "import",
    [REFERENCE] = "reference",
};

struct reading {
    const TSQuery *query;
    const int *roles; /* by capture id */
    const struct buf *text;
    struct index_outline *outline;
};

/* The grammar reads `class LIB_EXPORT Name {...}` as a function, and loses the class. */
static void blank_export_macros(struct buf *text, const char *keyword)
{
    for (char *at = text->data; (at = strstr(at, keyword));) {
        at += strlen(keyword);
        size_t len = strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        if (len < 2 || at[len] != ' ' || text_after(at + len, " final"))
            continue;
        const char *name = at + len + 1, *rest = name;
        while (index_is_word_byte(*rest))
            rest++;
        const char *next = rest + strspn(rest, " \t\r\n");
        if (rest > name && (*next == '{' || *next == ':' || text_after(next, "final")))
            memset(at, ' ', len);
    }
}

static TSTree *parse(struct index_parsers *parsers, const struct index_language *language,
                     const struct buf *text)
{
    const TSLanguage *grammar = index_grammar(parsers, language);
    if (!grammar || text->len > INDEX_SOURCE_MAX)
        return NULL;
    AUTO_BUF plain = {0};
    if (streq(language->name, "cpp") && text->len) {
        buf_add(&plain, text->data, text->len);
        blank_export_macros(&plain, "class ");
        blank_export_macros(&plain, "struct ");
        text = &plain;
    }
    TSParser *parser = ts_parser_new();
    ts_parser_set_language(parser, grammar);
    TSTree *tree = ts_parser_parse_string(parser, NULL, buf_str(text), (uint32_t)text->len);
    ts_parser_delete(parser);
    return tree;
}

static struct index_word text_of(const struct buf *text, TSNode node)
{
    uint32_t start = ts_node_start_byte(node);
    return (struct index_word){text->data + start, ts_node_end_byte(node) - start};
}

static TSNode field(TSNode node, const char *name)
{
    return ts_node_child_by_field_name(node, name, (uint32_t)strlen(name));
}

/* The name in `*(*a::name)(int)` lies at any depth, which a query cannot say. */
static TSNode innermost_name(TSNode node, bool declarator)
{
    for (;;) {
        TSNode inner = field(node, declarator ? "declarator" : "type");
        if (ts_node_is_null(inner))
            inner = field(node, "name");
        uint32_t children = ts_node_named_child_count(node);
        if (ts_node_is_null(inner) && children && text_ends_with(ts_node_type(node), "_declarator"))
            inner = ts_node_named_child(node, children - 1);
        if (ts_node_is_null(inner))
            return node;
        node = inner;
    }
}

/* The only predicate that the queries may use is (#eq? @capture "text"). */
static bool satisfies_predicates(const struct reading *reading, const TSQueryMatch *match)
{
    uint32_t count, len;
    const TSQueryPredicateStep *steps =
        ts_query_predicates_for_pattern(reading->query, match->pattern_index, &count);
    for (; count >= 4 && steps[2].type == TSQueryPredicateStepTypeString; count -= 4, steps += 4) {
        const char *wanted = ts_query_string_value_for_id(reading->query, steps[2].value_id, &len);
        for (uint16_t i = 0; i < match->capture_count; i++) {
            struct index_word found = text_of(reading->text, match->captures[i].node);
            if (match->captures[i].index == steps[1].value_id &&
                (found.len != len || memcmp(found.text, wanted, len) != 0))
                return false;
        }
    }
    return true;
}

static void read_match(const struct reading *reading, const TSQueryMatch *match)
{
    struct index_outline *outline = reading->outline;
    struct index_definition definition = {0};
    for (uint16_t i = 0; i < match->capture_count; i++) {
        TSNode node = match->captures[i].node;
        struct index_word word = text_of(reading->text, node);
        int role = reading->roles[match->captures[i].index];
        if (role == REFERENCE) {
            ++*index_tally_at(&outline->references, index_name_hash(word.text, word.len));
        } else if (role == IMPORT) {
            *PUSH(outline->imports, outline->import_count) = word;
        } else if (role == NAME || role == DECLARATOR) {
            definition.name = text_of(reading->text, innermost_name(node, role == DECLARATOR));
        } else if (role == CAPITALS && !index_has_small_letter(word)) {
            definition.name = word;
        } else if (role == BODY) {
            definition.body = ts_node_start_byte(node);
        } else if (role == LOCAL) {
            *PUSH(outline->definitions, outline->count) = (struct index_definition){
                INDEX_FUNCTION, {word.text, 0}, ts_node_start_byte(node), ts_node_end_byte(node)};
        } else if (role < INDEX_KIND_COUNT) {
            definition.kind = (enum index_kind)role;
            definition.start = ts_node_start_byte(node);
            definition.end = ts_node_end_byte(node);
        }
    }
    definition.body = definition.body ? definition.body : definition.end;
    if (definition.end && definition.name.len)
        *PUSH(outline->definitions, outline->count) = definition;
}

static int *capture_roles(const TSQuery *query)
{
    uint32_t count = ts_query_capture_count(query), len;
    int *roles = xcalloc(count + 1, sizeof(*roles));
    for (uint32_t id = 0; id < count; id++) {
        const char *name = ts_query_capture_name_for_id(query, id, &len);
        while (roles[id] < OTHER && (strlen(capture_names[roles[id]]) != len ||
                                     memcmp(capture_names[roles[id]], name, len) != 0))
            roles[id]++;
    }
    return roles;
}

bool index_tree_outline(struct index_parsers *parsers, const struct index_language *language,
                        const struct buf *text, struct index_outline *out)
{
    const TSQuery *query = index_query(parsers, language);
    TSTree *tree = query ? parse(parsers, language, text) : NULL;
    if (!tree)
        return false;
    AUTO_FREE int *roles = capture_roles(query);
    struct reading reading = {query, roles, text, out};
    TSQueryCursor *cursor = ts_query_cursor_new();
    ts_query_cursor_set_match_limit(cursor, OPEN_MATCHES_MAX);
    ts_query_cursor_exec(cursor, query, ts_tree_root_node(tree));
    for (TSQueryMatch match; ts_query_cursor_next_match(cursor, &match);)
        if (satisfies_predicates(&reading, &match))
            read_match(&reading, &match);
    ts_query_cursor_delete(cursor);
    ts_tree_delete(tree);
    out->has_references = true;
    return true;
}

struct inspection {
    const struct buf *text;
    size_t from;
    uint32_t end; /* of the fault that is to be reported */
    struct index_faults *faults;
};

/* A fault inside the chosen one says more exactly where the trouble is. */
static void add_fault(struct inspection *inspection, TSNode node, const char *problem)
{
    struct index_faults *faults = inspection->faults;
    uint32_t end = ts_node_end_byte(node);
    if (faults->count++ && inspection->end >= inspection->from &&
        (end < inspection->from || end >= inspection->end))
        return;
    inspection->end = end;
    faults->offset = ts_node_start_byte(node);
    faults->problem = problem;
    faults->missing = ts_node_is_missing(node) ? ts_node_type(node) : NULL;
}

/* The indentation before the node; its text is NULL unless the node starts a line. */
static struct index_word indentation_of(const struct buf *text, TSNode node)
{
    size_t column = ts_node_start_point(node).column;
    const char *line = text->data + ts_node_start_byte(node) - column;
    return (struct index_word){strspn(line, " \t") == column ? line : NULL, column};
}

/* Python's grammar takes empty blocks and uneven indentation, which Python does not. */
static void inspect_block(struct inspection *inspection, TSNode block, bool module)
{
    struct index_word expected = {module ? "" : NULL, 0};
    bool empty = !module;
    TSTreeCursor cursor = ts_tree_cursor_new(block);
    for (bool more = ts_tree_cursor_goto_first_child(&cursor); more;
         more = ts_tree_cursor_goto_next_sibling(&cursor)) {
        TSNode statement = ts_tree_cursor_current_node(&cursor);
        if (ts_node_is_extra(statement) || !ts_node_is_named(statement))
            continue;
        empty = false;
        struct index_word found = indentation_of(inspection->text, statement);
        if (!expected.text)
            expected = found;
        else if (found.text &&
                 (found.len != expected.len || memcmp(found.text, expected.text, found.len) != 0))
            add_fault(inspection, statement, "the indentation does not line up");
    }
    ts_tree_cursor_delete(&cursor);
    if (empty)
        add_fault(inspection, block, "an indented block must follow");
}

bool index_tree_faults(struct index_parsers *parsers, const struct index_language *language,
                       const struct buf *text, size_t from, struct index_faults *out)
{
    TSTree *tree = parse(parsers, language, text);
    if (!tree)
        return false;
    struct inspection inspection = {.text = text, .from = from, .faults = out};
    TSTreeCursor cursor = ts_tree_cursor_new(ts_tree_root_node(tree));
    for (bool more = true; more;) {
        TSNode node = ts_tree_cursor_current_node(&cursor);
        const char *type = ts_node_type(node);
        if (ts_node_is_missing(node) || streq(type, "ERROR"))
            add_fault(&inspection, node, "it does not parse");
        else if (language->like_python && (streq(type, "block") || streq(type, "module")))
            inspect_block(&inspection, node, streq(type, "module"));
        if ((language->like_python || ts_node_has_error(node)) &&
            ts_tree_cursor_goto_first_child(&cursor))
            continue;
        while (more && !ts_tree_cursor_goto_next_sibling(&cursor))
            more = ts_tree_cursor_goto_parent(&cursor);
    }
    /* A missing token that has no node of its own, such as a line's end. */
    if (!out->count && ts_node_has_error(ts_tree_root_node(tree)))
        *out = (struct index_faults){1, (uint32_t)from, "it does not parse"};
    ts_tree_cursor_delete(&cursor);
    ts_tree_delete(tree);
    return true;
}

static bool is_of_type(TSNode node, const char *types)
{
    const char *type = ts_node_is_null(node) ? "" : ts_node_type(node);
    return index_is_listed(types, type, strlen(type));
}

static bool follows_attribute(TSNode node)
{
    do
        node = ts_node_prev_named_sibling(node);
    while (!ts_node_is_null(node) && ts_node_is_extra(node));
    return is_of_type(node, " attribute_item ");
}

static bool starts_statement(const struct buf *text, TSNode node)
{
    static const char blocks[] = " block compound_statement statement_block statement_list "
                                 "constructor_body case_statement switch_case switch_default "
                                 "switch_block_statement_group expression_case default_case ";
    static const char bound[] = " case_statement case_clause switch_label label "
                                "explicit_constructor_invocation inner_attribute_item ";
    bool docstring = is_of_type(node, " expression_statement ") &&
                     is_of_type(ts_node_named_child(node, 0), " string ");
    return ts_node_is_named(node) && !ts_node_is_extra(node) && indentation_of(text, node).text &&
           is_of_type(ts_node_parent(node), blocks) && !is_of_type(node, bound) && !docstring &&
           !follows_attribute(node);
}

bool index_tree_statements(struct index_parsers *parsers, const struct index_language *language,
                           const struct buf *text, struct buf *lines)
{
    TSTree *tree = parse(parsers, language, text);
    if (!tree)
        return false;
    TSTreeCursor cursor = ts_tree_cursor_new(ts_tree_root_node(tree));
    for (bool more = true; more;) {
        TSNode node = ts_tree_cursor_current_node(&cursor);
        uint32_t line = ts_node_start_point(node).row + 1;
        if (!is_of_type(node, " statement_list ") && starts_statement(text, node))
            buf_add(lines, &line, sizeof(line));
        if (ts_tree_cursor_goto_first_child(&cursor))
            continue;
        while (more && !ts_tree_cursor_goto_next_sibling(&cursor))
            more = ts_tree_cursor_goto_parent(&cursor);
    }
    ts_tree_cursor_delete(&cursor);
    ts_tree_delete(tree);
    return true;
}

#else

bool index_tree_statements(struct index_parsers *parsers, const struct index_language *language,
                           const struct buf *text, struct buf *lines)
{
    (void)parsers, (void)language, (void)text, (void)lines;
    return false;
}

bool index_tree_outline(struct index_parsers *parsers, const struct index_language *language,
                        const struct buf *text, struct index_outline *out)
{
    (void)parsers, (void)language, (void)text, (void)out;
    return false;
}

bool index_tree_faults(struct index_parsers *parsers, const struct index_language *language,
                       const struct buf *text, size_t from, struct index_faults *out)
{
    (void)parsers, (void)language, (void)text, (void)from, (void)out;
    return false;
}

#endif
