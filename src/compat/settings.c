/* SPDX-License-Identifier: MIT */
#include "settings.h"

#include "interfaces.h"
#include "lines.h"
#include "notice.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MIN_BUFFER = 64,
    DEFAULT_BUFFER = 8192,
    MAX_SECONDS = INT_MAX / 1000
};

struct reading {
    struct settings *settings;
    int cores_set_by_program;
    /* The last `port` line is judged at the end, since `io` may follow it. */
    struct line port_line;
    char port_names[MAX_WORDS][64];
};

/* Text that makes another number of the digits before it: 64k, 0x40, 1e6, 10,000 or 1.5. */
static bool changes_number(const char *rest)
{
    return *rest && (strchr("kKmMgGxXeE", *rest) || (rest[1] && isdigit((unsigned char)rest[1])));
}

/* Likewise, after a space: 10 000 or 64 KB. */
static bool continues_number(const char *word)
{
    static const char *const units[] = {"k", "kb", "kib", "m", "mb", "mib", "g", "gb", "ms", "min"};
    for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++)
        if (strcasecmp(word, units[i]) == 0)
            return true;
    return isdigit((unsigned char)*word);
}

static bool read_number(const struct line *line, int least, int most, int *number)
{
    const char *key = line->words[0];
    const char *value = line->words[1];
    char *rest;
    long long parsed = strtoll(value, &rest, 10);
    const char *next = line->count > 2 ? line->words[2] : "";
    if (rest == value || changes_number(rest) || continues_number(next))
        return line_complain(line, "%s is \"%.64s%s%.64s\": give a whole number, in digits alone",
                             key, value, *next ? " " : "", next);
    if (parsed < least || parsed > most)
        return line_complain(line, "%s is %.64s: give a number from %d to %d", key, value, least,
                             most);
    /* As in mTCP, whose samples have "multiprocess = 0 master". */
    if (*rest || *next)
        line_complain(line, "%s is read as %lld, and \"%.64s\" is ignored", key, parsed,
                      *rest ? rest : next);
    *number = (int)parsed;
    return true;
}

static bool read_seconds(const struct line *line, int *milliseconds)
{
    int seconds = 0;
    if (!read_number(line, -MAX_SECONDS, MAX_SECONDS, &seconds))
        return false;
    *milliseconds = seconds > 0 ? seconds * 1000 : seconds;
    return true;
}

/* The value's place among `choices`, which commas and spaces separate, or -1. */
static int read_choice(const struct line *line, const char *choices)
{
    int index = 0;
    for (const char *at = choices; *at; index++) {
        size_t length = strcspn(at, ",");
        if (length == strlen(line->words[1]) && strncmp(at, line->words[1], length) == 0)
            return index;
        at += length + strspn(at + length, ", ");
    }
    line_complain(line, "%s is \"%.64s\": choose one of %s", line->words[0], line->words[1],
                  choices);
    return -1;
}

static bool read_cores(const struct line *line, struct reading *reading)
{
    int chosen = reading->cores_set_by_program;
    int most = chosen ? chosen : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int *cores = &reading->settings->conf.num_cores;
    if (!read_number(line, 1, MAX_CORES, cores))
        return false;
    return *cores <= most ||
           line_complain(line, "num_cores is %d, but %s %d: lower it, or remove the line", *cores,
                         chosen ? "the program asks for" : "the number of CPUs is", most);
}

static bool read_core_mask(const struct line *line, cpu_set_t *mask)
{
    const char *digits = line->words[1] + (strncasecmp(line->words[1], "0x", 2) == 0 ? 2 : 0);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    CPU_ZERO(mask);
    for (size_t bit = 0; bit < 4 * length && bit < CPU_SETSIZE; bit++) {
        char digit[] = {digits[length - 1 - bit / 4], '\0'};
        if (strtol(digit, NULL, 16) >> bit % 4 & 1)
            CPU_SET(bit, mask);
    }
    return (!digits[length] && CPU_COUNT(mask) > 0) ||
           line_complain(line, "core_mask is \"%.64s\": give hexadecimal digits, not all 0",
                         line->words[1]);
}

static bool keep_port_line(const struct line *line, struct reading *reading)
{
    reading->port_line = *line;
    for (unsigned i = 1; i < line->count; i++)
        snprintf(reading->port_names[i], sizeof(*reading->port_names), "%s", line->words[i]);
    return true;
}

// clang-format off
#define KEYS(X)                                                                                \
    X(io) X(xdp) X(port) X(num_cores) X(core_mask) X(max_concurrency) X(max_num_buffers)       \
    X(rcvbuf) X(sndbuf) X(tcp_timeout) X(tcp_timewait) X(stat_print) X(multiprocess) X(cc)     \
    X(num_mem_ch) X(num_tx_desc) X(num_rx_desc) X(onvm_serv) X(onvm_inst) X(onvm_dest)
#define AS_CONSTANT(name) KEY_##name,
#define AS_TEXT(name) #name,
enum key { KEYS(AS_CONSTANT) KEY_COUNT };
static const char *const key_names[] = { KEYS(AS_TEXT) };
// clang-format on

static bool read_value(const struct line *line, enum key key, struct reading *reading)
{
    struct settings *settings = reading->settings;
    struct mtcp_conf *conf = &settings->conf;
    int value = 0;

    switch (key) {
    case KEY_io:
        value = read_choice(line, "kernel, afxdp, dpdk, netmap, psio, onvm");
        settings->io = value == 0 ? PILLION_IO_KERNEL : PILLION_IO_XDP;
        return value >= 0;
    case KEY_xdp:
        settings->xdp_mode = value = read_choice(line, "auto, native, generic");
        return value >= 0;
    case KEY_cc:
        settings->congestion = value = read_choice(line, "cubic, reno");
        return value >= 0;
    case KEY_port:
        return keep_port_line(line, reading);
    case KEY_num_cores:
        return read_cores(line, reading);
    case KEY_core_mask:
        return read_core_mask(line, &settings->core_mask);
    case KEY_max_concurrency:
        return read_number(line, 1, INT_MAX, &conf->max_concurrency);
    case KEY_max_num_buffers:
        return read_number(line, 0, INT_MAX, &conf->max_num_buffers);
    case KEY_rcvbuf:
        return read_number(line, MIN_BUFFER, INT_MAX, &conf->rcvbuf_size);
    case KEY_sndbuf:
        return read_number(line, MIN_BUFFER, INT_MAX, &conf->sndbuf_size);
    case KEY_tcp_timeout:
        return read_seconds(line, &conf->tcp_timeout);
    case KEY_tcp_timewait:
        return read_seconds(line, &conf->tcp_timewait);
    case KEY_stat_print:
        /* Whatever it names: a file whose `port` line alone was changed still says dpdk0 here. */
        settings->prints_statistics = true;
        return true;
    case KEY_multiprocess:
        if (!read_number(line, INT_MIN, INT_MAX, &value))
            return false;
        settings->multiprocess = value != 0;
        return true;
    default: /* for DPDK and openNetVM */
        return read_number(line, INT_MIN, INT_MAX, &value);
    }
}

static bool read_line(const struct line *line, void *reading)
{
    const char *name = line->words[0];
    for (enum key key = 0; key < KEY_COUNT; key++) {
        if (strcasecmp(name, key_names[key]) != 0)
            continue;
        if (strcmp(name, key_names[key]) != 0)
            return line_complain(line, "unknown key \"%s\": write it as %s", name, key_names[key]);
        if (line->count < 2)
            return line_complain(line, "%s has no value: give one, or remove the line", name);
        return read_value(line, key, reading);
    }
    return line_complain(line, "unknown key \"%.64s\": correct it, or start the line with #", name);
}

static void add_port(const char *name, void *state)
{
    struct settings *settings = state;
    for (unsigned i = 0; i < settings->port_count; i++)
        if (strcmp(settings->ports[i], name) == 0)
            return;
    if (settings->port_count < MAX_PORTS)
        snprintf(settings->ports[settings->port_count++], IF_NAMESIZE, "%.*s", IF_NAMESIZE - 1,
                 name);
}

static bool find_ports(struct reading *reading, const char *path)
{
    const struct line *line = &reading->port_line;
    if (line->count == 0) {
        notice("%s names no interface: add `port = NAME`, or `io = kernel`", path);
        return false;
    }
    for (unsigned i = 1; i < line->count; i++) {
        const char *name = without_suffix(reading->port_names[i]);
        if (strlen(name) < IF_NAMESIZE && if_nametoindex(name) > 0)
            add_port(name, reading->settings);
        else if (strcmp(name, "all") == 0)
            interfaces_list(add_port, reading->settings);
        else
            return line_complain(
                line, "no interface is named \"%s\": give one that `ip link` lists", name);
    }
    return reading->settings->port_count > 0 ||
           line_complain(line, "no Ethernet interface is up and has an IPv4 address: set one up");
}

static void fill_in_defaults(struct mtcp_conf *conf)
{
    if (conf->num_cores == 0) {
        long cpus = sysconf(_SC_NPROCESSORS_ONLN);
        conf->num_cores = cpus < MAX_CORES ? (int)cpus : MAX_CORES;
    }
    if (conf->rcvbuf_size < 0)
        conf->rcvbuf_size = conf->sndbuf_size < 0 ? DEFAULT_BUFFER : conf->sndbuf_size;
    if (conf->sndbuf_size < 0)
        conf->sndbuf_size = conf->rcvbuf_size;
}

bool settings_read(struct settings *settings, const char *path)
{
    struct reading reading = {settings, .cores_set_by_program = settings->conf.num_cores};
    if (!lines_read(path, read_line, &reading))
        return false;
    int masked = CPU_COUNT(&settings->core_mask);
    if (settings->conf.num_cores == 0)
        settings->conf.num_cores = masked;
    fill_in_defaults(&settings->conf);
    if (settings->conf.num_cores > MAX_CORES) {
        notice("%d cores are asked for: use at most %d", settings->conf.num_cores, MAX_CORES);
        return false;
    }
    return settings->io == PILLION_IO_KERNEL || find_ports(&reading, path);
}
