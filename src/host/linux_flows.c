/* SPDX-License-Identifier: MIT */
#include "host/linux_flows.h"

#include "host/netlink.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

enum {
    /* The kernel adds its own state for request sockets to TCP_SYN_RECV. */
    OPEN_STATES = 1 << TCP_ESTABLISHED | 1 << TCP_SYN_SENT | 1 << TCP_SYN_RECV |
                  1 << TCP_FIN_WAIT1 | 1 << TCP_FIN_WAIT2 | 1 << TCP_CLOSE_WAIT |
                  1 << TCP_LAST_ACK | 1 << TCP_CLOSING,
    /* A closed socket in FIN_WAIT2 is TIME_WAIT to the kernel's lookup, and shows this timer. */
    TIME_WAIT_TIMER = 3,
};

struct search {
    linux_flow_test *test;
    void *context;
    bool found;
};

static int look_at(const struct nlmsghdr *message, void *context)
{
    struct search *search = context;
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
    const bool v4 = socket->idiag_family == AF_INET;
    const struct flow flow = {
        .local = v4 ? ip_from_v4(socket->id.idiag_src) : ip_from_v6(socket->id.idiag_src),
        .remote = v4 ? ip_from_v4(socket->id.idiag_dst) : ip_from_v6(socket->id.idiag_dst),
        .local_port = ntohs(socket->id.idiag_sport),
        .remote_port = ntohs(socket->id.idiag_dport),
    };

    search->found = socket->idiag_timer != TIME_WAIT_TIMER &&
                    search->test(search->context, &flow, (int)socket->id.idiag_if);
    return search->found ? MNL_CB_STOP : MNL_CB_OK;
}

/* libmnl takes the end of a dump for success, whatever error it carries. */
static int dump(struct netlink *netlink, uint8_t family, uint16_t port, struct search *search)
{
    struct inet_diag_req_v2 *request = mnl_nlmsg_get_payload(
        netlink_begin(netlink, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*request)));
    *request = (struct inet_diag_req_v2){
        .sdiag_family = family,
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_states = OPEN_STATES,
        .id.idiag_sport = htons(port),
    };
    const int error = netlink_ask(netlink, look_at, search);

    /* A kernel without the module tcp_diag answers with nothing but that. */
    const struct nlmsghdr *last = (const struct nlmsghdr *)netlink->buffer;
    if (!error && last->nlmsg_type == NLMSG_DONE && mnl_nlmsg_get_payload_len(last) >= sizeof(int))
        return *(const int *)mnl_nlmsg_get_payload(last);
    return error;
}

int linux_flows_any(uint16_t local_port, linux_flow_test *test, void *context)
{
    struct search search = {.test = test, .context = context};
    struct netlink *netlink = calloc(1, sizeof(*netlink));
    if (!netlink)
        return -ENOMEM;

    netlink->socket = mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC);
    int error = netlink->socket ? dump(netlink, AF_INET, local_port, &search) : -errno;
    if (!error && !search.found)
        error = dump(netlink, AF_INET6, local_port, &search);
    netlink_close(netlink);
    free(netlink);
    return search.found ? 1 : error;
}
