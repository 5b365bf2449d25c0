/* SPDX-License-Identifier: MIT */
/* How receive queues, interrupts, CPUs and workers are matched. */
#include "pillion/doctor/checks.h"
#include "pillion/snapshot.h"
#include "pillion/text.h"

static json_t *with_queue_count(json_t *finding, const struct facts *facts, unsigned count)
{
    if (strcmp(facts->driver, "veth") == 0)
        return with_command(finding, "ethtool -L %s rx %u tx %u", facts->word, count, count);
    return with_command(finding, "ethtool -L %s combined %u", facts->word, count);
}

static void check_count(json_t *findings, const struct facts *facts)
{
    unsigned queues = facts->channels.receive;
    unsigned cpus = (unsigned)CPU_COUNT(&facts->cpus);
    unsigned best = min_u32(min_u32(cpus, facts->channels.most_receive), PIPELINE_MAX_QUEUES);

    if (queues > PIPELINE_MAX_QUEUES)
        with_queue_count(found(findings, FATAL, "queues", "%u are more than Pillion's %d", queues,
                               PIPELINE_MAX_QUEUES),
                         facts, best);
    else if (queues > cpus && !facts->is_virtual)
        with_queue_count(found(findings, NOTE, "queues",
                               "%u for %u CPU%s: each takes locked memory, and time to poll",
                               queues, cpus, plural(cpus)),
                         facts, best);
    else if (queues < best && !facts->is_virtual)
        with_queue_count(found(findings, NOTE, "queues",
                               "%u for %u CPUs: a worker without one gets its segments second-hand",
                               queues, cpus),
                         facts, best);
    else
        found(findings, FINE, "queues", "%u for receiving, and %u CPU%s", queues, cpus,
              plural(cpus));
}

static void check_rss(json_t *findings, const struct facts *facts, unsigned queues)
{
    bool is_reached[PIPELINE_MAX_QUEUES] = {false};
    unsigned reached = 0;
    if (queues == 1)
        return;
    if (!facts->has_rss) {
        json_t *finding = found(findings, NOTE, "rss",
                                "%s tells no Toeplitz key and table, so with several workers most "
                                "segments are handed from one to another",
                                facts->driver);
        if (facts->is_virtual)
            with_cure(finding, "use one worker, or a NIC with RSS");
        else
            with_command(finding, "ethtool -X %s hfunc toeplitz", facts->word);
        return;
    }
    for (uint32_t i = 0; i < facts->rss.table_size; i++) {
        unsigned queue = facts->rss.table[i];
        if (queue < queues && !is_reached[queue]) {
            is_reached[queue] = true;
            reached++;
        }
    }
    if (reached == queues)
        found(findings, FINE, "rss", "Toeplitz, over all %u queues", queues);
    else
        with_command(with_cure(found(findings, WARNING, "rss",
                                     "its table reaches only %u of the %u queues", reached, queues),
                               "unless the others are kept for ntuple rules, spread it over all"),
                     "ethtool -X %s equal %u", facts->word, queues);
}

static void advise_affinity(json_t *finding, int irq, long long cpu)
{
    with_cure(finding, "move the interrupt, and keep irqbalance from moving it back");
    with_command(finding, "echo %lld > /proc/irq/%d/smp_affinity_list", cpu, irq);
}

/* A queue that shares its CPUs with an earlier one is pointed to a CPU that has none. */
static void check_interrupts(json_t *findings, const struct facts *facts, unsigned queues)
{
    cpu_set_t busy;
    cpu_set_t earlier;
    unsigned known = 0;
    size_t before = json_array_size(findings);

    CPU_ZERO(&busy);
    CPU_ZERO(&earlier);
    for (unsigned queue = 0; queue < queues; queue++) {
        known += CPU_COUNT(&facts->interrupts[queue].cpus) > 0;
        CPU_OR(&busy, &busy, &facts->interrupts[queue].cpus);
    }
    for (unsigned queue = 0, spare = 0; queue < queues; queue++) {
        const struct queue_interrupt *interrupt = &facts->interrupts[queue];
        int count = CPU_COUNT(&earlier);
        CPU_OR(&earlier, &earlier, &interrupt->cpus);
        while (spare < CPU_SETSIZE && (CPU_ISSET(spare, &busy) || !CPU_ISSET(spare, &facts->cpus)))
            spare++;
        if (CPU_COUNT(&interrupt->cpus) > 0 && CPU_COUNT(&earlier) == count &&
            spare < CPU_SETSIZE) {
            advise_affinity(found(findings, WARNING, "interrupts",
                                  "queue %u shares its CPU with another, while CPU %u serves none",
                                  queue, spare),
                            interrupt->irq, spare);
            spare++;
        }
    }

    if (known == 0 && (facts->is_virtual || facts->stacking.kind))
        found(findings, FINE, "interrupts", "it has none of its own");
    else if (known < queues)
        with_cure(
            found(findings, UNCHECKED, "interrupts",
                  "those of %u of the %u queues cannot be found, so workers cannot follow them",
                  queues - known, queues),
            "look in /proc/interrupts, and choose the program's CPUs with taskset");
    else if (json_array_size(findings) == before)
        found(findings, FINE, "interrupts", "spread over %d CPU%s", CPU_COUNT(&busy),
              plural(CPU_COUNT(&busy)));
}

static void check_worker(json_t *findings, const struct facts *facts, const json_t *program,
                         const json_t *worker)
{
    const json_t *queues = json_object_get(worker, "queues");
    json_int_t cpu = number_in(worker, "cpu");
    const struct queue_interrupt *stray = NULL;

    if (!json_is_integer(json_object_get(worker, "cpu")) || cpu >= CPU_SETSIZE)
        return;
    for (size_t i = 0; i < json_array_size(queues); i++) {
        json_int_t queue = number_in(json_array_get(queues, i), "queue");
        if (queue >= PIPELINE_MAX_QUEUES || CPU_COUNT(&facts->interrupts[queue].cpus) == 0)
            continue;
        if (CPU_ISSET(cpu, &facts->interrupts[queue].cpus))
            return;
        stray = stray ? stray : &facts->interrupts[queue];
    }
    if (stray)
        advise_affinity(
            found(findings, WARNING, "interrupts",
                  "worker %lld of %s is on CPU %lld, which none of its queues interrupts",
                  number_in(worker, "index"), snapshot_title(program), cpu),
            stray->irq, cpu);
}

static void check_workers(json_t *findings, const struct facts *facts, const json_t *program)
{
    const json_t *workers = json_object_get(program, "workers");
    unsigned count = (unsigned)json_array_size(workers);
    unsigned without_queue = 0;
    unsigned placed = 0;
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (unsigned i = 0; i < count; i++) {
        const json_t *worker = json_array_get(workers, i);
        const json_t *queues = json_object_get(worker, "queues");
        without_queue += queues && json_array_size(queues) == 0;
        if (json_is_integer(json_object_get(worker, "cpu"))) {
            CPU_SET(number_in(worker, "cpu"), &cpus);
            placed++;
        }
        check_worker(findings, facts, program, worker);
    }
    if (without_queue > 0) {
        json_t *finding = found(findings, WARNING, "queues",
                                "%s has no queue for %u of its %u workers, which is slow",
                                snapshot_title(program), without_queue, count);
        with_cure(finding, "give it more queues, or lower --cores to %u", count - without_queue);
        if (facts->channels.receive < count && count <= facts->channels.most_receive)
            with_queue_count(finding, facts, count);
    }
    if (placed > (unsigned)CPU_COUNT(&cpus))
        with_cure(found(findings, WARNING, "queues", "%s has %u workers on %d CPU%s",
                        snapshot_title(program), placed, CPU_COUNT(&cpus),
                        plural(CPU_COUNT(&cpus))),
                  "allow it more CPUs, or lower --cores");
}

void check_queues(json_t *findings, const struct facts *facts)
{
    unsigned queues = min_u32(facts->channels.receive, PIPELINE_MAX_QUEUES);
    check_count(findings, facts);
    check_rss(findings, facts, queues);
    check_interrupts(findings, facts, queues);
    for (size_t i = 0; i < json_array_size(facts->programs); i++)
        check_workers(findings, facts, json_array_get(facts->programs, i));
}
