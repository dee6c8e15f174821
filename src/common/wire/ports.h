/* Between cordon-net and the init of a jail that has no network namespace. A request is a
 * CHANNEL_SOCKET with one of these, a port and a struct in6_addr. The CHANNEL_DONE that answers it
 * has an errno, or 0 and for the first two a non-blocking socket. */
#pragma once

enum ports_request {
    PORTS_LISTEN,  /* on what the jail takes for this address and port */
    PORTS_CONNECT, /* to the jail's server there; the socket may still be connecting */
    PORTS_VOUCH,   /* EACCES unless the connection that came from there is the jail's */
};
