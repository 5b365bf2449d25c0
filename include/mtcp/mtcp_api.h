/* SPDX-License-Identifier: MIT */
/*
 * mTCP's socket API, on Pillion. docs/mtcp.md lists what differs from mTCP.
 *
 * Calls fail with -1 and errno. A socket id is not a file descriptor: it is a number below
 * max_concurrency, and means something in its own context only. A context belongs to one thread.
 */
#ifndef MTCP_API_H
#define MTCP_API_H

#include <netinet/in.h>
#include <stdint.h>
#include <sys/uio.h>

#ifndef UNUSED
#define UNUSED(x) (void)(x)
#endif

#ifndef INPORT_ANY
#define INPORT_ANY ((uint16_t)0)
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum socket_type {
    MTCP_SOCK_UNUSED,
    MTCP_SOCK_STREAM,
    MTCP_SOCK_PROXY,
    MTCP_SOCK_LISTENER,
    MTCP_SOCK_EPOLL,
    MTCP_SOCK_PIPE
};

struct mtcp_conf {
    int num_cores;
    int max_concurrency; /* socket ids in each context */
    int max_num_buffers; /* has no effect */
    int rcvbuf_size;     /* bytes that a connection holds at least */
    int sndbuf_size;
    int tcp_timewait; /* has no effect */
    int tcp_timeout;  /* milliseconds of idleness that end a connection */
};

typedef struct mtcp_context *mctx_t;
typedef void (*mtcp_sighandler_t)(int);

/* Reads the file, config/route.conf and config/arp.conf. Standard error tells why it failed. */
int mtcp_init(const char *config_file);
/* Waits for closed connections to deliver their data, and detaches from the interface. */
void mtcp_destroy(void);

/* Only fields above 0 are set. num_cores counts before mtcp_init, the rest for later contexts. */
int mtcp_getconf(struct mtcp_conf *conf);
int mtcp_setconf(const struct mtcp_conf *conf);

/* Pins the calling thread to that CPU, or with core_mask to the CPU of the n-th bit that is set. */
int mtcp_core_affinitize(int cpu);

mctx_t mtcp_create_context(int cpu);
/* Closes every id. Queued data is still delivered. */
void mtcp_destroy_context(mctx_t mctx);

/* As signal(). A handler for SIGINT runs after the library's own, which interrupts the waits. */
mtcp_sighandler_t mtcp_register_signal(int signum, mtcp_sighandler_t handler);

int mtcp_socket(mctx_t mctx, int domain, int type, int protocol);
int mtcp_bind(mctx_t mctx, int sockid, const struct sockaddr *addr, socklen_t addrlen);
/* Every context listens on the port for itself, and gets its share of the clients. */
int mtcp_listen(mctx_t mctx, int sockid, int backlog);
int mtcp_accept(mctx_t mctx, int sockid, struct sockaddr *addr, socklen_t *addrlen);
/* Spreads connections to one destination over consecutive local addresses. In network order. */
int mtcp_init_rss(mctx_t mctx, in_addr_t saddr_base, int num_addr, in_addr_t daddr,
                  in_addr_t dport);
int mtcp_connect(mctx_t mctx, int sockid, const struct sockaddr *addr, socklen_t addrlen);
/* These two release the id even when they fail. Abort resets the connection. */
int mtcp_close(mctx_t mctx, int sockid);
int mtcp_abort(mctx_t mctx, int sockid);

int mtcp_getsockname(mctx_t mctx, int sockid, struct sockaddr *addr, socklen_t *addrlen);
int mtcp_getpeername(mctx_t mctx, int sockid, struct sockaddr *addr, socklen_t *addrlen);
/* SO_ERROR is the one option to get. Setting any option succeeds, and does nothing. */
int mtcp_getsockopt(mctx_t mctx, int sockid, int level, int optname, void *optval,
                    socklen_t *optlen);
int mtcp_setsockopt(mctx_t mctx, int sockid, int level, int optname, const void *optval,
                    socklen_t optlen);
int mtcp_setsock_nonblock(mctx_t mctx, int sockid);
/* FIONREAD and FIONBIO. */
int mtcp_socket_ioctl(mctx_t mctx, int sockid, int request, void *argp);

/* Two ids that share a buffer of 10,240 bytes. Other threads may read and write them. */
int mtcp_pipe(mctx_t mctx, int pipeid[2]);

/*
 * A stream blocks only if it is in blocking mode and in no epoll set. A reset reads as the end of
 * the stream. The one flag is MSG_PEEK.
 */
ssize_t mtcp_read(mctx_t mctx, int sockid, char *buf, size_t len);
ssize_t mtcp_recv(mctx_t mctx, int sockid, char *buf, size_t len, int flags);
int mtcp_readv(mctx_t mctx, int sockid, const struct iovec *iov, int numIOV);
ssize_t mtcp_write(mctx_t mctx, int sockid, const char *buf, size_t len);
int mtcp_writev(mctx_t mctx, int sockid, const struct iovec *iov, int numIOV);

#ifdef __cplusplus
}
#endif

#endif
