#include "agent/loop/person.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/netrules/rule.h"

enum { MAX_ATTACHED = 20, MAX_OFFERS = 5 };

static bool names_picture(const char *path)
{
    static const char *const globs[] = {"*.png", "*.jpg", "*.jpeg", "*.gif", "*.webp"};
    for (size_t i = 0; i < ARRAY_LEN(globs); i++)
        if (path_matches(globs[i], path_name(path), true))
            return true;
    return false;
}

/* A word may be quoted, or have its spaces escaped, as a terminal writes a dragged file. */
static char *next_word(const char **cursor)
{
    struct buf word = {0};
    const char *at = *cursor + strspn(*cursor, " \t\r\n(");
    if (*at == '@')
        buf_add_char(&word, *at++);
    const char *closing = *at && strchr("'\"`", *at) ? strchr(at + 1, *at) : NULL;
    if (closing && !memchr(at, '\n', closing - at)) {
        buf_add(&word, at + 1, closing - at - 1);
        *cursor = closing + 1;
        return buf_take(&word);
    }
    for (; *at && !strchr(" \t\r\n", *at); at++) {
        at += *at == '\\' && at[1] == ' ';
        buf_add_char(&word, *at);
    }
    while (word.len && strchr(".,:;!?)", word.data[word.len - 1]))
        buf_truncate(&word, word.len - 1);
    *cursor = at;
    return buf_take(&word);
}

void agent_find_paths(const char *text, struct strv *files, struct strv *pictures)
{
    while (*text && files->len + pictures->len < MAX_ATTACHED) {
        AUTO_FREE char *word = next_word(&text);
        const char *named = text_after(word, "@");
        if (names_picture(word))
            strv_add_unique(pictures, named ?: word);
        else if (named && *named)
            strv_add_unique(files, named);
    }
}

static void add_picture(struct session *session, const char *name, const struct picture *picture)
{
    const struct llm_info *info = llm_info(session->llm);
    if (!info->sees_pictures)
        report_remark(session->report, "%s cannot see pictures, so it is not shown %s", info->model,
                      name);
    else if (!picture->type)
        report_remark(session->report, "%s is not a PNG, JPEG, GIF or WebP of up to 3.75 MiB",
                      name);
    else
        report_remark(session->report, "showing the model %s", name);
    if (info->sees_pictures && picture->type)
        llm_chat_add_picture(session->chat, name, picture->type, picture->base64);
}

/* What names nothing is left alone, since "@param" and "logo.png" are also just words. */
static int add_file(struct session *session, const char *path, struct error *err)
{
    AUTO_JSON *arguments = cJSON_CreateObject();
    /* The workspace may have another path in the jail. */
    const char *relative = path_below(path, box_workspace(session->box)->cwd);
    json_add_string(arguments, "path", !relative ? path : *relative ? relative : ".");
    struct tool_answer answer;
    if (toolbox_call(session->tools, "view_file", arguments, &answer, err) < 0)
        return -1;
    AUTO_BUF message = {0};
    prompts_add(&session->prompts, &message, "attached", "path", path, "text", answer.text, NULL);
    if (answer.picture.type || (names_picture(path) && strstr(answer.text, "is a binary file")))
        add_picture(session, path, &answer.picture);
    else if (!answer.failed)
        llm_chat_add_user(session->chat, message.data);
    else if (!names_picture(path) && strpbrk(path, "./"))
        report_remark(session->report, "%s is not attached: the jail has no such text file", path);
    free(answer.text);
    free(answer.picture.base64);
    return 0;
}

int person_attach(struct session *session, const struct agent_turn *turn, struct error *err)
{
    AUTO_STRV files = {0};
    AUTO_STRV pictures = {0};
    agent_find_paths(turn->text ?: "", &files, &pictures);
    /* The briefing has the files that a one-shot task names. */
    if (!session->options.person)
        strv_free(&files);
    const cJSON *item;
    cJSON_ArrayForEach(item, turn->pictures) {
        struct picture picture = {0};
        const char *name = json_get_string(item, "name") ?: "the picture";
        picture_take(json_get_string(item, "data") ?: "", &picture);
        add_picture(session, name, &picture);
        free(picture.base64);
    }
    cJSON_ArrayForEach(item, turn->files)
        if (cJSON_IsString(item) && files.len < MAX_ATTACHED)
            strv_add_unique(&files, item->valuestring);
    strv_extend(&files, &pictures);
    for (size_t i = 0; i < files.len; i++)
        if (add_file(session, files.items[i], err) < 0)
            return -1;
    return 0;
}

int person_take_words(struct session *session, struct buf *message, struct error *err)
{
    const struct agent_person *person = session->options.person;
    AUTO_BUF words = {0};
    if (!person || session->ended || !person->take_words(person->data, &words))
        return 0;
    session_add_instruction(session, words.data);
    cJSON *event = report_new("steering");
    json_add_string(event, "text", words.data);
    report_send(session->report, event);
    prompts_add(&session->prompts, message, "steering", "text", words.data, NULL);
    return person_attach(session, &(struct agent_turn){.text = words.data}, err) < 0 ? -1 : 1;
}

/* The jail chose these bytes, and a rule can also stand for a whole domain or a range. */
static bool names_one_host(const char *text)
{
    AUTO_POLICY_RULE rule = {0};
    return !strpbrk(text, "*/@") && policy_parse_rule(text, &rule, NULL) == 0;
}

int person_offer_hosts(struct session *session, struct buf *message, struct error *err)
{
    const struct agent_person *person = session->options.person;
    struct sandbox *sandbox = toolbox_runner(session->tools)->sandbox;
    /* Those of an MCP server or a background process are in no command's answer. */
    if (person && sandbox)
        sandbox_take_refused(sandbox, &session->refused);
    AUTO_STRV hosts = session->refused;
    session->refused = (struct strv){0};
    AUTO_STRV allowed = {0};
    if (hosts.len && toolbox_check_alone(session->tools, NULL) < 0) {
        report_remark(session->report, "no host can be allowed while other commands use the jail");
        return 0;
    }
    for (size_t i = 0; person && i < hosts.len && i < MAX_OFFERS; i++)
        if (names_one_host(hosts.items[i]) && !strv_contains(&allowed, hosts.items[i]) &&
            person->allows(person->data, hosts.items[i]))
            strv_add(&allowed, hosts.items[i]);
    if (!allowed.len)
        return 0;
    /* The rules are fixed for the life of a jail. */
    int ended = toolbox_stop(session->tools, err);
    if (ended < 0)
        return -1;
    strv_extend(person->allow, &allowed);
    strv_extend(&session->verifier.setup_policy.allow, &allowed);
    session->work_policy.allow = session->verifier.check_policy.allow = *person->allow;
    AUTO_FREE char *list = strv_join(&allowed, ", ");
    prompts_add(&session->prompts, message, "hosts allowed", "list", list, NULL);
    if (ended)
        prompts_add(&session->prompts, message, "processes ended", NULL);
    return 0;
}
