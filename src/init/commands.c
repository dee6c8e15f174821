/* Starting, reaping and killing the clients' commands. */
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "init/init.h"
#include "init/procs.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* The host is the one to say that a command timed out, so init's deadline comes later. */
enum { DEADLINE_GRACE_MS = 250 };

/* A command that has ended, and whose client is yet to be told. */
struct ending {
    struct client *client;
    int status;
    struct rusage usage;
};

static void tell_exit(const struct init *init, const struct ending *ending)
{
    AUTO_BUF body = {0};
    channel_put_number(&body, (uint64_t)ending->status);
    channel_put_number(&body, procs_any() || listener_is_busy(&init->listener));
    channel_put_bytes(&body, &ending->usage, sizeof(ending->usage));
    client_tell(ending->client, CHANNEL_EXITED, &body, -1);
}

size_t init_count_others(const struct init *init, const struct client *client)
{
    size_t count = 0;
    for (size_t i = 0; i < init->client_count; i++)
        count += &init->clients[i] != client && !init->clients[i].has_left;
    return count;
}

static pid_t start(struct init *init, struct client *client, struct setup_command *command)
{
    /* Outside the tree, a command would see the host. */
    if (!init->is_mounted || client->pid) {
        errno = EBUSY;
        return -1;
    }
    for (size_t i = 0; i < init->client_count; i++)
        init->clients[i].is_alone = false;
    client->is_alone = !procs_any();
    return init->tier->spawn(init, client, command);
}

void init_start_command(struct init *init, struct client *client, struct setup_command *command)
{
    if (!client->is_founder)
        command->flags &= ~SETUP_JOB;
    pid_t pid = start(init, client, command);
    if (pid < 0) {
        spawn_report(command->report, EXIT_CORDON_FAILED, DIAGNOSE_OTHER,
                     "cannot start a process in the jail: %s", strerror(errno));
        tell_exit(init, &(struct ending){client});
        return;
    }
    client->pid = pid;
    client->deadline =
        clock_deadline(command->timeout_ms ? command->timeout_ms + DEADLINE_GRACE_MS : 0);
}

static struct client *client_of(const struct init *init, pid_t pid)
{
    for (size_t i = 0; i < init->client_count; i++)
        if (init->clients[i].pid == pid)
            return &init->clients[i];
    return NULL;
}

/* Clients are told last, since they also learn whether any process is left. */
void init_reap(struct init *init, bool until_none)
{
    AUTO_FREE struct ending *endings = NULL;
    size_t count = 0;
    for (;;) {
        struct ending ending;
        pid_t pid = wait4(-1, &ending.status, __WALL | (until_none ? 0 : WNOHANG | WUNTRACED),
                          &ending.usage);
        if (pid <= 0)
            break;
        struct client *client = ending.client = client_of(init, pid);
        if (client && !WIFSTOPPED(ending.status)) {
            client->pid = 0;
            client->deadline = 0;
            *PUSH(endings, count) = ending;
        } else if (client && !client->paused) {
            client_tell_if_room(client, CHANNEL_STOPPED, NULL);
        }
    }
    for (size_t i = 0; i < count; i++)
        tell_exit(init, &endings[i]);
}

void init_kill_command(struct init *init, struct client *client)
{
    client->deadline = 0;
    if (client->is_alone) {
        init_end_processes(init);
        return;
    }
    init->tier->signal(init, client, SIGKILL);
    if (client->pid)
        kill(client->pid, SIGKILL);
}

void init_kill_client(struct init *init, struct client *client)
{
    init_kill_command(init, client);
    FOR_EACH(mark, client->earlier_marks, client->earlier_count)
        init->tier->signal(init, &(struct client){.mark = *mark}, SIGKILL);
    for (size_t i = 1; i < client->serial_count; i++)
        init->tier->signal(init, &(struct client){.serials = client->serials, .serial_count = i},
                           SIGKILL);
}

int init_end_processes(struct init *init)
{
    init_reap(init, false);
    int count = init->tier->count(init);
    init->tier->signal(init, NULL, SIGKILL);
    listener_settle(&init->listener);
    init_reap(init, true);
    return count;
}
