/* IPv4 and IPv6 socket addresses. */
#ifndef RUCX_UCS_SYS_SOCK_H
#define RUCX_UCS_SYS_SOCK_H

#include <ucs/type/status.h>
#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

BEGIN_C_DECLS

/** Room for an address and a port as text. */
#define UCS_SOCKADDR_STRING_LEN 60

#pragma rucx symbols ucs_sock

END_C_DECLS

#endif
