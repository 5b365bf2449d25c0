/* SPDX-License-Identifier: MIT */
/* mTCP's event API, on Pillion. The values are those of Linux's epoll. */
#ifndef MTCP_EPOLL_H
#define MTCP_EPOLL_H

#include "mtcp_api.h"

#ifdef __cplusplus
extern "C" {
#endif

enum mtcp_epoll_op {
    MTCP_EPOLL_CTL_ADD = 1,
    MTCP_EPOLL_CTL_DEL = 2,
    MTCP_EPOLL_CTL_MOD = 3
};

/* Only IN, OUT, ERR and RDHUP are ever reported. ONESHOT is ignored. */
enum mtcp_event_type {
    MTCP_EPOLLNONE = 0x000,
    MTCP_EPOLLIN = 0x001,
    MTCP_EPOLLPRI = 0x002,
    MTCP_EPOLLOUT = 0x004,
    MTCP_EPOLLERR = 0x008, /* refused or timed out */
    MTCP_EPOLLHUP = 0x010,
    MTCP_EPOLLRDNORM = 0x040,
    MTCP_EPOLLRDBAND = 0x080,
    MTCP_EPOLLWRNORM = 0x100,
    MTCP_EPOLLWRBAND = 0x200,
    MTCP_EPOLLMSG = 0x400,
    MTCP_EPOLLRDHUP = 0x2000, /* reset; without this in the mask, that is reported as IN */
    MTCP_EPOLLONESHOT = 0x40000000,
    MTCP_EPOLLET = -0x7fffffff - 1 /* bit 31 */
};

typedef union mtcp_epoll_data {
    void *ptr;
    int sockid;
    uint32_t u32;
    uint64_t u64;
} mtcp_epoll_data_t;

struct mtcp_epoll_event {
    uint32_t events;
    mtcp_epoll_data_t data;
};

/* An epoll set takes a socket id. `size` must be above 0, and limits nothing. */
int mtcp_epoll_create(mctx_t mctx, int size);
int mtcp_epoll_create1(mctx_t mctx, int flags);

/* A socket is in one set at most. */
int mtcp_epoll_ctl(mctx_t mctx, int epid, int op, int sockid, struct mtcp_epoll_event *event);

/*
 * Sends what was written, and waits for `timeout` milliseconds, or for ever if that is negative.
 * Each entry has exactly one event bit. SIGINT is the one signal that gives EINTR.
 */
int mtcp_epoll_wait(mctx_t mctx, int epid, struct mtcp_epoll_event *events, int maxevents,
                    int timeout);

/* "NONE", "IN", "PRI", "OUT", "ERR", "HUP" or "RDHUP" for exactly that value, or else NULL. */
char *EventToString(uint32_t event);

#ifdef __cplusplus
}
#endif

#endif
