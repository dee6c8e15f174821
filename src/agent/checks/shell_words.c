#include "agent/checks/shell_words.h"

#include "common/base/buf.h"

#include <string.h>

enum { MAX_DEPTH = 32 };

struct reader {
    const char *at;
    struct shell_commands *out;
};

static void read_list(struct reader *reader, char closer, bool captured, int depth);

/* Steps over a command substitution if one starts here. */
static bool read_substitution(struct reader *reader, char closer, int depth)
{
    bool dollar = reader->at[0] == '$' && reader->at[1] == '(';
    if (depth >= MAX_DEPTH || !(dollar || (*reader->at == '`' && closer != '`')))
        return false;
    reader->at += dollar ? 2 : 1;
    read_list(reader, dollar ? ')' : '`', true, depth + 1);
    return true;
}

static char *read_word(struct reader *reader, char closer, int depth)
{
    AUTO_BUF word = {0};
    char quote = 0;
    while (*reader->at) {
        char byte = *reader->at;
        if (!quote && (strchr(" \t\r\n;&|()<>", byte) || byte == closer))
            break;
        if (quote != '\'' && read_substitution(reader, closer, depth)) {
            buf_add_char(&word, '$');
            continue;
        }
        reader->at++;
        if (byte == '\\' && quote != '\'' && *reader->at) {
            if (*reader->at++ != '\n')
                buf_add_char(&word, reader->at[-1]);
        } else if (quote ? byte == quote : byte == '\'' || byte == '"') {
            quote = quote ? '\0' : byte;
        } else {
            buf_add_char(&word, byte);
        }
    }
    return buf_take(&word);
}

static void end_command(struct reader *reader, struct shell_command *command)
{
    if (command->words.len)
        *PUSH(reader->out->items, reader->out->count) = *command;
    else
        strv_free(&command->inputs);
    command->words = command->inputs = (struct strv){0};
}

static void read_redirection(struct reader *reader, struct shell_command *command, char closer)
{
    size_t len = strspn(reader->at, "<>&");
    bool input = len == 1 && *reader->at == '<';
    reader->at += len;
    reader->at += strspn(reader->at, " \t");
    AUTO_FREE char *file = read_word(reader, closer, command->depth);
    if (input && *file)
        strv_add(&command->inputs, file);
}

static void read_list(struct reader *reader, char closer, bool captured, int depth)
{
    struct shell_command command = {.captured = captured, .depth = depth};
    while (*(reader->at += strspn(reader->at, " \t\r"))) {
        char byte = *reader->at;
        const char *after_number = reader->at + strspn(reader->at, "0123456789");
        if (byte == '#') {
            reader->at += strcspn(reader->at, "\n");
        } else if (*after_number == '<' || *after_number == '>') {
            reader->at = after_number;
            read_redirection(reader, &command, closer);
        } else if (byte == closer || strchr("\n;&|()", byte)) {
            reader->at++;
            end_command(reader, &command);
            if (byte == closer)
                return;
            if (byte == '(' && depth < MAX_DEPTH)
                read_list(reader, ')', captured, depth + 1);
        } else {
            AUTO_FREE char *word = read_word(reader, closer, depth);
            if (*word)
                strv_add(&command.words, word);
        }
    }
    end_command(reader, &command);
}

void shell_words_split(const char *text, struct shell_commands *out)
{
    read_list(&(struct reader){text, out}, '\0', false, 0);
}

void shell_words_free(struct shell_commands *commands)
{
    for (size_t i = 0; i < commands->count; i++) {
        strv_free(&commands->items[i].words);
        strv_free(&commands->items[i].inputs);
    }
    free(commands->items);
    *commands = (struct shell_commands){0};
}
