/* SPDX-License-Identifier: MIT */
/* Keeps libbpf from printing while this thread calls it. */
#pragma once

enum {
    KERNEL_REMARK_SIZE = 160
};

/* The explanation that the kernel sent with a netlink error, or an empty string. */
struct kernel_remark {
    char text[KERNEL_REMARK_SIZE];
    char warning[KERNEL_REMARK_SIZE]; /* libbpf's own first one */
};

/* Not nested. Other threads' messages still reach the application's callback. */
void quiet_begin(void);
/* Restores that callback. libbpf tells of a kernel's remark only by printing, so it ends here. */
struct kernel_remark quiet_end(void);
