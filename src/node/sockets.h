/* Listening, connecting and accepting. Each function that gives a descriptor gives -1 on failure. Any thread may call.
 */
#pragma once

#include <sys/types.h>

#include "databake/base/error.h"

/* Replaces what has that name. Only the owner may connect. The directory's path may be of any length. */
int socket_listen(const char *dir, const char *name, uid_t owner, struct error *err);
int socket_connect(const char *dir, const char *name, struct error *err);
/* HOST:PORT, where an empty host is every address. Other processes of this user may listen there too. */
int socket_listen_tcp(const char *address, struct error *err);
/* SO_RCVTIMEO or SO_SNDTIMEO. */
void socket_set_timeout(int fd, int option, unsigned seconds);

/* Borrows the connection, which is closed when it returns. */
typedef void connection_handler(void *context, int fd);
/*
 * Takes the listener, and serves each connection on a thread of its own for as long as the process lives. Connections
 * past the limit are closed. A listener of -1 fails with *err as it is.
 */
bool socket_serve(int listener, unsigned limit, connection_handler *handle, void *context, struct error *err);
