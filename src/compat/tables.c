/* SPDX-License-Identifier: MIT */
#include "tables.h"

#include "lines.h"
#include "notice.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUTE_FILE "config/route.conf"
#define ARP_FILE "config/arp.conf"

enum {
    MAX_SUBNETS = 64
};

/* Both files have a heading with a count, and then up to that many entries. */
struct reading {
    const char *heading;
    const char *entry_form;
    unsigned capacity;
    bool (*add)(const struct line *line, struct prefix prefix, struct reading *reading);
    struct tables *tables;
    const struct settings *settings;
    bool has_heading;
    unsigned announced;
    unsigned seen;
};

static bool read_decimal(const char *text, unsigned most, unsigned *number)
{
    unsigned long parsed = strtoul(text, NULL, 10);
    *number = (unsigned)parsed;
    return *text && !text[strspn(text, "0123456789")] && parsed <= most;
}

static bool read_prefix(const struct line *line, struct prefix *prefix)
{
    char *word = line->words[0];
    char *slash = strchr(word, '/');
    if (!slash || !read_decimal(slash + 1, 32, &prefix->bits))
        return line_complain(line, "\"%.64s\" needs a prefix length: end it with /0 to /32", word);
    *slash = '\0';
    return inet_pton(AF_INET, word, &prefix->address) == 1 ||
           line_complain(line, "\"%.64s\" is not an IPv4 address: write it as 192.0.2.1", word);
}

static bool read_mac(const char *text, uint8_t mac[MAC_LENGTH])
{
    for (int i = 0; i < MAC_LENGTH; i++) {
        size_t digits = strspn(text, "0123456789abcdefABCDEF");
        if (digits < 1 || digits > 2 || text[digits] != (i == MAC_LENGTH - 1 ? '\0' : ':'))
            return false;
        mac[i] = (uint8_t)strtoul(text, NULL, 16);
        text += digits + 1;
    }
    return true;
}

static bool add_neighbour(const struct line *line, struct prefix prefix, struct reading *reading)
{
    struct neighbour *neighbour = &reading->tables->neighbours[reading->tables->neighbour_count++];
    neighbour->prefix = prefix;
    return read_mac(line->words[1], neighbour->mac) ||
           line_complain(line, "\"%.64s\" is not a MAC address: write it as 02:00:00:00:00:01",
                         line->words[1]);
}

/* A file whose `port` line alone was changed leaves names such as dpdk0 in this one. */
static bool is_for_our_device(const struct line *line, const struct settings *settings)
{
    const char *name = without_suffix(line->words[1]);
    if (settings->port_count == 0 || strcmp(name, settings->ports[0]) == 0)
        return settings->port_count > 0;
    if (settings->port_count == 1 && if_nametoindex(name) == 0) {
        line_complain(line, "no interface is named \"%.64s\", so the route is for %s", name,
                      settings->ports[0]);
        return true;
    }
    return line_complain(line, "the route is not for %s, so it is ignored: use `ip route add`",
                         settings->ports[0]);
}

static bool add_route(const struct line *line, struct prefix prefix, struct reading *reading)
{
    struct tables *tables = reading->tables;
    if (tables->route_count > 0 && tables->routes[tables->route_count - 1].prefix.bits == 0)
        return line_complain(line, "a route follows the default gateway: put the /0 entry last");
    if (prefix.bits == 0 && prefix.address == INADDR_ANY)
        return line_complain(line, "/0 names the default gateway: put its address before the /0");
    tables->routes[tables->route_count++] =
        (struct route){prefix, .left_to_linux = !is_for_our_device(line, reading->settings)};
    return true;
}

static bool read_heading(const struct line *line, struct reading *reading)
{
    reading->has_heading = true;
    return (line->count == 2 && strcmp(line->words[0], reading->heading) == 0 &&
            read_decimal(line->words[1], reading->capacity, &reading->announced)) ||
           line_complain(line, "expected \"%s N\", where N counts the entries, up to %u",
                         reading->heading, reading->capacity);
}

static bool read_line(const struct line *line, void *state)
{
    struct reading *reading = state;
    struct prefix prefix = {0};
    if (!reading->has_heading)
        return read_heading(line, reading);
    if (line->count != 2)
        return line_complain(line, "expected the two words \"%s\"", reading->entry_form);
    if (!read_prefix(line, &prefix))
        return false;
    if (reading->seen++ == reading->announced)
        return line_complain(line, "more entries than the %u that %s gives: raise that number",
                             reading->announced, reading->heading);
    return reading->add(line, prefix, reading);
}

static bool read_if_present(const char *path, struct reading reading)
{
    if (access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    return lines_read(path, read_line, &reading);
}

bool tables_read(struct tables *tables, const struct settings *settings)
{
    struct reading routes = {"ROUTES",  "ADDRESS/PREFIX INTERFACE", MAX_ROUTES,
                             add_route, .tables = tables,           .settings = settings};
    struct reading neighbours = {"ARP_ENTRY", "ADDRESS/PREFIX MAC", MAX_NEIGHBOURS, add_neighbour,
                                 .tables = tables};
    tables->route_count = tables->neighbour_count = 0;
    if (!read_if_present(ROUTE_FILE, routes) || !read_if_present(ARP_FILE, neighbours))
        return false;
    if (settings->io == PILLION_IO_KERNEL && tables->route_count + tables->neighbour_count > 0) {
        notice("with io = kernel, Linux's routes and neighbours apply, and not those in config/");
        tables->route_count = tables->neighbour_count = 0;
    }
    return true;
}

static int add_to_stack(struct pillion *stack, struct prefix prefix)
{
    struct sockaddr_in network = ipv4_address(prefix.address & prefix_mask(prefix.bits), 0);
    struct sockaddr_in gateway = ipv4_address(prefix.address, 0);
    return pillion_add_route(stack, (struct sockaddr *)&network, prefix.bits,
                             prefix.bits == 0 ? (struct sockaddr *)&gateway : NULL);
}

/* mTCP takes the first match, and Pillion the longest. Without these routes the two agree. */
static bool is_shadowed(const struct tables *tables, unsigned index)
{
    for (unsigned i = 0; i < index; i++)
        if (prefix_covers(tables->routes[i].prefix, tables->routes[index].prefix))
            return true;
    return false;
}

/* Or the default gateway, which goes before all of Linux's routes, would get their traffic too. */
static int add_own_subnets(struct pillion *stack, const char *device)
{
    struct prefix subnets[MAX_SUBNETS];
    unsigned count = interface_addresses(device, subnets, MAX_SUBNETS);
    int error = 0;
    for (unsigned i = 0; i < count && !error; i++)
        error = subnets[i].bits ? add_to_stack(stack, subnets[i]) : 0;
    return error;
}

static int apply_routes(const struct tables *tables, struct pillion *stack, const char *device)
{
    int error = 0;
    for (unsigned i = 0; i < tables->route_count && !error; i++) {
        const struct route *route = &tables->routes[i];
        if (route->left_to_linux || is_shadowed(tables, i))
            continue;
        error = add_to_stack(stack, route->prefix);
        if (!error && route->prefix.bits == 0)
            error = add_own_subnets(stack, device);
    }
    return error;
}

static int apply_neighbours(const struct tables *tables, struct pillion *stack)
{
    int error = 0;
    for (unsigned i = 0; i < tables->neighbour_count && !error; i++) {
        struct prefix prefix = tables->neighbours[i].prefix;
        struct sockaddr_in network = ipv4_address(prefix.address & prefix_mask(prefix.bits), 0);
        error = pillion_add_neighbour(stack, (struct sockaddr *)&network, prefix.bits,
                                      tables->neighbours[i].mac);
    }
    return error;
}

bool tables_apply(const struct tables *tables, struct pillion *stack, const char *device)
{
    const char *path = ROUTE_FILE;
    int error = apply_routes(tables, stack, device);
    if (!error) {
        path = ARP_FILE;
        error = apply_neighbours(tables, stack);
    }
    if (error)
        notice("cannot use the entries of %s: %s. Check their addresses", path, strerror(-error));
    return !error;
}

bool tables_have_route(const struct tables *tables, in_addr_t destination)
{
    for (unsigned i = 0; i < tables->route_count; i++)
        if (prefix_covers(tables->routes[i].prefix, (struct prefix){destination, 32}))
            return !tables->routes[i].left_to_linux;
    return false;
}
