/* SPDX-License-Identifier: MIT */
#include "xdp/quiet.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/*
 * libbpf has one callback for the process and gives it no context. The lock is held only to count,
 * since a thread is quiet while the kernel verifies, and another may hold a stack's lock.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned quiet_threads;
static _Atomic libbpf_print_fn_t previous_callback;
static _Thread_local bool is_quiet;
static _Thread_local struct kernel_remark remark;

__attribute__((format(printf, 2, 0))) static int intercept(enum libbpf_print_level level,
                                                           const char *format, va_list arguments)
{
    static const char prefix[] = "libbpf: Kernel error message: ";
    const size_t prefix_length = sizeof(prefix) - 1;

    if (!is_quiet) {
        const libbpf_print_fn_t callback = previous_callback;
        return callback ? callback(level, format, arguments) : 0;
    }
    if (strncmp(format, prefix, prefix_length) == 0) {
        char line[sizeof(prefix) + KERNEL_REMARK_SIZE];
        vsnprintf(line, sizeof(line), format, arguments);
        const char *text = line + prefix_length;
        snprintf(remark.text, sizeof(remark.text), "%.*s", (int)strcspn(text, "\n"), text);
    } else if (level == LIBBPF_WARN && !remark.warning[0]) {
        vsnprintf(remark.warning, sizeof(remark.warning), format, arguments);
    }
    return 0;
}

void quiet_begin(void)
{
    is_quiet = true;
    remark = (struct kernel_remark){0};
    pthread_mutex_lock(&lock);
    if (quiet_threads++ == 0)
        previous_callback = libbpf_set_print(intercept);
    pthread_mutex_unlock(&lock);
}

struct kernel_remark quiet_end(void)
{
    pthread_mutex_lock(&lock);
    if (--quiet_threads == 0)
        libbpf_set_print(previous_callback);
    pthread_mutex_unlock(&lock);
    is_quiet = false;
    return remark;
}
