/* SPDX-License-Identifier: MIT */
/* Prints what libmtcp reads from a configuration file, config/route.conf and config/arp.conf. */
#include "compat/tables.h"

#include <arpa/inet.h>
#include <stdio.h>

static struct settings settings = DEFAULT_SETTINGS;
static struct tables tables;

static void show_prefix(const char *kind, struct prefix prefix)
{
    printf("%s %s/%u", kind, inet_ntoa((struct in_addr){prefix.address}), prefix.bits);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    if (!settings_read(&settings, argv[1]) || !tables_read(&tables, &settings))
        return 1;

    const struct mtcp_conf *conf = &settings.conf;
    printf("cores %d\nids %d\nbuffers %d\nrcvbuf %d\nsndbuf %d\ntimewait %d\ntimeout %d\n",
           conf->num_cores, conf->max_concurrency, conf->max_num_buffers, conf->rcvbuf_size,
           conf->sndbuf_size, conf->tcp_timewait, conf->tcp_timeout);
    printf("io %d\nxdp %d\ncc %d\nmultiprocess %d\nstatistics %d\n", settings.io, settings.xdp_mode,
           settings.congestion, settings.multiprocess, settings.prints_statistics);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &settings.core_mask))
            printf("cpu %d\n", cpu);
    for (unsigned i = 0; i < settings.port_count; i++)
        printf("port %s\n", settings.ports[i]);
    for (unsigned i = 0; i < tables.route_count; i++) {
        show_prefix("route", tables.routes[i].prefix);
        puts(tables.routes[i].left_to_linux ? " ignored" : "");
    }
    for (unsigned i = 0; i < tables.neighbour_count; i++) {
        show_prefix("neighbour", tables.neighbours[i].prefix);
        for (int k = 0; k < MAC_LENGTH; k++)
            printf("%c%02x", k ? ':' : ' ', tables.neighbours[i].mac[k]);
        puts("");
    }
    return 0;
}
