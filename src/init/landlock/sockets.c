/* The calls that make, name and connect sockets. Init carries each out on its copy of the socket,
 * with its copy of the address. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/thread.h"
#include "init/landlock/call.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/netlink.h>
#include <stdio.h>

enum { TYPE_MASK = 0xf, PATH_AT = offsetof(struct sockaddr_un, sun_path) };

/* Packets keep their bounds as datagrams do, but go only to the socket's peer. */
static int local_type(int type)
{
    int kind = type & TYPE_MASK;
    return (kind == SOCK_STREAM ? SOCK_STREAM : SOCK_SEQPACKET) | (type & SOCK_NONBLOCK);
}

long call_socket(struct call *call)
{
    int family = call_int(call, 0), type = call_int(call, 1), protocol = call_int(call, 2);
    bool is_tcp = (type & TYPE_MASK) == SOCK_STREAM && (!protocol || protocol == IPPROTO_TCP);
    if (family != AF_UNIX && family != AF_NETLINK && family != AF_INET && family != AF_INET6)
        return -EAFNOSUPPORT;
    /* Programs list the interfaces by netlink, and it takes a privilege to send them anything. */
    if (family == AF_NETLINK ? protocol != NETLINK_ROUTE : family != AF_UNIX && !is_tcp)
        return -EPROTONOSUPPORT;
    int kind = family == AF_NETLINK ? SOCK_RAW | (type & SOCK_NONBLOCK) : local_type(type);
    struct ports_socket *socket = NULL;
    pthread_mutex_lock(&call->broker->lock);
    long result = ports_add(call->broker, family, kind, &socket)
                      ?: call_answer_fd(call, socket->fd, type & SOCK_CLOEXEC);
    pthread_mutex_unlock(&call->broker->lock);
    return result;
}

long call_socketpair(struct call *call)
{
    int type = call_int(call, 1), ends[2];
    if (call_int(call, 0) != AF_UNIX)
        return -EOPNOTSUPP;
    if (socketpair(AF_UNIX, local_type(type) | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
        AUTO_FD own = ends[i];
        ends[i] = (int)call_give_fd(call, own, type & SOCK_CLOEXEC);
    }
    if (ends[0] < 0 || ends[1] < 0)
        return -EMFILE;
    return call_result(call_write(call, call_arg(call, 3), ends, sizeof(ends)));
}

/* What a call says of its socket and its address. */
struct subject {
    int file; /* O_PATH */
    ino_t inode;
    union {
        union ports_address address;
        char room[sizeof(struct sockaddr_storage) + 1]; /* so a NUL follows a path */
    };
    socklen_t len;
};

#define AUTO_SUBJECT CLEANUP(close_subject) struct subject

static void close_subject(struct subject *subject)
{
    fd_close(&subject->file);
}

static int read_subject(struct call *call, bool has_address, struct subject *out)
{
    struct stat st;
    memset(out, 0, sizeof(*out));
    if ((out->file = call_open_own(call, O_PATH, "fd/%d", call_int(call, 0))) < 0)
        return errno == ENOENT ? -EBADF : -errno;
    if (fstat(out->file, &st) < 0 || !S_ISSOCK(st.st_mode))
        return -ENOTSOCK;
    out->inode = st.st_ino;
    out->len = has_address ? (socklen_t)call_arg(call, 2) : 0;
    if (out->len > sizeof(struct sockaddr_storage))
        return -EINVAL;
    return has_address ? (int)call_result(call_read(call, call_arg(call, 1), out->room, out->len))
                       : 0;
}

static int check_address(const struct ports_socket *socket, const struct subject *subject)
{
    if (subject->address.any.sa_family != socket->family)
        return -EAFNOSUPPORT;
    bool fits = socket->family == AF_UNIX
                    ? subject->len >= PATH_AT && subject->len <= sizeof(struct sockaddr_un)
                    : socket->family == AF_NETLINK || subject->len >= ports_length(socket->family);
    return fits ? 0 : -EINVAL;
}

/* Returns the length. */
static socklen_t PRINTF(3, 4)
    name_local(union ports_address *out, bool abstract, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    *out = (union ports_address){.local = {AF_UNIX}};
    int len = vsnprintf(out->local.sun_path + abstract, sizeof(out->local.sun_path) - abstract,
                        format, args);
    va_end(args);
    return PATH_AT + 1 + (socklen_t)len;
}

/* An abstract name is the whole machine's, so the jail's mark goes into each. */
static socklen_t name_abstract(const struct call *call, const struct subject *subject,
                               union ports_address *out)
{
    return name_local(out, true, "cordon-%" PRIx64 "-%" PRIx64, call->broker->setup->landlock.mark,
                      hash_bytes(subject->room, subject->len));
}

static int bind_local(struct call *call, struct subject *subject, int socket)
{
    const char *path = subject->room + PATH_AT;
    union ports_address real;
    if (subject->len == PATH_AT)
        subject->len = name_local(&subject->address, true, "%jx", (uintmax_t)subject->inode);
    if (!*path)
        return bind(socket, &real.any, name_abstract(call, subject, &real));
    subject->len = PATH_AT + (socklen_t)strnlen(path, sizeof(real.local.sun_path) - 1) + 1;
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD folder = call_resolve_own(call, AT_FDCWD, parent, true);
    if (folder < 0 || fchmod(socket, 0777 & ~(mode_t)call_status(call, "Umask", 8)) < 0)
        return -1;
    socklen_t len = name_local(&real, false, "/proc/self/fd/%d/%s", folder, path_name(path));
    errno = ENAMETOOLONG;
    return len > sizeof(real.local) ? -1 : bind(socket, &real.any, len);
}

static int bind_socket(struct call *call, struct subject *subject, struct ports_socket *socket)
{
    if (socket->family == AF_NETLINK)
        return (int)call_result(bind(socket->fd, &subject->address.any, subject->len));
    if (socket->family != AF_UNIX)
        return ports_bind(&call->broker->ports, socket, &subject->address);
    if (bind_local(call, subject, socket->fd) < 0)
        return errno == EPERM ? -EACCES : -errno;
    socket->name = subject->address;
    socket->name_len = subject->len;
    return 0;
}

long call_bind(struct call *call)
{
    AUTO_SUBJECT subject;
    int result = read_subject(call, true, &subject);
    if (result < 0)
        return result;
    struct ports *ports = &call->broker->ports;
    pthread_mutex_lock(&call->broker->lock);
    struct ports_socket *socket = ports_find(ports, subject.inode);
    result = !socket || socket->fd < 0
                 ? -EINVAL
                 : check_address(socket, &subject) ?: bind_socket(call, &subject, socket);
    if (result == 0 && socket->family == AF_NETLINK)
        ports_remove(ports, socket);
    pthread_mutex_unlock(&call->broker->lock);
    return result;
}

/* A second call would only change the backlog. */
long call_listen(struct call *call)
{
    AUTO_SUBJECT subject;
    int result = read_subject(call, false, &subject);
    if (result < 0)
        return result;
    struct ports *ports = &call->broker->ports;
    pthread_mutex_lock(&call->broker->lock);
    struct ports_socket *socket = ports_find(ports, subject.inode);
    if (!socket || socket->family == AF_NETLINK)
        result = -EINVAL;
    else if (socket->watch < 0)
        result = ports_listen(ports, socket, call_int(call, 1));
    pthread_mutex_unlock(&call->broker->lock);
    return result;
}

/* A server finds the name that it asked for. */
long call_getsockname(struct call *call)
{
    AUTO_SUBJECT subject;
    if (read_subject(call, false, &subject) < 0)
        return CALL_GOES_ON;
    pthread_mutex_lock(&call->broker->lock);
    const struct ports_socket *socket = ports_find(&call->broker->ports, subject.inode);
    const struct ports_socket found = socket ? *socket : (struct ports_socket){0};
    pthread_mutex_unlock(&call->broker->lock);
    socklen_t room = 0, len = found.name_len;
    if (!len)
        return CALL_GOES_ON;
    if (call_read(call, call_arg(call, 2), &room, sizeof(room)) < 0 ||
        call_write(call, call_arg(call, 1), &found.name, room < len ? room : len) < 0)
        return -errno;
    return call_result(call_write(call, call_arg(call, 2), &len, sizeof(len)));
}

/* A connection that is about to be made. It may have to wait for the server. */
struct attempt {
    struct call call; /* with a listener of its own */
    ino_t inode;
    int socket;
    int server; /* the file of a Unix socket, or -1 */
    union ports_address address;
    socklen_t len;
};

static void free_attempt(struct attempt **pointer)
{
    AUTO_FREE struct attempt *attempt = TAKE(*pointer);
    if (!attempt)
        return;
    fd_close(&attempt->call.listener);
    fd_close(&attempt->socket);
    fd_close(&attempt->server);
}

static int route_local(struct call *call, const struct subject *subject, struct attempt *attempt)
{
    const char *path = subject->room + PATH_AT;
    if (!*path) {
        attempt->len = name_abstract(call, subject, &attempt->address);
        return 0;
    }
    if ((attempt->server = call_resolve_own(call, AT_FDCWD, path, true)) < 0)
        return errno == EPERM ? -EACCES : -errno;
    attempt->len = name_local(&attempt->address, false, "/proc/self/fd/%d", attempt->server);
    return 0;
}

/* Init has no copy of a socket that is connected. */
static int prepare(struct call *call, const struct subject *subject, struct attempt *attempt)
{
    struct ports *ports = &call->broker->ports;
    struct ports_socket *socket = ports_find(ports, subject->inode);
    int result = socket && socket->fd >= 0 ? check_address(socket, subject) : -EISCONN;
    if (result < 0)
        return result;
    if ((attempt->socket = fcntl(socket->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    if (socket->family == AF_UNIX)
        return route_local(call, subject, attempt);
    attempt->address = subject->address;
    attempt->len = ports_length(socket->family);
    return socket->family == AF_NETLINK ? -EOPNOTSUPP
                                        : ports_route(ports, socket, &attempt->address);
}

static void make_connection(void *context)
{
    CLEANUP(free_attempt) struct attempt *attempt = context;
    struct broker *broker = attempt->call.broker;
    long result = call_result(connect(attempt->socket, &attempt->address.any, attempt->len));
    fd_close(&attempt->socket);
    pthread_mutex_lock(&broker->lock);
    struct ports_socket *socket = ports_find(&broker->ports, attempt->inode);
    if (socket && (result == 0 || result == -EINPROGRESS))
        ports_remove(&broker->ports, socket);
    pthread_mutex_unlock(&broker->lock);
    call_answer(&attempt->call, result);
}

long call_connect(struct call *call)
{
    AUTO_SUBJECT subject;
    int result = read_subject(call, true, &subject);
    if (result < 0)
        return result;
    CLEANUP(free_attempt) struct attempt *attempt = xmalloc(sizeof(*attempt));
    *attempt = (struct attempt){*call, subject.inode, -1, -1};
    if ((attempt->call.listener = fcntl(call->listener, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    pthread_mutex_lock(&call->broker->lock);
    result = prepare(call, &subject, attempt);
    pthread_mutex_unlock(&call->broker->lock);
    if (result == -ENETUNREACH)
        broker_note_sought(call->broker);
    if (result < 0)
        return result;
    if (fcntl(attempt->socket, F_GETFL) & O_NONBLOCK)
        make_connection(attempt);
    else if (thread_start(make_connection, attempt) < 0)
        return -errno;
    attempt = NULL;
    return CALL_ANSWERED;
}
