/* SPDX-License-Identifier: MIT */
#include "pillion/rule/words.h"

#include <netinet/in.h>
#include <string.h>
#include <strings.h>

#include "rule_layout.h"

const struct word action_words[] = {
    {"drop", RULE_DROP},
    {"pass", RULE_PASS},
    {"limit", RULE_LIMIT},
    {NULL, 0},
};

const struct word protocol_words[] = {
    {"tcp", IPPROTO_TCP},       {"udp", IPPROTO_UDP},      {"icmp", IPPROTO_ICMP},
    {"icmpv6", IPPROTO_ICMPV6}, {"icmp6", IPPROTO_ICMPV6}, {"ipv6-icmp", IPPROTO_ICMPV6},
    {"igmp", IPPROTO_IGMP},     {"gre", IPPROTO_GRE},      {"esp", IPPROTO_ESP},
    {"ah", IPPROTO_AH},         {"sctp", IPPROTO_SCTP},    {NULL, 0},
};

/* RFC 9293 §3.1 */
const struct word tcp_flag_words[] = {
    {"fin", 0x01}, {"syn", 0x02}, {"rst", 0x04}, {"psh", 0x08}, {"ack", 0x10},
    {"urg", 0x20}, {"ece", 0x40}, {"cwr", 0x80}, {NULL, 0},
};

int word_value(const struct word *table, const char *text, size_t length)
{
    for (; table->name; table++)
        if (strlen(table->name) == length && strncasecmp(table->name, text, length) == 0)
            return table->value;
    return -1;
}

const char *word_name(const struct word *table, int value)
{
    while (table->name && table->value != value)
        table++;
    return table->name;
}
