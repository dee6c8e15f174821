#include "agent/terminal/markdown.h"

#include "common/base/text.h"

#include <md4c.h>

#define MARGIN "  "
#define CELL_GAP "  "

enum { MAX_STYLES = 8, MAX_PREVIEW = 4 << 10, MAX_TABLE = 64 << 10 };

struct render {
    struct rows *out;
    const char *styles[MAX_STYLES];
    size_t depth;
    struct buf lead, text;
    char *marker; /* of the list that has begun */
    size_t link_start;
    struct strv cells;
    size_t columns;
};

static void restyle(struct render *render)
{
    buf_add_str(&render->text, ROWS_PLAIN);
    for (size_t i = 0; i < render->depth && i < MAX_STYLES; i++)
        buf_add_str(&render->text, render->styles[i]);
}

static void push_style(struct render *render, const char *style)
{
    if (render->depth < MAX_STYLES)
        render->styles[render->depth] = style;
    render->depth++;
    restyle(render);
}

static void pop_style(struct render *render)
{
    render->depth--;
    restyle(render);
}

static void flush(struct render *render)
{
    if (rows_measure(buf_str(&render->text)))
        rows_wrap(render->out, buf_str(&render->lead), render->text.data);
    buf_truncate(&render->text, 0);
    restyle(render);
}

/* A table that is too wide for columns becomes a list of its rows. */
static void draw_table(struct render *render)
{
    const struct strv *cells = &render->cells;
    AUTO_FREE int *widths = xcalloc(render->columns + 1, sizeof(*widths));
    int total = rows_measure(buf_str(&render->lead)) - (int)strlen(CELL_GAP);
    for (size_t i = 0; i < cells->len; i++) {
        int *width = &widths[i % render->columns], own = rows_measure(cells->items[i]);
        *width = own > *width ? own : *width;
    }
    for (size_t i = 0; i < render->columns; i++)
        total += widths[i] + (int)strlen(CELL_GAP);
    for (size_t i = 0; i < cells->len; i++) {
        size_t column = i % render->columns;
        buf_add_str(&render->text, cells->items[i]);
        if (column + 1 == render->columns)
            flush(render);
        else if (total > render->out->width)
            buf_add_str(&render->text, " | ");
        else
            buf_printf(&render->text, "%*s" CELL_GAP,
                       widths[column] - rows_measure(cells->items[i]), "");
    }
    strv_free(&render->cells);
    render->columns = 0;
}

static int enter_block(MD_BLOCKTYPE type, void *detail, void *data)
{
    struct render *render = data;
    if (type == MD_BLOCK_H || type == MD_BLOCK_TH) {
        push_style(render, ROWS_BOLD);
    } else if (type == MD_BLOCK_QUOTE) {
        buf_add_str(&render->lead, ROWS_DIM "| " ROWS_PLAIN);
    } else if (type == MD_BLOCK_UL || type == MD_BLOCK_OL) {
        free(render->marker);
        render->marker = type == MD_BLOCK_UL
                             ? xstrdup("- ")
                             : xasprintf("%u. ", ((MD_BLOCK_OL_DETAIL *)detail)->start);
    } else if (type == MD_BLOCK_LI) {
        buf_add_str(&render->lead, render->marker);
    } else if (type == MD_BLOCK_HR) {
        buf_add_str(&render->text, ROWS_DIM "----------");
    }
    return 0;
}

static int leave_block(MD_BLOCKTYPE type, void *detail, void *data)
{
    (void)detail;
    struct render *render = data;
    if (type == MD_BLOCK_H || type == MD_BLOCK_TH)
        pop_style(render);
    render->columns += type == MD_BLOCK_TH;
    if (type == MD_BLOCK_TH || type == MD_BLOCK_TD) {
        strv_add_owned(&render->cells, buf_take(&render->text));
        restyle(render);
    } else if (type == MD_BLOCK_TABLE) {
        draw_table(render);
    } else {
        flush(render);
    }
    return 0;
}

static int enter_span(MD_SPANTYPE type, void *detail, void *data)
{
    (void)detail;
    struct render *render = data;
    /* Underscores stay, or __init__.py would lose its name. */
    if (type == MD_SPAN_U) {
        buf_add_char(&render->text, '_');
        return 0;
    }
    push_style(render, type == MD_SPAN_STRONG ? ROWS_BOLD
                       : type == MD_SPAN_EM   ? ROWS_ITALIC
                       : type == MD_SPAN_CODE ? ROWS_CYAN
                       : type == MD_SPAN_DEL  ? ROWS_STRUCK
                                              : ROWS_UNDERLINE);
    if (type == MD_SPAN_A || type == MD_SPAN_IMG)
        render->link_start = render->text.len;
    return 0;
}

/* A link shows where it leads. */
static int leave_span(MD_SPANTYPE type, void *detail, void *data)
{
    struct render *render = data;
    if (type == MD_SPAN_U)
        return enter_span(type, detail, data);
    const MD_ATTRIBUTE *target = type == MD_SPAN_A     ? &((MD_SPAN_A_DETAIL *)detail)->href
                                 : type == MD_SPAN_IMG ? &((MD_SPAN_IMG_DETAIL *)detail)->src
                                                       : NULL;
    AUTO_BUF safe = {0};
    if (target && target->size)
        rows_add_safe(&safe, target->text, target->size);
    bool shown = !safe.len || (render->link_start <= render->text.len &&
                               streq(buf_str(&render->text) + render->link_start, safe.data));
    pop_style(render);
    if (!shown)
        buf_printf(&render->text, " (%s)", safe.data);
    return 0;
}

static int add_text(MD_TEXTTYPE type, const MD_CHAR *text, MD_SIZE size, void *data)
{
    struct render *render = data;
    if (type == MD_TEXT_SOFTBR || type == MD_TEXT_BR)
        flush(render);
    else
        rows_add_safe(&render->text, text, size);
    return 0;
}

static void render_text(const struct markdown *markdown, const char *text, struct rows *out)
{
    static const MD_PARSER parser = {.flags = MD_FLAG_TABLES | MD_FLAG_STRIKETHROUGH |
                                              MD_FLAG_NOHTML | MD_FLAG_UNDERLINE |
                                              MD_FLAG_NOINDENTEDCODEBLOCKS,
                                     .enter_block = enter_block,
                                     .leave_block = leave_block,
                                     .enter_span = enter_span,
                                     .leave_span = leave_span,
                                     .text = add_text};
    struct render render = {out};
    size_t indent = strspn(text, " \t"), before = out->lines.len;
    buf_printf(&render.lead, MARGIN "%*s", (int)indent, "");
    push_style(&render, markdown->dim ? ROWS_DIM : "");
    md_parse(text + indent, (MD_SIZE)strlen(text + indent), &parser, &render);
    /* Such as the definition of a link, which the parser swallows. */
    if (out->lines.len == before)
        rows_wrap_safe(out, MARGIN, markdown->dim ? ROWS_DIM : "", text);
    buf_free(&render.lead);
    buf_free(&render.text);
    free(render.marker);
}

/* md4c 0.4 wants three dashes in each column of the rule, where one will do on GitHub. */
static void add_table_row(struct buf *table, const char *row)
{
    bool is_rule = table->len && !row[strspn(row, "|-: \t\r")] &&
                   strchr(table->data, '\n') == table->data + table->len - 1;
    for (const char *at = row; *at; at++)
        buf_printf(table, "%c%s", *at, is_rule && *at == '-' ? "--" : "");
    buf_add_char(table, '\n');
}

static void end_table(struct markdown *markdown, struct rows *out)
{
    if (markdown->table.len)
        render_text(markdown, markdown->table.data, out);
    buf_free(&markdown->table);
}

static void add_line(struct markdown *markdown, const char *line, struct rows *out)
{
    size_t indent = strspn(line, " \t");
    const char *start = line + indent;
    size_t marks = *start == '`' || *start == '~' ? strspn(start, (char[]){*start, '\0'}) : 0;
    if (markdown->fence) {
        if (*start == markdown->fence && marks >= markdown->fence_len &&
            !start[marks + strspn(start + marks, " \t\r")])
            markdown->fence = 0;
        else if (!*line)
            rows_skip(out);
        else
            rows_wrap_safe(out, MARGIN MARGIN, markdown->dim ? ROWS_DIM : ROWS_CYAN,
                           line + (indent < markdown->fence_indent ? 0 : markdown->fence_indent));
        return;
    }
    if (*start != '|' || markdown->table.len > MAX_TABLE)
        end_table(markdown, out);
    if (!start[strspn(start, "\r")]) {
        markdown->owes_gap = markdown->began;
        return;
    }
    if (markdown->owes_gap)
        rows_skip(out);
    markdown->owes_gap = false;
    markdown->began = true;
    if (marks >= 3 && !strchr(start + marks, '`')) {
        markdown->fence = *start;
        markdown->fence_len = marks;
        markdown->fence_indent = indent;
    } else if (*start == '|') {
        add_table_row(&markdown->table, start);
    } else {
        render_text(markdown, line, out);
    }
}

void markdown_add(struct markdown *markdown, const char *text, struct rows *out)
{
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        buf_add(&markdown->line, text, end - text);
        add_line(markdown, buf_str(&markdown->line), out);
        buf_truncate(&markdown->line, 0);
    }
    buf_add_str(&markdown->line, text);
}

void markdown_preview(const struct markdown *markdown, struct rows *out)
{
    struct markdown copy = *markdown;
    const struct buf *line = &markdown->line;
    size_t skipped = line->len > MAX_PREVIEW ? line->len - MAX_PREVIEW : 0;
    copy.line = copy.table = (struct buf){0};
    buf_add_str(&copy.table, buf_str(&markdown->table));
    buf_add_str(&copy.line, buf_str(line) + text_utf8_cut(buf_str(line), line->len, skipped));
    markdown_end(&copy, out);
}

void markdown_end(struct markdown *markdown, struct rows *out)
{
    if (markdown->line.len)
        add_line(markdown, markdown->line.data, out);
    end_table(markdown, out);
    buf_free(&markdown->line);
    *markdown = (struct markdown){0};
}
