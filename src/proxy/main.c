/* cordon-net serves one jail's network rules. Only cordon starts it: see netrules/protocol.h. */
#include "common/base/fd.h"
#include "common/wire/helper.h"
#include "common/wire/json.h"
#include "proxy/config.h"
#include "proxy/relay.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

static int start(struct net_server *server, struct error *err)
{
    int user_ns = HELPER_MORE_FDS, net_ns = HELPER_MORE_FDS + 1;
    int entered = net_inside_start(&server->inside, user_ns, net_ns, err);
    close(user_ns);
    close(net_ns);
    if (channel_receive_json(HELPER_CHANNEL_FD, 0, &server->config, err) < 0 || entered < 0)
        return -1;
    return net_carry_out(server, server->config, err);
}

static int start_and_report(struct net_server *server)
{
    AUTO_ERROR err = {0};
    AUTO_JSON *answer = cJSON_CreateObject();
    int started = start(server, &err);
    if (started < 0) {
        json_add_string(answer, "error", err.message);
        json_add_string(answer, "hint", err.hint);
    }
    return channel_send_json(HELPER_CHANNEL_FD, answer, NULL) < 0 ? -1 : started;
}

/* Returns false once the channel has ended. */
static bool answer_cordon(struct net_server *server)
{
    AUTO_JSON *question = NULL;
    if (channel_receive_json(HELPER_CHANNEL_FD, 0, &question, NULL) < 0)
        return false;
    if (json_get(question, "relay")) {
        for (struct net_relay *relay = server->relays; relay; relay = relay->next)
            if (relay->port == json_get_int(question, "relay", 0))
                net_relay_set_key(relay, question);
        return true;
    }
    AUTO_JSON *refused = net_log_take_refused(server->log);
    return channel_send_json(HELPER_CHANNEL_FD, refused, NULL) == 0;
}

/* Returns when both the jail and cordon are done. cordon's own end counts as well as the channel's,
 * which a fork of it might keep open. */
static void serve(struct net_server *server, int cordon)
{
    enum { CHANNEL, CORDON, INIT };
    struct pollfd waits[] = {
        {HELPER_CHANNEL_FD, POLLIN, 0}, {cordon, POLLIN, 0}, {HELPER_INIT_FD, POLLIN, 0}};
    for (bool cordon_done = false; !cordon_done || waits[INIT].fd >= 0;) {
        if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), -1)) < 0)
            return;
        for (size_t i = 0; i < ARRAY_LEN(waits); i++) {
            if (!waits[i].revents || (i == CHANNEL && answer_cordon(server)))
                continue;
            waits[i].fd = -1;
            cordon_done |= i != INIT;
        }
    }
}

int main(void)
{
    if (!helper_begin(2))
        return EXIT_USAGE;
    int cordon = (int)syscall(SYS_pidfd_open, getppid(), 0);
    signal(SIGPIPE, SIG_IGN);

    struct net_server server = {.inside.channel = -1};
    int started = start_and_report(&server);
    if (started == 0)
        serve(&server, cordon);

    shutdown(server.inside.channel, SHUT_RDWR);
    wait(NULL);
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    /* Not exit(): libraries would free what the other threads are still using. */
    _exit(started < 0 ? EXIT_CORDON_FAILED : 0);
}
