#include "proxy/log.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/netrules/protocol.h"
#include "common/netrules/rule.h"

#include <fcntl.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

struct net_log {
    pthread_mutex_t lock;
    int fd;
    int older;
    cJSON *refused;
};

static int open_log(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
}

int net_log_open(const char *path, struct net_log **out, struct error *err)
{
    AUTO_FREE char *folder = path_parent(path);
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    AUTO_FREE char *older_path = xasprintf("%s" NETWORK_LOG_OLDER, path);
    AUTO_FD fd = open_log(path);
    AUTO_FD older = fd < 0 ? -1 : open_log(older_path);
    if (older < 0)
        return error_sys(err, "cannot open %s", fd < 0 ? path : older_path);
    *out = xmalloc(sizeof(**out));
    **out = (struct net_log){PTHREAD_MUTEX_INITIALIZER, fd_take(&fd), fd_take(&older),
                             cJSON_CreateArray()};
    return 0;
}

char *net_decision_remedy(const struct net_decision *decision)
{
    if (decision->final)
        return NULL;
    if (decision->address)
        return policy_join_host(decision->address, decision->port);
    bool web = decision->port == 80 || decision->port == 443;
    return policy_join_host(decision->host, web ? 0 : decision->port);
}

static cJSON *log_entry(const struct net_decision *decision)
{
    static const char *const verdicts[] = {"allowed", "refused", "failed"};
    char stamp[sizeof("2000-01-01T00:00:00Z")] = "";
    struct tm fields;
    if (gmtime_r(&(time_t){time(NULL)}, &fields))
        strftime(stamp, sizeof(stamp), "%FT%TZ", &fields);
    cJSON *entry = cJSON_CreateObject();
    json_add_string(entry, "time", stamp);
    json_add_string(entry, "decision", verdicts[decision->verdict]);
    json_add_string(entry, "via", decision->via);
    json_add_string(entry, "host", decision->host);
    if (decision->port)
        json_add_int(entry, "port", decision->port);
    if (decision->address)
        json_add_string(entry, "address", decision->address);
    if (decision->reason)
        json_add_string(entry, "reason", decision->reason);
    return entry;
}

/* By copying, since cordon-net may neither rename a file nor make one. */
static void rotate(const struct net_log *log)
{
    AUTO_BUF text = {0};
    if (lseek(log->fd, 0, SEEK_SET) == 0 && fd_read_all(log->fd, &text, SIZE_MAX) == 0 &&
        ftruncate(log->older, 0) == 0)
        fd_write_all(log->older, text.data, text.len);
    (void)!ftruncate(log->fd, 0);
}

static void write_entry(struct net_log *log, const cJSON *entry)
{
    struct stat st;
    if (fstat(log->fd, &st) == 0 && st.st_size >= NETWORK_LOG_MAX)
        rotate(log);
    json_write_line(log->fd, entry);
}

static cJSON *refusal_of(const struct net_decision *decision)
{
    AUTO_FREE char *host = policy_join_host(decision->host, decision->port);
    AUTO_FREE char *remedy = net_decision_remedy(decision);
    cJSON *refusal = cJSON_CreateObject();
    json_add_string(refusal, "host", host);
    json_add_string(refusal, "reason", decision->reason);
    json_add_string(refusal, "allow", remedy);
    return refusal;
}

void net_log_add(struct net_log *log, const struct net_decision *decision)
{
    AUTO_JSON *entry = log_entry(decision);
    AUTO_JSON *refusal = decision->verdict == NET_REFUSED ? refusal_of(decision) : NULL;
    if (json_get_string(refusal, "allow"))
        json_add_string(entry, "allow", json_get_string(refusal, "allow"));
    pthread_mutex_lock(&log->lock);
    write_entry(log, entry);
    if (refusal)
        network_add_refusal(log->refused, refusal);
    pthread_mutex_unlock(&log->lock);
}

cJSON *net_log_take_refused(struct net_log *log)
{
    pthread_mutex_lock(&log->lock);
    cJSON *refused = log->refused;
    log->refused = cJSON_CreateArray();
    pthread_mutex_unlock(&log->lock);
    return refused;
}
