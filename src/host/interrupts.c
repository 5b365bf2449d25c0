/* SPDX-License-Identifier: MIT */
/* Where the kernel does not tell, the names that drivers give their interrupts do. */
#include "host/interrupts.h"

#include "host/napi.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* How well a name fits a queue, from worst to best. */
enum fit {
    FIT_NONE,
    FIT_WHOLE_DEVICE, /* one interrupt for everything, unless the queues turn out to have theirs */
    FIT_BY_BUS,       /* a queue's of this hardware, which may have other ports or a new name */
    FIT_BY_NAME,
    FIT_BY_KERNEL,
};

struct search {
    int root;
    const char *device;
    int vectors; /* the directory that lists the hardware's interrupts, or -1 */
    struct queue_interrupt *queues;
    unsigned count;
    uint8_t fits[]; /* by queue */
};

static int open_below(int directory, const char *path)
{
    return openat(directory, path, O_RDONLY | O_CLOEXEC);
}

static int open_of_device(int root, const struct device *device, const char *file)
{
    char path[64];
    (void)snprintf(path, sizeof(path), "sys/class/net/%s/%s", device->name, file);
    return open_below(root, path);
}

/* Closes the descriptor, which may be -1. The text is empty if it cannot be read. */
static void read_text(int descriptor, char *text, size_t size)
{
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    if (descriptor >= 0)
        close(descriptor);
}

/* Such as "0-3,8". */
static void read_cpus(int root, int irq, const char *file, cpu_set_t *cpus)
{
    char path[64];
    char text[4096];
    (void)snprintf(path, sizeof(path), "proc/irq/%d/%s", irq, file);
    read_text(open_below(root, path), text, sizeof(text));
    for (char *at = text; isdigit((unsigned char)*at); at += *at == ',') {
        unsigned long cpu = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : cpu;
        for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, cpus);
    }
}

/* The queue that a receive interrupt's name speaks of, or -1. What precedes it is `stem` long. */
static long queue_in(const char *name, size_t *stem)
{
    static const char *const markers[] = {
        "-TxRx-",    /* eth0-TxRx-3 (igb, ixgbe, bnxt), i40e-eth0-TxRx-3, ice-eth0-TxRx-3 */
        "-rx-",      /* the same, where sending has its own */
        "-Tx-Rx-",   /* eth0-Tx-Rx-3 (ena) */
        "-input.",   /* virtio2-input.3 */
        "mlx5_comp", /* mlx5_comp3@pci:0000:03:00.0 */
    };
    for (size_t i = 0; i < sizeof(markers) / sizeof(*markers); i++) {
        const char *marker = strstr(name, markers[i]);
        const char *digits = marker ? marker + strlen(markers[i]) : "";
        char *end;
        long queue = strtol(digits, &end, 10);
        if (isdigit((unsigned char)*digits) && (*end == '\0' || *end == '@')) {
            *stem = (size_t)(marker - name);
            return queue;
        }
    }
    return -1;
}

static bool ends_with_device(const char *name, size_t stem, const char *device)
{
    size_t length = strlen(device);
    return stem >= length && memcmp(name + stem - length, device, length) == 0 &&
           (stem == length || name[stem - length - 1] == '-');
}

static void propose(struct search *search, unsigned queue, int irq, enum fit fit)
{
    if (fit > search->fits[queue]) {
        search->fits[queue] = (uint8_t)fit;
        search->queues[queue].irq = irq;
    }
}

static void judge_name(struct search *search, int irq, const char *name)
{
    bool is_on_bus = search->vectors >= 0;
    size_t stem;
    long queue = queue_in(name, &stem);

    if (queue >= 0 && queue < search->count) {
        if (ends_with_device(name, stem, search->device))
            propose(search, (unsigned)queue, irq, FIT_BY_NAME);
        /* No interface has a colon in its name, but i40e-0000:01:00.0:fdir-TxRx-0 has. */
        else if (is_on_bus && !memchr(name, ':', stem))
            propose(search, (unsigned)queue, irq, FIT_BY_BUS);
    } else if (strcmp(name, search->device) == 0 || (is_on_bus && strstr(name, "-virtqueues"))) {
        for (unsigned i = 0; i < search->count; i++)
            propose(search, i, irq, FIT_WHOLE_DEVICE);
    }
}

/* Such as " 38:  0  17471  PCI-MSIX-0000:00:03.0  1-edge  virtio2-input.0". Names end the line. */
static void judge_line(struct search *search, char *line)
{
    char *rest;
    long irq = strtol(line, &rest, 10);
    if (rest == line || *rest != ':' || irq < 0 || irq > INT_MAX)
        return;
    *rest++ = '\0';
    if (search->vectors >= 0 && faccessat(search->vectors, line + strspn(line, " "), F_OK, 0) < 0)
        return;
    for (char *word; (word = strsep(&rest, " ,\n"));)
        if (*word)
            judge_name(search, (int)irq, word);
}

static void judge_table(struct search *search)
{
    int descriptor = open_below(search->root, "proc/interrupts");
    FILE *table = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!table) {
        if (descriptor >= 0)
            close(descriptor);
        return;
    }
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, table) >= 0;)
        judge_line(search, line);
    free(line);
    fclose(table);
}

/* A container's eth0 is not the host's, and /sys may be that of another network namespace. */
static int open_hardware(int root, const struct device *device)
{
    char index[16];
    read_text(open_of_device(root, device, "ifindex"), index, sizeof(index));
    return strtol(index, NULL, 10) == device->index ? open_of_device(root, device, "device") : -1;
}

static void search_names(struct search *search, const struct device *device)
{
    int hardware = open_hardware(search->root, device);
    if (hardware < 0)
        return;
    search->vectors = open_below(hardware, "msi_irqs");
    char driver[PATH_MAX] = "";
    /* A virtio device hangs below the PCI function that has its interrupts. */
    if (search->vectors < 0 && readlinkat(hardware, "driver", driver, sizeof(driver) - 1) > 0 &&
        strstr(driver, "virtio_net"))
        search->vectors = open_below(hardware, "../msi_irqs");
    judge_table(search);
    if (search->vectors >= 0)
        close(search->vectors);
    close(hardware);
}

void interrupts_find(const char *root, const struct device *device, struct queue_interrupt *queues,
                     unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        queues[i] = (struct queue_interrupt){.irq = -1};
    napi_find_irqs(device->index, queues, count);

    int directory = open(root, O_PATH | O_CLOEXEC);
    if (directory < 0)
        return;
    struct search *search = malloc(sizeof(*search) + count);
    if (search) {
        *search = (struct search){directory, device->name, -1, queues, count};
        for (unsigned i = 0; i < count; i++)
            search->fits[i] = queues[i].irq < 0 ? FIT_NONE : FIT_BY_KERNEL;
        search_names(search, device);
    }
    free(search);

    for (struct queue_interrupt *queue = queues; queue < queues + count; queue++) {
        if (queue->irq < 0)
            continue;
        /* The first is where it arrives, of those CPUs that the second allows. */
        read_cpus(directory, queue->irq, "effective_affinity_list", &queue->cpus);
        if (CPU_COUNT(&queue->cpus) == 0)
            read_cpus(directory, queue->irq, "smp_affinity_list", &queue->cpus);
    }
    close(directory);
}
