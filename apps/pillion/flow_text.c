/* SPDX-License-Identifier: MIT */
#include "pillion/flow_text.h"

#include <stdio.h>
#include <strings.h>

#include "pillion/text.h"

/* ss has one name for filters and another for its column. */
static const struct {
    const char *name;
    const char *column;
} states[CONTROL_STATE_COUNT] = {
    {"unknown", "UNKNOWN"},
    [CONTROL_ESTABLISHED] = {"established", "ESTAB"},
    [CONTROL_SYN_SENT] = {"syn-sent", "SYN-SENT"},
    [CONTROL_SYN_RECEIVED] = {"syn-recv", "SYN-RECV"},
    [CONTROL_FIN_WAIT_1] = {"fin-wait-1", "FIN-WAIT-1"},
    [CONTROL_FIN_WAIT_2] = {"fin-wait-2", "FIN-WAIT-2"},
    [CONTROL_TIME_WAIT] = {"time-wait", "TIME-WAIT"},
    [CONTROL_CLOSED] = {"closed", "UNCONN"},
    [CONTROL_CLOSE_WAIT] = {"close-wait", "CLOSE-WAIT"},
    [CONTROL_LAST_ACK] = {"last-ack", "LAST-ACK"},
    [CONTROL_LISTEN] = {"listening", "LISTEN"},
    [CONTROL_CLOSING] = {"closing", "CLOSING"},
};

static const char *const timers[CONTROL_TIMER_COUNT] = {
    [CONTROL_TIMER_RETRANSMIT] = "on",         [CONTROL_TIMER_LOSS_PROBE] = "probe",
    [CONTROL_TIMER_REORDERING] = "reordering", [CONTROL_TIMER_PERSIST] = "persist",
    [CONTROL_TIMER_GIVE_UP] = "giveup",        [CONTROL_TIMER_KEEPALIVE] = "keepalive",
    [CONTROL_TIMER_TIME_WAIT] = "timewait",
};

static bool is_named(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && strncasecmp(word, name, length) == 0;
}

unsigned flow_states_named(const char *word, size_t length)
{
    if (is_named(word, length, "connected"))
        return ~(1U << CONTROL_LISTEN | 1U << CONTROL_CLOSED);
    for (unsigned state = CONTROL_ESTABLISHED; state < CONTROL_STATE_COUNT; state++)
        if (is_named(word, length, states[state].name) ||
            is_named(word, length, states[state].column))
            return 1U << state;
    return 0;
}

static const char *word_if(const struct control_flow *flow, uint32_t flag, const char *word)
{
    return flow->flags & flag ? word : "";
}

void flow_print_heading(void)
{
    printf("%-10s %7s %7s %-23s %-23s %s\n", "State", "Recv-Q", "Send-Q", "Local", "Peer",
           "Process");
}

void flow_print_line(const struct control_flow *flow, const struct flow_owner *owner)
{
    char address[INET6_ADDRSTRLEN];
    char local[ENDPOINT_TEXT_SIZE];
    char remote[ENDPOINT_TEXT_SIZE];

    text_endpoint(text_address(&flow->flow.local, address), flow->flow.local_port, local);
    text_endpoint(text_address(&flow->flow.remote, address), flow->flow.remote_port, remote);
    printf("%-10s %7u %7u %-23s %-23s %s,pid=%d,worker=%u%s%s%s", states[flow->state].column,
           flow->receive_queue, flow->send_queue, local, remote, owner->program->name,
           owner->program->pid, owner->worker, word_if(flow, CONTROL_IN_KERNEL, " kernel"),
           word_if(flow, CONTROL_AWAITS_ACCEPT, " unaccepted"),
           word_if(flow, CONTROL_ORPHAN, " orphan"));
    if (flow->timer)
        printf(" timer:(%s,%ums,%u)", timers[flow->timer], flow->timer_ms, flow->retries);
    putchar('\n');
}

static void print_if_any(const char *name, uint32_t value)
{
    if (value)
        printf(" %s:%u", name, value);
}

void flow_print_figures(const struct control_flow *flow)
{
    if (!(flow->flags & CONTROL_HAS_FIGURES))
        return;
    printf("\t%s%s%s %s wscale:%u,%u rto:%u rtt:%u.%03u/%u.%03u minrtt:%u.%03u mss:%u pmtu:%u "
           "advmss:%u cwnd:%u",
           word_if(flow, CONTROL_TIMESTAMPS, " ts"), word_if(flow, CONTROL_SACK, " sack"),
           word_if(flow, CONTROL_ECN, " ecn"), flow->congestion, flow->send_scale,
           flow->receive_scale, flow->rto_us / 1000, flow->rtt_us / 1000, flow->rtt_us % 1000,
           flow->rtt_variation_us / 1000, flow->rtt_variation_us % 1000, flow->min_rtt_us / 1000,
           flow->min_rtt_us % 1000, flow->mss, flow->path_mtu, flow->advertised_mss, flow->cwnd);
    print_if_any("ssthresh", flow->ssthresh < INT32_MAX ? flow->ssthresh : 0);
    print_if_any("unacked", flow->unacked);
    print_if_any("sacked", flow->sacked);
    print_if_any("lost", flow->lost);
    print_if_any("retrans", flow->retransmitted);
    print_if_any("notsent", flow->unsent);
    printf(" reordering:%u snd_wnd:%u", flow->reordering, flow->send_window);
    if (!(flow->flags & CONTROL_IN_KERNEL))
        printf(" rcv_wnd:%u", flow->receive_window);
    puts(word_if(flow, CONTROL_RECOVERING, " recovering"));
}

static const char *truth(const struct control_flow *flow, uint32_t flag)
{
    return flow->flags & flag ? "true" : "false";
}

static void print_json_figures(const struct control_flow *flow)
{
    printf(",\"congestion\":\"%s\",\"send_scale\":%u,\"receive_scale\":%u,\"rto_us\":%u,"
           "\"rtt_us\":%u,\"rtt_variation_us\":%u,\"min_rtt_us\":%u,\"mss\":%u,\"path_mtu\":%u,"
           "\"advertised_mss\":%u,\"cwnd\":%u,\"unacked\":%u,\"sacked\":%u,\"lost\":%u,"
           "\"retransmitted\":%u,\"unsent\":%u,\"reordering\":%u,\"send_window\":%u,"
           "\"recovering\":%s",
           flow->congestion, flow->send_scale, flow->receive_scale, flow->rto_us, flow->rtt_us,
           flow->rtt_variation_us, flow->min_rtt_us, flow->mss, flow->path_mtu,
           flow->advertised_mss, flow->cwnd, flow->unacked, flow->sacked, flow->lost,
           flow->retransmitted, flow->unsent, flow->reordering, flow->send_window,
           truth(flow, CONTROL_RECOVERING));
    if (flow->ssthresh < INT32_MAX)
        printf(",\"ssthresh\":%u", flow->ssthresh);
    if (!(flow->flags & CONTROL_IN_KERNEL))
        printf(",\"receive_window\":%u", flow->receive_window);
}

/* Not through jansson, for the sake of a million. No string here needs escaping. */
void flow_print_json(const struct control_flow *flow, const struct flow_owner *owner)
{
    char local[INET6_ADDRSTRLEN];
    char remote[INET6_ADDRSTRLEN];

    printf("{\"pid\":%d,\"worker\":%u,\"state\":\"%s\",\"local_address\":\"%s\",\"local_port\":%u,"
           "\"remote_address\":\"%s\",\"remote_port\":%u,\"receive_queue\":%u,\"send_queue\":%u,"
           "\"kernel\":%s,\"unaccepted\":%s,\"orphan\":%s,\"timestamps\":%s,\"sack\":%s,\"ecn\":%s",
           owner->program->pid, owner->worker, states[flow->state].name,
           text_address(&flow->flow.local, local), flow->flow.local_port,
           text_address(&flow->flow.remote, remote), flow->flow.remote_port, flow->receive_queue,
           flow->send_queue, truth(flow, CONTROL_IN_KERNEL), truth(flow, CONTROL_AWAITS_ACCEPT),
           truth(flow, CONTROL_ORPHAN), truth(flow, CONTROL_TIMESTAMPS), truth(flow, CONTROL_SACK),
           truth(flow, CONTROL_ECN));
    if (flow->timer)
        printf(",\"timer\":{\"kind\":\"%s\",\"ms\":%u,\"retries\":%u}", timers[flow->timer],
               flow->timer_ms, flow->retries);
    if (flow->flags & CONTROL_HAS_FIGURES)
        print_json_figures(flow);
    putchar('}');
}
