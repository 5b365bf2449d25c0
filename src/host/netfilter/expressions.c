/* SPDX-License-Identifier: MIT */
/* Runs an nftables rule: its tests and its verdicts. */
#include "host/netfilter/machine.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <stdio.h>

static void require(struct machine *machine, enum match match)
{
    machine->match = match_both(machine->match, match);
}

static bool is_known(const struct machine *machine, int at, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (machine->registers.knowledge[at + i] != BYTE_KNOWN)
            return false;
    return true;
}

static bool is_unknown(const struct machine *machine, int at, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (machine->registers.knowledge[at + i] != BYTE_UNKNOWN)
            return false;
    return true;
}

static enum match compare(const struct machine *machine, uint16_t source, uint32_t operation,
                          uint16_t operand)
{
    const struct nlattr *value =
        netlink_find_nested(machine_field(machine, operand), NFTA_DATA_VALUE);
    size_t size = value ? mnl_attr_get_payload_len(value) : 0;
    int at = machine_register(machine, source, size);
    if (!value || at < 0)
        return MATCH_MAYBE;

    const void *bytes = mnl_attr_get_payload(value);
    if (operation == NFT_CMP_EQ || operation == NFT_CMP_NEQ)
        return match_unless(partial_equals(&machine->registers, at, bytes, NULL, size),
                            operation == NFT_CMP_NEQ);
    if (!is_known(machine, at, size))
        return MATCH_MAYBE;
    int order = memcmp(machine->registers.bytes + at, bytes, size);
    if (order == 0)
        return match_if(operation == NFT_CMP_LTE || operation == NFT_CMP_GTE);
    return match_if((order < 0) == (operation == NFT_CMP_LT || operation == NFT_CMP_LTE));
}

static void run_compare(struct machine *machine)
{
    require(machine,
            compare(machine, NFTA_CMP_SREG, machine_number(machine, NFTA_CMP_OP), NFTA_CMP_DATA));
}

static void run_range(struct machine *machine)
{
    enum match inside =
        match_both(compare(machine, NFTA_RANGE_SREG, NFT_CMP_GTE, NFTA_RANGE_FROM_DATA),
                   compare(machine, NFTA_RANGE_SREG, NFT_CMP_LTE, NFTA_RANGE_TO_DATA));
    require(machine, match_unless(inside, machine_number(machine, NFTA_RANGE_OP) == NFT_RANGE_NEQ));
}

static unsigned follow_verdict(struct machine *machine, int verdict, const char *chain_name)
{
    struct walk *walk = machine->walk;
    if (verdict == NFT_JUMP || verdict == NFT_GOTO) {
        struct chain key = {.source = BYPASS_NFTABLES, .family = walk->chain->family};
        snprintf(key.table, sizeof(key.table), "%s", walk->chain->table);
        snprintf(key.name, sizeof(key.name), "%s", chain_name ? chain_name : "");
        return walk_jump(walk, chain_find(walk->netfilter, &key), verdict == NFT_GOTO);
    }
    if (verdict < 0)
        return verdict == NFT_RETURN ? TO_CALLER : TO_NEXT_RULE;
    if (verdict != NF_ACCEPT)
        machine_affect(machine, BYPASS_DROPS);
    return 0;
}

static void end(struct machine *machine, unsigned onward)
{
    machine->has_ended = true;
    machine->onward = onward;
}

static void run_immediate(struct machine *machine)
{
    const struct nlattr *verdict =
        netlink_find_nested(machine_field(machine, NFTA_IMMEDIATE_DATA), NFTA_DATA_VERDICT);
    if (!verdict) {
        machine_forget(machine);
        return;
    }
    int code = (int)attribute_number(netlink_find_nested(verdict, NFTA_VERDICT_CODE));
    const char *chain = attribute_text(netlink_find_nested(verdict, NFTA_VERDICT_CHAIN));
    end(machine, follow_verdict(machine, code, chain));
}

/* An interval is two elements: its first key, and the one after its last. */
static const struct set_element *find_interval(const struct set *set, const uint8_t *key)
{
    const struct set_element *nearest = NULL;
    for (unsigned i = 0; i < set->count; i++) {
        const struct set_element *element = &set->elements[i];
        if (element->is_catch_all || memcmp(element->key, key, set->key_size) > 0)
            continue;
        int order = nearest ? memcmp(element->key, nearest->key, set->key_size) : 1;
        if (order > 0 || (order == 0 && !element->ends_interval))
            nearest = element;
    }
    return nearest;
}

/* Whether the key is in the set. Of a verdict map, it follows each element that can match. */
static enum match search(struct machine *machine, const struct set *set, int at, bool has_verdicts)
{
    bool is_exact = is_known(machine, at, set->key_size);
    const struct set_element *interval =
        set->has_intervals && is_exact ? find_interval(set, machine->registers.bytes + at) : NULL;
    enum match found = MATCH_NO;
    unsigned onward = 0;

    for (int catch_all = 0; catch_all <= 1 && found != MATCH_YES; catch_all++) {
        for (unsigned i = 0; i < set->count; i++) {
            const struct set_element *element = &set->elements[i];
            enum match match = MATCH_YES;
            if (element->ends_interval || element->is_catch_all != catch_all)
                continue;
            if (!catch_all && !set->has_intervals)
                match = partial_equals(&machine->registers, at, element->key, NULL, set->key_size);
            else if (!catch_all)
                match =
                    is_exact && !element->is_range ? match_if(element == interval) : MATCH_MAYBE;
            if (match != MATCH_NO && has_verdicts)
                onward |= follow_verdict(machine, element->verdict, element->chain);
            found = match > found ? match : found;
        }
    }
    if (has_verdicts)
        end(machine, onward);
    return found;
}

static void run_lookup(struct machine *machine)
{
    const struct nlattr *destination = machine_field(machine, NFTA_LOOKUP_DREG);
    bool has_verdicts = destination && attribute_number(destination) == NFT_REG_VERDICT;
    int at = machine_register(machine, NFTA_LOOKUP_SREG, NFT_REG32_SIZE);
    const struct set *set = NULL;

    /* Lists of remote addresses can be huge, and any client may be on them. */
    if (at >= 0 && (has_verdicts || !is_unknown(machine, at, PARTIAL_SIZE - at)))
        set = nftables_find_set(machine->walk->netfilter, machine->walk->chain,
                                attribute_text(machine_field(machine, NFTA_LOOKUP_SET)));
    if (set && at + set->key_size <= PARTIAL_SIZE &&
        (has_verdicts || !is_unknown(machine, at, set->key_size))) {
        require(machine,
                match_unless(search(machine, set, at, has_verdicts),
                             machine_number(machine, NFTA_LOOKUP_FLAGS) & NFT_LOOKUP_F_INV));
    } else {
        require(machine, MATCH_MAYBE);
        if (has_verdicts)
            machine_affect(machine, BYPASS_FILTERS);
    }
    if (destination)
        machine_forget(machine);
}

static void run_extension_match(struct machine *machine)
{
    const struct nlattr *info = machine_field(machine, NFTA_MATCH_INFO);
    require(machine, extension_match(machine->walk->probe,
                                     attribute_text(machine_field(machine, NFTA_MATCH_NAME)),
                                     machine_number(machine, NFTA_MATCH_REV),
                                     info ? mnl_attr_get_payload(info) : NULL,
                                     info ? mnl_attr_get_payload_len(info) : 0));
}

static void run_extension_target(struct machine *machine)
{
    end(machine,
        extension_target(machine->walk, attribute_text(machine_field(machine, NFTA_TARGET_NAME))));
}

/* Such as a limit, a quota, or a load of something that a probe does not have. */
static void run_unknown(struct machine *machine)
{
    machine_forget(machine);
    require(machine, MATCH_MAYBE);
}

static void run_object(struct machine *machine)
{
    uint32_t type = machine_number(machine, NFTA_OBJREF_IMM_TYPE);
    if (type == NFT_OBJECT_SYNPROXY)
        machine_affect(machine, BYPASS_FILTERS);
    if (type != NFT_OBJECT_COUNTER)
        run_unknown(machine);
}

static void run_header_option(struct machine *machine)
{
    if (machine_field(machine, NFTA_EXTHDR_DREG))
        run_unknown(machine);
    else
        machine_affect(machine, BYPASS_CHANGES);
}

static void run_expression(struct machine *machine, const char *name)
{
    static const struct {
        const char *name;
        void (*run)(struct machine *machine);
    } tests[] = {
        {"cmp", run_compare},
        {"payload", machine_payload},
        {"meta", machine_meta},
        {"immediate", run_immediate},
        {"bitwise", machine_bitwise},
        {"ct", machine_conntrack},
        {"fib", machine_fib},
        {"range", run_range},
        {"lookup", run_lookup},
        {"match", run_extension_match},
        {"target", run_extension_target},
        {"objref", run_object},
        {"exthdr", run_header_option},
        {"counter", NULL},
        {"last", NULL},
        {"notrack", NULL},
    };
    static const struct {
        const char *name;
        enum bypass_effect effect;
        bool is_final;
    } actions[] = {
        {"reject", BYPASS_DROPS, true},      {"queue", BYPASS_FILTERS, true},
        {"synproxy", BYPASS_FILTERS, true},  {"nat", BYPASS_REDIRECTS, true},
        {"redir", BYPASS_REDIRECTS, true},   {"fwd", BYPASS_REDIRECTS, true},
        {"tproxy", BYPASS_REDIRECTS, false}, {"dup", BYPASS_LOGS, false},
        {"log", BYPASS_LOGS, false},
    };
    for (size_t i = 0; i < sizeof(tests) / sizeof(*tests); i++) {
        if (strcmp(name, tests[i].name) == 0) {
            if (tests[i].run)
                tests[i].run(machine);
            return;
        }
    }
    for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++) {
        if (strcmp(name, actions[i].name) == 0) {
            machine_affect(machine, actions[i].effect);
            if (actions[i].is_final)
                end(machine, 0);
            return;
        }
    }
    run_unknown(machine);
}

unsigned nftables_run_rule(struct walk *walk)
{
    struct machine machine = {.walk = walk, .match = MATCH_YES, .onward = TO_NEXT_RULE};
    const struct nlattr *expressions = (const struct nlattr *)walk->rule->code;
    const struct nlattr *expression;

    mnl_attr_for_each_nested (expression, expressions) {
        machine.data = netlink_find_nested(expression, NFTA_EXPR_DATA);
        run_expression(&machine, attribute_text(netlink_find_nested(expression, NFTA_EXPR_NAME)));
        if (machine.has_ended || machine.match == MATCH_NO)
            break;
    }
    if (machine.has_effect)
        walk_report(walk, machine.effect);
    return machine.onward | (machine.match == MATCH_YES ? 0 : TO_NEXT_RULE);
}
