/* SPDX-License-Identifier: MIT */
/* On sample trees of /proc and /sys, and with a stand-in for the answers over netlink. */
#include "host/generic_netlink.h"
#include "host/interrupts.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define FUNCTION "sys/devices/0000:03:00.0"

enum {
    IFINDEX = 7,
    QUEUES = 3,
    FIRST_IRQ = 100
};

static char root[64];
static struct queue_interrupt found[QUEUES];
static bool kernel_tells;

static void answer(mnl_cb_t callback, void *context, const uint32_t attributes[4])
{
    _Alignas(struct nlmsghdr) char buffer[128];
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
    mnl_nlmsg_put_extra_header(message, GENL_HDRLEN);
    for (uint16_t i = 0; i < 4; i++)
        if (attributes[i] != UINT32_MAX)
            mnl_attr_put_u32(message, i + 1, attributes[i]);
    callback(message, context);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name
int __wrap_netlink_ask(struct netlink *netlink, mnl_cb_t callback, void *context);
int __wrap_netlink_ask(struct netlink *netlink, mnl_cb_t callback, void *context)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
{
    /* Number, interface, receive or transmit, and NAPI; then interface, NAPI and interrupt. */
    static const uint32_t queues[][4] = {{0, IFINDEX, 0, 8194},
                                         {1, IFINDEX, 0, 8193},
                                         {2, IFINDEX, 0, 8195},
                                         {9, IFINDEX, 0, 8196},
                                         {0, IFINDEX, 1, 8196}};
    static const uint32_t napis[][4] = {{IFINDEX, 8193, 51, UINT32_MAX},
                                        {IFINDEX, 8194, 52, UINT32_MAX},
                                        {IFINDEX, 8195, UINT32_MAX, UINT32_MAX},
                                        {IFINDEX, 8196, 54, UINT32_MAX}};
    const struct genlmsghdr *request = mnl_nlmsg_get_payload((struct nlmsghdr *)netlink->buffer);
    for (size_t i = 0; request->cmd == 10 && i < sizeof(queues) / sizeof(*queues); i++)
        answer(callback, context, queues[i]);
    for (size_t i = 0; request->cmd == 11 && i < sizeof(napis) / sizeof(*napis); i++)
        answer(callback, context, napis[i]);
    return kernel_tells ? 0 : -ENOENT;
}

/* Appends, and makes the directories on the way. */
__attribute__((format(printf, 2, 3))) static void put(const char *text, const char *format, ...)
{
    char path[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "a");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int set_up(void **state)
{
    (void)state;
    kernel_tells = false;
    snprintf(root, sizeof(root), "/tmp/pillion-interrupts-XXXXXX");
    assert_non_null(mkdtemp(root));
    assert_int_equal(chdir(root), 0);
    put("7\n", "sys/class/net/eth1/ifindex");
    put("", FUNCTION "/virtio2/uevent");
    put("           CPU0       CPU1\n"
        "  9:          0          4   IO-APIC   9-fasteoi   acpi\n"
        "NMI:          0          0   Non-maskable interrupts\n",
        "proc/interrupts");
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    return chdir("/") || nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

static void add_interrupt(int irq, const char *name, bool is_ours)
{
    char line[256];
    snprintf(line, sizeof(line), " %d:   12   0  IR-PCI-MSIX-0000:03:00.0  3-edge   %s\n", irq,
             name);
    put(line, "proc/interrupts");
    if (is_ours)
        put("msix\n", FUNCTION "/msi_irqs/%d", irq);
}

static void link_hardware(const char *path)
{
    char target[128];
    snprintf(target, sizeof(target), "../../../../%s", path);
    assert_int_equal(symlink(target, "sys/class/net/eth1/device"), 0);
}

static void expect_irqs(int ifindex, const int irqs[QUEUES])
{
    interrupts_find(root, &(struct device){"eth1", .index = ifindex}, found, QUEUES);
    for (int i = 0; i < QUEUES; i++)
        assert_int_equal(found[i].irq, irqs[i]);
}

struct sample {
    const char *names[8]; /* from FIRST_IRQ on */
    int irqs[QUEUES];
};

static const struct sample samples[] = {
    /* igb and ixgbe; then with separate vectors, which bnxt also has */
    {{"eth1", "eth1-TxRx-0", "eth1-TxRx-1", "eth1-TxRx-2", "eth1-TxRx-10"}, {101, 102, 103}},
    {{"eth1-tx-0", "eth1-tx-1", "eth1-rx-0", "eth1-rx-1", "eth1-rx-2"}, {102, 103, 104}},
    /* i40e and ice; then after the interface was renamed */
    {{"i40e-0000:03:00.0:misc", "i40e-0000:03:00.0:fdir-TxRx-0", "i40e-eth1-TxRx-0",
      "i40e-eth1-TxRx-1", "i40e-eth1-TxRx-2"},
     {102, 103, 104}},
    {{"ice-0000:03:00.0:ctrl-TxRx-0", "ice-ens1f0-TxRx-0", "ice-ens1f0-TxRx-1"}, {101, 102, -1}},
    {{"mlx5_async0@pci:0000:03:00.0", "mlx5_comp0@pci:0000:03:00.0", "mlx5_comp1@pci:0000:03:00.0",
      "mlx5_comp2@pci:0000:03:00.0"},
     {101, 102, 103}},
    {{"ena-mgmnt@pci:0000:03:00.0", "eth1-Tx-Rx-0", "eth1-Tx-Rx-1", "eth1-Tx-Rx-2"},
     {101, 102, 103}},
    /* Several ports on one function */
    {{"veth1-TxRx-0", "eth11-TxRx-0", "eth1-TxRx-0"}, {102, -1, -1}},
    /* One interrupt for all, which is shared */
    {{"ehci_hcd:usb1, eth1, i801_smbus"}, {100, 100, 100}},
    {{"eth1-TxRx-", "eth1-TxRx--1", "eth1-TxRx-1x", "eth1-TxRx-99999999999999999999"},
     {-1, -1, -1}},
};

static void names_as_drivers_write_them(void **state)
{
    for (size_t i = 0; i < sizeof(samples) / sizeof(*samples); i++) {
        set_up(state);
        link_hardware(FUNCTION);
        /* Another card's, whose interface has the same name in another namespace. */
        add_interrupt(40, "eth1-TxRx-0", false);
        add_interrupt(41, "mlx5_comp0@pci:0000:04:00.0", false);
        for (int name = 0; samples[i].names[name]; name++)
            add_interrupt(FIRST_IRQ + name, samples[i].names[name], true);
        expect_irqs(IFINDEX, samples[i].irqs);
        tear_down(state);
    }
}

static void virtio_has_its_interrupts_one_level_up(void **state)
{
    (void)state;
    link_hardware(FUNCTION "/virtio2");
    assert_int_equal(symlink("../drivers/virtio_net", FUNCTION "/virtio2/driver"), 0);
    add_interrupt(30, "virtio1-input.0", false);
    add_interrupt(37, "virtio2-config", true);
    add_interrupt(38, "virtio2-input.0", true);
    add_interrupt(39, "virtio2-output.0", true);
    add_interrupt(40, "virtio2-input.1", true);
    expect_irqs(IFINDEX, (int[]){38, 40, -1});
    add_interrupt(41, "virtio2-virtqueues", true);
    expect_irqs(IFINDEX, (int[]){38, 40, 41});
}

static void a_namesake_is_not_taken_for_the_device(void **state)
{
    (void)state;
    add_interrupt(FIRST_IRQ, "eth1-TxRx-0", false);
    add_interrupt(FIRST_IRQ + 1, "eth2-TxRx-1", false);
    expect_irqs(IFINDEX, (int[]){-1, -1, -1});
    link_hardware(FUNCTION);
    expect_irqs(IFINDEX + 1, (int[]){-1, -1, -1});
    expect_irqs(IFINDEX, (int[]){FIRST_IRQ, -1, -1});
}

static void the_kernel_is_believed_before_the_names(void **state)
{
    (void)state;
    kernel_tells = true;
    link_hardware(FUNCTION);
    add_interrupt(FIRST_IRQ, "eth1-TxRx-0", true);
    add_interrupt(FIRST_IRQ + 2, "eth1-TxRx-2", true);
    expect_irqs(IFINDEX, (int[]){52, 51, FIRST_IRQ + 2});
}

static void the_effective_affinity_goes_before_the_allowed_one(void **state)
{
    (void)state;
    kernel_tells = true;
    put("70\n", "proc/irq/52/effective_affinity_list");
    put("0-127\n", "proc/irq/52/smp_affinity_list");
    put("\n", "proc/irq/51/effective_affinity_list");
    put("1-2,5,1023-4000\n", "proc/irq/51/smp_affinity_list");
    expect_irqs(IFINDEX, (int[]){52, 51, -1});
    assert_true(CPU_COUNT(&found[0].cpus) == 1 && CPU_ISSET(70, &found[0].cpus));
    assert_true(CPU_COUNT(&found[1].cpus) == 4 && CPU_ISSET(5, &found[1].cpus));
    assert_int_equal(CPU_COUNT(&found[2].cpus), 0);
}

int main(void)
{
#define IN_A_TREE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_as_drivers_write_them),
        IN_A_TREE(virtio_has_its_interrupts_one_level_up),
        IN_A_TREE(a_namesake_is_not_taken_for_the_device),
        IN_A_TREE(the_kernel_is_believed_before_the_names),
        IN_A_TREE(the_effective_affinity_goes_before_the_allowed_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
