/* SPDX-License-Identifier: MIT */
/* Whether the port is free. Binding it to find out could spoil a server's start. */
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include "pillion/doctor/checks.h"
#include "pillion/text.h"

struct search {
    unsigned port;
    bool is_taken;
};

static int take_listener(const struct nlmsghdr *message, void *context)
{
    struct search *search = context;
    const struct inet_diag_msg *listener = mnl_nlmsg_get_payload(message);
    search->is_taken |= be16toh(listener->id.idiag_sport) == search->port;
    return MNL_CB_OK;
}

static int find_listener(struct search *search)
{
    static struct netlink netlink;
    netlink.socket = mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC);
    int error = netlink.socket ? 0 : -errno;
    for (int v6 = 0; v6 <= 1 && !error; v6++) {
        struct inet_diag_req_v2 *request = mnl_nlmsg_get_payload(
            netlink_begin(&netlink, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*request)));
        request->sdiag_family = v6 ? AF_INET6 : AF_INET;
        request->sdiag_protocol = IP_PROTOCOL_TCP;
        request->idiag_states = 1 << TCP_LISTEN;
        error = netlink_ask(&netlink, take_listener, search);
    }
    netlink_close(&netlink);
    return error;
}

static bool is_served(const struct facts *facts, unsigned port)
{
    json_t *listeners = running_listeners(facts);
    bool served = false;
    for (size_t i = 0; i < json_array_size(listeners); i++)
        served |= number_in(json_array_get(listeners, i), "port") == port;
    json_decref(listeners);
    return served;
}

static bool all_have_answered(const struct facts *facts)
{
    for (size_t i = 0; i < json_array_size(facts->programs); i++)
        if (json_object_get(json_array_get(facts->programs, i), "error"))
            return false;
    return facts->programs != NULL;
}

void check_port(json_t *findings, const struct facts *facts, unsigned port)
{
    struct search search = {.port = port};
    if (port == 0)
        return;
    if (is_served(facts, port)) {
        found(findings, FINE, "port", "Pillion serves %u", port);
        return;
    }
    int error = find_listener(&search);
    json_t *finding = NULL;
    if (error)
        finding =
            found(findings, UNCHECKED, "port", "cannot list the listeners: %s", strerror(-error));
    else if (!search.is_taken)
        found(findings, FINE, "port", "%u has no listener", port);
    else if (!all_have_answered(facts))
        finding =
            found(findings, UNCHECKED, "port", "%u has a listener, which may be Pillion's", port);
    else
        finding = with_cure(found(findings, FATAL, "port", "another program listens on %u", port),
                            "stop it, or choose another port; this names it");
    if (finding)
        with_command(finding, "ss -ltnp 'sport = :%u'", port);
}
