/* cordon-net serves one jail's network rules. Only cordon starts it: see netrules/protocol.h. */
#include "common/base/fd.h"
#include "common/netrules/protocol.h"
#include "proxy/config.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

static int start(struct net_server *server, struct error *err)
{
    AUTO_FD user_ns = NETWORK_FD_USER_NS;
    AUTO_FD net_ns = NETWORK_FD_NET_NS;
    int entered = net_inside_start(&server->inside, user_ns, net_ns, err);
    if (network_receive(NETWORK_FD_CONTROL, 0, &server->config, err) < 0 || entered < 0)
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
    return network_send(NETWORK_FD_CONTROL, answer, NULL) < 0 ? -1 : started;
}

/* Returns when cordon closes the socket or dies; a fork of it might keep the socket open. */
static void answer_cordon(struct net_server *server)
{
    struct pollfd waits[] = {{NETWORK_FD_CONTROL, POLLIN, 0},
                             {(int)syscall(SYS_pidfd_open, getppid(), 0), POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), -1)) > 0 && !waits[1].revents) {
        AUTO_JSON *question = NULL;
        if (network_receive(NETWORK_FD_CONTROL, 0, &question, NULL) < 0)
            return;
        AUTO_JSON *refused = net_log_take_refused(server->log);
        if (network_send(NETWORK_FD_CONTROL, refused, NULL) < 0)
            return;
    }
}

int main(void)
{
    AUTO_ERROR err = {0};
    struct stat st;
    if (fstat(NETWORK_FD_CONTROL, &st) < 0 || !S_ISSOCK(st.st_mode)) {
        error_set(&err, "cordon-net is started by cordon itself");
        error_hint(&err, "use the options --allow, --forward and --publish of `cordon run`");
        error_print(&err);
        return EXIT_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);

    struct net_server server = {.inside.channel = -1};
    int started = start_and_report(&server);
    if (started == 0)
        answer_cordon(&server);

    shutdown(server.inside.channel, SHUT_RDWR);
    wait(NULL);
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    /* Not exit(): libraries would free what the other threads are still using. */
    _exit(started < 0 ? EXIT_CORDON_FAILED : 0);
}
