/* The ways through which a connection is served, other than the relay. */
#pragma once

#include "proxy/http.h"
#include "proxy/server.h"

/* An HTTP proxy: CONNECT, or one plain request. */
void net_serve_proxy(struct net_connection *connection);
/* A program that ignores the proxy, and dialled what it takes for the service's host. */
void net_serve_direct(struct net_connection *connection);
/* The service's port on the host's loopback. */
void net_serve_forward(struct net_connection *connection);
/* The service's port on the jail's loopback. */
void net_serve_publish(struct net_connection *connection);

/* Reads a request's head, and answers one that cannot be read. */
int net_await_request(struct net_connection *connection, struct net_head *request);
