/* SPDX-License-Identifier: MIT */
#include "pillion/bench/bench.h"

#include <signal.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/stack.h"
#include "guard/onward/cpus.h"
#include "pillion/bench/hazards.h"
#include "pillion/bench/measure.h"
#include "pillion/bench/table.h"
#include "pillion/interface.h"
#include "pillion/text.h"

enum {
    UNTOUCHED = 1,
    TOUCHED = 2,
};

#define ANY_CPU UINT64_MAX

struct bench_settings {
    const char *device;
    const char *exit;
    unsigned actions;
    unsigned touching;
    uint64_t cpu;
    enum pillion_xdp_mode mode;
    int64_t duration;
    int64_t patience;
    bool by_queue;
    bool force;
    bool json;
};

static bool flag_actions(const struct flag *flag, const char *value)
{
    unsigned *actions = flag->target;

    for (const char *word = value;; word++) {
        const size_t length = strcspn(word, ",");
        unsigned action = 0;
        while (action < ACTIONS && (strlen(action_names[action]) != length ||
                                    strncmp(word, action_names[action], length) != 0))
            action++;
        if (action == ACTIONS) {
            log_line("--actions takes some of drop,pass,tx,redirect,cpu, not '%s'", value);
            return false;
        }
        *actions |= 1U << action;
        word += length;
        if (!*word)
            return true;
    }
}

static bool flag_touching(const struct flag *flag, const char *value)
{
    static const char *const words[] = {
        [UNTOUCHED] = "no", [TOUCHED] = "yes", [UNTOUCHED | TOUCHED] = "both"};

    for (unsigned touching = UNTOUCHED; touching <= (UNTOUCHED | TOUCHED); touching++) {
        if (strcmp(value, words[touching]) == 0) {
            *(unsigned *)flag->target = touching;
            return true;
        }
    }
    log_line("--touch takes no, yes or both, not '%s'", value);
    return false;
}

static void parse(struct bench_settings *settings, int argc, char **argv)
{
    const struct flag flags[] = {
        {"dev", "IF", "the network interface", flag_text, &settings->device, .required = true},
        {"actions", "LIST", "some of drop,pass,tx,redirect,cpu (all)", flag_actions,
         .target = &settings->actions},
        {"touch", "WHICH", "whether to touch the packet: no, yes or both (both)", flag_touching,
         .target = &settings->touching},
        {"seconds", "SECONDS", "for each measurement (2)", flag_seconds, &settings->duration,
         .minimum = 0.1, .maximum = 3600},
        {"wait", "SECONDS", "for traffic to start (10)", flag_seconds, &settings->patience,
         .maximum = 3600},
        {"to", "IF", "where 'redirect' sends frames (the same interface)", flag_text,
         .target = &settings->exit},
        {"cpu", "N", "where 'cpu' sends frames (the last CPU)", flag_integer, &settings->cpu,
         .maximum = CPU_SETSIZE - 1},
        {"xdp", "MODE", "native or generic (native if the driver has it)", flag_xdp_mode,
         .target = &settings->mode},
        {"per-queue", NULL, "add a row for each queue and CPU", flag_switch,
         .target = &settings->by_queue},
        {"force", NULL, "go on although it may stall your ssh session", flag_switch,
         .target = &settings->force},
        {"json", NULL, "print JSON", flag_switch, .target = &settings->json},
    };
    const struct command command = {
        .name = "pillion bench",
        .synopsis = "--dev IF [--actions LIST] [--seconds SECONDS] [--json] [FLAG]...",
        .description = "Measures an interface's bare XDP rates, under traffic that you send from "
                       "elsewhere.\nMeanwhile it takes all the interface's traffic.",
        .flags = flags,
        .flag_count = sizeof(flags) / sizeof(*flags),
    };
    command_parse(&command, argc, argv);
    if (!settings->actions)
        settings->actions = (1U << ACTIONS) - 1;
    if (settings->exit && !(settings->actions & 1U << ACTION_REDIRECT))
        log_line("--to needs 'redirect' among --actions");
    else if (settings->cpu != ANY_CPU && !(settings->actions & 1U << ACTION_CPU))
        log_line("--cpu needs 'cpu' among --actions");
    else
        return;
    command_exit_usage(command.name);
}

static bool look_at(const char *device, struct facts *facts)
{
    const int ifindex = interface_index(device);
    if (!ifindex)
        return false;

    const int error = facts_read(facts, ifindex);
    if (error)
        log_line("cannot ask the kernel about %s: %s", device, strerror(-error));
    else if (!facts->device.is_ethernet)
        log_line("%s is no Ethernet interface; name one that is", device);
    else if (!facts->device.is_up)
        log_line("%s is down; run: ip link set dev %s up", device, facts->word);
    return !error && facts->device.is_ethernet && facts->device.is_up;
}

static bool choose_cpu(uint64_t wanted, unsigned *chosen)
{
    char why[ONWARD_MESSAGE_SIZE];
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    if (wanted != ANY_CPU)
        CPU_SET(wanted, &cpus);
    if (wanted == ANY_CPU ? !cpus_read_online(&cpus, why) : !cpus_are_online(&cpus, why)) {
        log_line("%s", why);
        return false;
    }
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus))
            *chosen = cpu;
    return true;
}

static bool plan(const struct bench_settings *settings, struct programs *programs)
{
    static const enum pipeline_mode modes[] = {[PILLION_XDP_AUTO] = PIPELINE_AUTO,
                                               [PILLION_XDP_NATIVE] = PIPELINE_NATIVE,
                                               [PILLION_XDP_GENERIC] = PIPELINE_GENERIC};
    static struct facts entry;
    static struct facts exit;

    if (!look_at(settings->device, &entry) || (settings->exit && !look_at(settings->exit, &exit)))
        return false;
    *programs = (struct programs){
        .entry = &entry,
        .exit = settings->exit && exit.device.index != entry.device.index ? &exit : &entry,
        .actions = settings->actions,
        .mode = modes[settings->mode],
    };
    return !(settings->actions & 1U << ACTION_CPU) || choose_cpu(settings->cpu, &programs->far_cpu);
}

static void explain_silence(const struct programs *programs)
{
    const uint8_t *mac = programs->entry->device.mac;
    log_line("no traffic arrives on %s, or under %d packets a second; send some from another "
             "machine to %02x:%02x:%02x:%02x:%02x:%02x, in a way that needs no answer to ARP",
             programs->entry->device.name, LEAST_TRAFFIC, mac[0], mac[1], mac[2], mac[3], mac[4],
             mac[5]);
}

static void explain_loss(const struct programs *programs, enum action action)
{
    const struct facts *exit = action == ACTION_TX ? programs->entry : programs->exit;

    if (action == ACTION_CPU)
        log_line("cpu: the frames did not reach CPU %u; give an idle one with --cpu",
                 programs->far_cpu);
    else if (strcmp(exit->driver, "veth") == 0)
        log_line("%s: the frames did not leave %s; its peer must be up, take their size and run "
                 "NAPI: ethtool -K PEER gro on",
                 action_names[action], exit->device.name);
    else
        log_line("%s: by its own counters, the frames did not leave %s; see that it has a carrier "
                 "and takes their size, and look for XDP's errors in: ethtool -S %s",
                 action_names[action], exit->device.name, exit->word);
}

/* True if it gave a rate. */
static bool report_result(const struct bench_settings *settings, const struct programs *programs,
                          enum action action, const json_t *result)
{
    const char *outcome = string_in(result, "outcome");

    if (!settings->json)
        table_print_result(result, settings->by_queue);
    if (strcmp(outcome, "no_traffic") == 0)
        explain_silence(programs);
    else if (strcmp(outcome, "not_delivered") == 0)
        explain_loss(programs, action);
    return strcmp(outcome, "measured") == 0;
}

static bool measure_all(const struct bench_settings *settings, const struct programs *programs,
                        json_t *results)
{
    bool is_complete = true;

    for (enum action action = 0; action < ACTIONS; action++) {
        for (unsigned touching = UNTOUCHED; touching <= TOUCHED; touching++) {
            if (!(settings->actions & 1U << action) || !(settings->touching & touching))
                continue;
            json_t *result = measure(programs, action, touching == TOUCHED, settings->duration);
            if (!result)
                return false;
            json_array_append_new(results, result);
            is_complete &= report_result(settings, programs, action, result);
        }
    }
    return is_complete;
}

static bool run(const struct bench_settings *settings, const struct programs *programs)
{
    json_t *results = json_array();
    json_t *report = json_pack(
        "{s:i, s:o, s:o, s:s, s:o, s:o, s:o}", "version", JSON_VERSION, "device",
        text_string(programs->entry->device.name), "driver", text_string(programs->entry->driver),
        "mode", programs->mode == PIPELINE_NATIVE ? "native" : "generic", "to",
        text_string(programs->exit->device.name), "cpu",
        programs->actions & 1U << ACTION_CPU ? json_integer(programs->far_cpu) : json_null(),
        "results", results);
    bool is_complete = measure_await_traffic(programs, settings->patience);

    if (!is_complete) {
        explain_silence(programs);
    } else {
        if (!settings->json)
            table_print_head(report);
        is_complete = measure_all(settings, programs, results);
    }
    if (settings->json)
        text_print_json(report);
    json_decref(report);
    return is_complete;
}

int bench_main(int argc, char **argv)
{
    struct bench_settings settings = {.touching = UNTOUCHED | TOUCHED,
                                      .cpu = ANY_CPU,
                                      .duration = 2 * SECOND,
                                      .patience = 10 * SECOND};
    struct programs programs;

    parse(&settings, argc, argv);
    text_exit_without_memory();
    if (!plan(&settings, &programs) || !hazards_permit(&programs, settings.force))
        return EXIT_FAILURE;

    /* Ctrl-Z would leave the interface dropping everything, with no end. */
    signal(SIGTSTP, SIG_IGN);
    const bool is_complete = programs_attach(&programs) && run(&settings, &programs);
    programs_detach(&programs);
    return is_complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
