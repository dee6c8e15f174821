#include "agent/terminal/chat.h"

#include "agent/engine/commands.h"
#include "agent/terminal/complete.h"
#include "agent/terminal/editor.h"
#include "agent/terminal/screen.h"
#include "agent/terminal/status.h"
#include "agent/terminal/view.h"
#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"

#include <poll.h>
#include <signal.h>
#include <strings.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    ESCAPE_MS = 40,
    TICK_MS = 1000,
    CHUNK = 64 << 10,
    SHOWN_WAITING = 3,
    SHOWN_CHOICES = 6,
    MAX_REMARK = 8192
};

static const char KEYS_HELP[] =
    "Enter             send; during a turn, steer it\n"
    "Ctrl-J            start a new line\n"
    "Esc               stop the turn and keep its work; twice, /rewind\n"
    "Tab               complete a command or a path\n"
    "Shift-Tab         turn planning on or off\n"
    "Up, Ctrl-R        go through or search the history\n"
    "Ctrl-G            write the message in $EDITOR\n"
    "Ctrl-O            show all of the last tool's answer";

struct chat {
    const struct workspace *workspace;
    struct link link;
    struct link_lines remarks;
    struct screen screen;
    struct editor *editor;
    struct view view;
    struct status status;
    int signals;

    struct buf input, paste;
    struct key held, last; /* the key that ended a search, and the one before this */
    struct strv waiting;   /* messages that the engine has not been given yet */
    struct strv choices;   /* of the last completion */
    struct strv made;      /* paths that the turns have written */
    char *host;            /* that the engine is asking about */
    char *refill;          /* for the editor, once no search is using it */
    char *answer;          /* the last tool's */
    bool helps;            /* the keys are to follow the list of commands */
    bool is_over;
    int exit_status;
};

static void end(struct chat *chat, int status)
{
    chat->exit_status = chat->is_over ? chat->exit_status : status;
    chat->is_over = true;
}

static void show(struct chat *chat, const char *type, const char *key, const char *text)
{
    AUTO_JSON *event = report_new(type);
    json_add_string(event, key, text);
    view_event(&chat->view, event);
}

/* Keeps `max` rows, with the one at *focus among them. */
static void keep_rows(struct rows *live, struct rows *rows, size_t max, size_t *focus)
{
    size_t first = *focus >= max ? *focus + 1 - max : 0;
    *focus += live->lines.len - first;
    for (size_t i = first; i < rows->lines.len && i < first + max; i++)
        strv_add(&live->lines, rows->lines.items[i]);
    rows_free(rows);
}

/* The live rows must never be more than the screen has, or they could not be erased. */
static void draw(struct chat *chat)
{
    AUTO_ROWS live = {.width = chat->view.rows.width};
    AUTO_ROWS part = live;
    size_t share = chat->screen.height > 5 ? (size_t)(chat->screen.height - 2) / 2 : 1;
    markdown_preview(&chat->view.markdown, &part);
    rows_skip(&part);
    for (size_t i = 0; i < chat->waiting.len && i < SHOWN_WAITING; i++)
        rows_clip(&part, ROWS_DIM "waiting: " ROWS_PLAIN, "", chat->waiting.items[i]);
    for (size_t i = 0; i < chat->choices.len && i < SHOWN_CHOICES; i++)
        rows_clip(&part, "  ", ROWS_DIM,
                  i + 1 < SHOWN_CHOICES || i + 1 == chat->choices.len ? chat->choices.items[i]
                                                                      : "...");
    if (chat->host) {
        AUTO_FREE char *question =
            xasprintf("The jail refused %s. Allow it? (yes, no, always)", chat->host);
        rows_wrap_safe(&part, ROWS_YELLOW "? " ROWS_PLAIN, ROWS_YELLOW, question);
    } else {
        status_draw_activity(&chat->status, &part);
    }
    size_t row = part.lines.len - 1;
    int column = 0;
    keep_rows(&live, &part, share, &row);
    editor_draw(chat->editor, ROWS_BOLD "> " ROWS_PLAIN, &part, &row, &column);
    keep_rows(&live, &part, share, &row);
    status_draw(&chat->status, &live);
    screen_draw(&chat->screen, &chat->view.rows, &live, row, column);
}

/* A command goes alone, and only when the engine is ready; messages in a row go together. */
static char *take_waiting(struct chat *chat, bool commands_too)
{
    struct buf text = {0};
    while (chat->waiting.len) {
        bool is_command = commands_is_command(chat->waiting.items[0]);
        if (is_command && (text.len || !commands_too))
            break;
        buf_printf(&text, "%s%s", text.len ? "\n\n" : "", chat->waiting.items[0]);
        view_words(&chat->view, chat->waiting.items[0]);
        strv_remove(&chat->waiting, 0);
        if (is_command)
            break;
    }
    return buf_take(&text);
}

static void send_waiting(struct chat *chat)
{
    if (chat->status.busy || !chat->waiting.len)
        return;
    AUTO_FREE char *text = take_waiting(chat, true);
    cJSON *request = cJSON_CreateObject();
    json_add_string(request, "text", text);
    json_add_bool(request, "planning", chat->status.planning);
    chat->helps = text_after(text, "/help");
    status_begin(&chat->status);
    link_request(&chat->link, request);
}

static void note_made(struct chat *chat, const char *patch)
{
    static const char header[] = "\n--- /dev/null\n+++ b/";
    for (const char *at = patch; (at = strstr(at, header)); at++) {
        AUTO_FREE char *name = xstrndup(at + strlen(header), strcspn(at + strlen(header), "\t\n"));
        AUTO_FREE char *path = path_join(chat->workspace->root, name);
        if (path_below(path, chat->workspace->cwd))
            strv_add_unique(&chat->made, path_below(path, chat->workspace->cwd));
    }
}

static void answer_host(struct chat *chat, const char *answer)
{
    if (chat->host)
        link_answer(&chat->link, "answer", answer);
    free(TAKE(chat->host));
}

static void handle_event(struct chat *chat, const cJSON *event)
{
    const char *type = json_get_string(event, "type") ?: "";
    const char *text = json_get_string(event, "text") ?: "";
    view_event(&chat->view, event);
    status_note(&chat->status, event);
    if (streq(type, "poll")) {
        AUTO_FREE char *words = chat->status.stopping ? NULL : take_waiting(chat, false);
        link_answer(&chat->link, "text", words);
    } else if (streq(type, "ask_host")) {
        chat->host = xstrdup(json_get_string(event, "host") ?: "");
        if (chat->status.stopping)
            answer_host(chat, "no");
    } else if (streq(type, "history")) {
        editor_remember(chat->editor, text);
    } else if (streq(type, "refill")) {
        free(chat->refill);
        chat->refill = xstrdup(text);
    } else if (streq(type, "answer")) {
        free(chat->answer);
        chat->answer = xstrdup(text);
        note_made(chat, json_get_string(event, "patch") ?: "");
    } else if (streq(type, "ready")) {
        if (chat->helps)
            show(chat, "note", "text", KEYS_HELP);
        chat->helps = false;
        send_waiting(chat);
    }
}

static void read_engine(struct chat *chat)
{
    if (!link_read(chat->link.events, &chat->link.lines))
        end(chat, -1);
    for (cJSON *event; (event = link_next(&chat->link)); cJSON_Delete(event))
        handle_event(chat, event);
}

static void read_remarks(struct chat *chat)
{
    AUTO_BUF line = {0};
    if (!link_read(chat->link.remarks, &chat->remarks))
        fd_close(&chat->link.remarks);
    while (link_take(&chat->remarks, MAX_REMARK, &line))
        show(chat, "remark", "text", text_after(buf_str(&line), "cordon: ") ?: buf_str(&line));
}

static void fit_screen(struct chat *chat)
{
    screen_measure(&chat->screen);
    /* Terminals differ in what a character in the last column does to the cursor. */
    chat->view.rows.width = chat->screen.columns - 1;
}

static void read_signal(struct chat *chat)
{
    struct signalfd_siginfo info;
    if (read(chat->signals, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGTSTP)
        screen_suspend(&chat->screen);
    else if (info.ssi_signo == SIGCONT)
        screen_take(&chat->screen, NULL);
    /* One from the keyboard was meant for $EDITOR, since the terminal is raw otherwise. */
    else if (info.ssi_signo != SIGWINCH && (info.ssi_code != SI_KERNEL || info.ssi_signo == SIGHUP))
        end(chat, 128 + (int)info.ssi_signo);
}

/* Serves the engine until there is a key. Returns false without one, if the conversation is over or
 * the editor is to be refilled. */
static bool wait_for_key(struct chat *chat, struct key *key)
{
    for (bool paused = false; !chat->is_over && !chat->refill;) {
        if (keys_take(&chat->input, paused, key, &chat->paste))
            return true;
        fit_screen(chat);
        if (!chat->input.len || paused)
            draw(chat);
        struct pollfd watched[] = {{STDIN_FILENO, POLLIN},
                                   {chat->link.events, POLLIN},
                                   {chat->link.remarks, POLLIN},
                                   {chat->signals, POLLIN}};
        /* A stream of events must not keep an Esc waiting. */
        bool is_partial = chat->input.len && !paused;
        int timeout_ms = is_partial ? ESCAPE_MS : chat->status.busy ? TICK_MS : -1;
        paused = poll(watched, is_partial ? 1 : ARRAY_LEN(watched), timeout_ms) == 0 && is_partial;
        if (watched[0].revents && fd_read_some(STDIN_FILENO, &chat->input, CHUNK) <= 0)
            end(chat, 128 + SIGHUP);
        if (watched[2].revents)
            read_remarks(chat);
        if (watched[1].revents)
            read_engine(chat);
        if (watched[3].revents)
            read_signal(chat);
    }
    return false;
}

static bool read_search_key(void *context, struct key *key)
{
    struct chat *chat = context;
    if (!wait_for_key(chat, key))
        return false;
    bool searches = key->type == KEY_CHARACTER &&
                    (key->code >= ' ' || key->code == KEY_CTRL('R') || key->code == KEY_CTRL('H'));
    if (!searches && key->type != KEY_ESCAPE)
        chat->held = *key;
    return searches;
}

static void submit(struct chat *chat)
{
    static const char *const answers[] = {"yes", "no", "always"};
    AUTO_FREE char *text = editor_text(chat->editor, true);
    AUTO_FREE char *before = editor_text(chat->editor, false);
    if (text_ends_with(before, "\\")) {
        editor_press(chat->editor, &(struct key){KEY_CHARACTER, KEY_CTRL('H')});
        editor_insert(chat->editor, "\n");
        return;
    }
    size_t len = strlen(text);
    while (len && strchr(" \t\n", text[len - 1]))
        text[--len] = '\0';
    if (len > AGENT_MAX_TASK) {
        show(chat, "failure", "message", "the message is longer than 1 MiB");
        return;
    }
    editor_set(chat->editor, "");
    for (size_t i = 0; chat->host && len && i < ARRAY_LEN(answers); i++)
        if (strcasecmp(text, answers[i]) == 0 || (len == 1 && (*text | ' ') == *answers[i])) {
            answer_host(chat, answers[i]);
            return;
        }
    if (!len)
        return;
    answer_host(chat, "no");
    editor_remember(chat->editor, text);
    if (streq(text, "/quit") || streq(text, "/exit"))
        end(chat, 0);
    else
        strv_add(&chat->waiting, text);
    send_waiting(chat);
}

/* What was waiting was written for a turn that went on, so the person gets it back. */
static void stop_turn(struct chat *chat)
{
    AUTO_FREE char *draft = editor_text(chat->editor, true);
    chat->status.stopping = true;
    link_cancel(&chat->link);
    answer_host(chat, "no");
    if (!chat->waiting.len)
        return;
    if (*draft)
        strv_add(&chat->waiting, draft);
    AUTO_FREE char *text = strv_join(&chat->waiting, "\n");
    strv_free(&chat->waiting);
    editor_set(chat->editor, text);
}

static void complete(struct chat *chat)
{
    AUTO_FREE char *before = editor_text(chat->editor, false);
    struct strv *choices = &chat->choices;
    const char *word = complete_word(before, chat->workspace->cwd, &chat->made, choices);
    if (!choices->len)
        return;
    const char *first = choices->items[0], *last = choices->items[choices->len - 1];
    size_t shared = 0;
    while (first[shared] && first[shared] == last[shared])
        shared++;
    AUTO_FREE char *common = xstrndup(first, text_utf8_cut(first, strlen(first), shared));
    if (choices->len > 1 && !text_after(common, word))
        return;
    for (; *word; word++)
        if ((*word & 0xc0) != 0x80)
            editor_press(chat->editor, &(struct key){KEY_CHARACTER, KEY_CTRL('H')});
    editor_insert(chat->editor, common);
    if (choices->len > 1)
        return;
    editor_insert(chat->editor, text_ends_with(common, "/") ? "" : " ");
    strv_free(choices);
}

static void edit_outside(struct chat *chat)
{
    AUTO_FREE char *draft = editor_text(chat->editor, true);
    AUTO_BUF text = {0};
    AUTO_ERROR err = {0};
    buf_add_str(&text, draft);
    if (screen_edit(&chat->screen, &text, &err) < 0)
        show(chat, "failure", "message", err.message);
    editor_set(chat->editor, buf_str(&text));
}

static bool is_control(const struct key *key, char letter)
{
    return key->type == KEY_CHARACTER && key->code == (uint32_t)KEY_CTRL(letter);
}

/* Esc, Ctrl-C and Ctrl-D. Returns whether the key counts towards a second press. */
static bool back_out(struct chat *chat, const struct key *key, bool is_empty)
{
    bool again = key->type == chat->last.type && key->code == chat->last.code;
    if (is_control(key, 'C') && !is_empty) {
        AUTO_FREE char *draft = editor_text(chat->editor, true);
        editor_remember(chat->editor, draft);
        editor_set(chat->editor, "");
    } else if (is_control(key, 'D') || (is_control(key, 'C') && again)) {
        end(chat, 0);
    } else if (chat->status.busy) {
        stop_turn(chat);
    } else if (is_control(key, 'C')) {
        strv_add(&chat->choices, "Ctrl-C again leaves");
        return true;
    } else if (again && is_empty) {
        strv_add(&chat->waiting, "/rewind");
        send_waiting(chat);
    } else {
        return true;
    }
    return false;
}

static void handle_key(struct chat *chat, const struct key *key)
{
    bool is_empty = editor_is_empty(chat->editor), counts = true;
    strv_free(&chat->choices);
    if (key->type == KEY_ENTER)
        submit(chat);
    else if (key->type == KEY_NEWLINE || key->type == KEY_PASTE)
        editor_insert(chat->editor, key->type == KEY_PASTE ? buf_str(&chat->paste) : "\n");
    else if (key->type == KEY_ESCAPE || is_control(key, 'C') || (is_control(key, 'D') && is_empty))
        counts = back_out(chat, key, is_empty);
    else if (key->type == KEY_BACK_TAB && !chat->status.busy)
        chat->status.planning = !chat->status.planning;
    else if (is_control(key, 'I'))
        complete(chat);
    else if (is_control(key, 'G') || (is_control(key, 'E') && is_control(&chat->last, 'X')))
        edit_outside(chat);
    else if (is_control(key, 'O'))
        show(chat, "note", "text", chat->answer ?: "No tool has answered yet.");
    else if (is_control(key, 'L'))
        screen_clear(&chat->screen);
    else if (is_control(key, 'Z'))
        screen_suspend(&chat->screen);
    else
        editor_press(chat->editor, key);
    chat->last = counts ? *key : (struct key){KEY_UNKNOWN};
}

static void converse(struct chat *chat)
{
    fit_screen(chat);
    show(chat, "remark", "text", "changes stay in a box until /apply; /help lists the commands");
    while (!chat->is_over) {
        struct key key = chat->held;
        chat->held.type = KEY_UNKNOWN;
        if (key.type != KEY_UNKNOWN || wait_for_key(chat, &key))
            handle_key(chat, &key);
        if (chat->refill && editor_is_empty(chat->editor))
            editor_set(chat->editor, chat->refill);
        free(TAKE(chat->refill));
    }
    AUTO_ROWS none = {0};
    markdown_end(&chat->view.markdown, &chat->view.rows);
    screen_draw(&chat->screen, &chat->view.rows, &none, 0, 0);
}

static int watch_signals(struct error *err)
{
    static const int watched[] = {SIGWINCH, SIGTSTP, SIGCONT, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_LEN(watched); i++)
        sigaddset(&set, watched[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    return fd < 0 ? error_sys(err, "cannot watch for signals") : fd;
}

static void free_chat(struct chat *chat)
{
    editor_free(&chat->editor);
    view_free(&chat->view);
    status_free(&chat->status);
    fd_close(&chat->signals);
    buf_free(&chat->remarks.text);
    buf_free(&chat->input);
    buf_free(&chat->paste);
    strv_free(&chat->waiting);
    strv_free(&chat->choices);
    strv_free(&chat->made);
    free(chat->host);
    free(chat->answer);
}

int chat_run(const struct workspace *workspace, link_engine *engine, void *context,
             struct error *err)
{
    CLEANUP(free_chat) struct chat chat = {workspace, .signals = -1, .status.busy = true};
    sigset_t unblocked;
    sigprocmask(SIG_SETMASK, NULL, &unblocked);
    if (link_start(&chat.link, engine, context, true, err) < 0)
        return -1;
    bool began = editor_new(read_search_key, &chat, &chat.editor, err) == 0 &&
                 (chat.signals = watch_signals(err)) >= 0 && screen_take(&chat.screen, err) == 0;
    if (began)
        converse(&chat);
    screen_leave(&chat.screen);
    /* Should the engine be slow to end, Ctrl-C must work again. */
    sigprocmask(SIG_SETMASK, &unblocked, NULL);
    int engine_status = link_stop(&chat.link);
    if (!began)
        return -1;
    if (chat.exit_status < 0 && engine_status > 128)
        remark("the agent was ended by signal %d", engine_status - 128);
    status_say_goodbye(&chat.status);
    if (chat.exit_status >= 0)
        return chat.exit_status;
    return engine_status == EXIT_USAGE ? EXIT_USAGE : EXIT_CORDON_FAILED;
}
