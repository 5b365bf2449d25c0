/* SPDX-License-Identifier: MIT */
#include "guard/onward/cpus.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Sets those that fit, and gives the highest that is named. */
static bool take_list(const char *text, cpu_set_t *cpus, unsigned long *highest)
{
    CPU_ZERO(cpus);
    *highest = 0;
    for (;; text++) {
        unsigned long first;
        if (!onward_take_number(&text, &first))
            return false;
        unsigned long last = first;
        if (*text == '-') {
            text++;
            if (!onward_take_number(&text, &last) || last < first)
                return false;
        }
        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, cpus);
        if (last > *highest)
            *highest = last;
        if (*text != ',')
            return !*text;
    }
}

bool cpus_parse(const char *text, cpu_set_t *cpus, char why[ONWARD_MESSAGE_SIZE])
{
    unsigned long highest;

    if (!take_list(text, cpus, &highest))
        return onward_refuse(why, "'%.64s' is no list of CPUs; write it like 2-5,8", text);
    if (highest >= CPU_SETSIZE)
        return onward_refuse(why, "CPU %lu is past the limit; choose among CPUs 0 to %d", highest,
                             CPU_SETSIZE - 1);
    return true;
}

const char *cpus_format(const cpu_set_t *cpus, char text[CPUS_TEXT_SIZE])
{
    int used = 0;

    text[0] = '\0';
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        const int first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        used += snprintf(text + used, CPUS_TEXT_SIZE - used, "%s%d", used ? "," : "", first);
        if (cpu > first)
            used += snprintf(text + used, CPUS_TEXT_SIZE - used, "-%d", cpu);
    }
    return text;
}

static bool read_list(const char *kind, cpu_set_t *cpus, char *why)
{
    char path[64];
    char text[CPUS_TEXT_SIZE] = "";
    unsigned long highest;

    CPU_ZERO(cpus);
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", kind);
    FILE *file = fopen(path, "re");
    if (!file)
        return onward_refuse(why, "cannot read %s: %s; see that /sys is mounted", path,
                             strerror(errno));
    if (fgets(text, sizeof(text), file))
        text[strcspn(text, "\n")] = '\0';
    fclose(file);
    return take_list(text, cpus, &highest) ||
           onward_refuse(why, "%s holds no list of CPUs; see that /sys is the kernel's", path);
}

bool cpus_read_online(cpu_set_t *online, char why[ONWARD_MESSAGE_SIZE])
{
    return read_list("online", online, why);
}

/* True if there are any. */
static bool name_those_outside(const cpu_set_t *cpus, const cpu_set_t *bounds, char *text)
{
    cpu_set_t outside;
    CPU_XOR(&outside, cpus, bounds);
    CPU_AND(&outside, &outside, cpus);
    return cpus_format(&outside, text)[0];
}

bool cpus_are_online(const cpu_set_t *cpus, char why[ONWARD_MESSAGE_SIZE])
{
    cpu_set_t possible;
    cpu_set_t online;
    char wrong[CPUS_TEXT_SIZE];
    char right[CPUS_TEXT_SIZE];

    if (!read_list("possible", &possible, why) || !cpus_read_online(&online, why))
        return false;
    cpus_format(&online, right);
    if (name_those_outside(cpus, &possible, wrong))
        return onward_refuse(why, "this machine has no CPU %.200s; choose among %.200s", wrong,
                             right);
    if (name_those_outside(cpus, &online, wrong))
        return onward_refuse(why,
                             "CPU %.140s is offline; choose among %.140s, or run: chcpu -e %.140s",
                             wrong, right, wrong);
    return true;
}

unsigned cpus_possible_end(void)
{
    char unused[ONWARD_MESSAGE_SIZE];
    cpu_set_t possible;
    unsigned end = CPU_SETSIZE;

    read_list("possible", &possible, unused);
    while (end > 1 && !CPU_ISSET(end - 1, &possible))
        end--;
    return end;
}
