/* SPDX-License-Identifier: MIT */
#include "xdp/quiet.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* libbpf has one callback for the process and gives it no context, so this state is global. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pthread_t quiet_thread;
static _Atomic libbpf_print_fn_t previous_callback;
static struct kernel_remark remark;

__attribute__((format(printf, 2, 0))) static int intercept(enum libbpf_print_level level,
                                                           const char *format, va_list arguments)
{
    static const char prefix[] = "libbpf: Kernel error message: ";
    const size_t prefix_length = sizeof(prefix) - 1;

    if (!pthread_equal(pthread_self(), quiet_thread)) {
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
    pthread_mutex_lock(&lock);
    quiet_thread = pthread_self();
    remark = (struct kernel_remark){0};
    previous_callback = libbpf_set_print(intercept);
}

struct kernel_remark quiet_end(void)
{
    const struct kernel_remark result = remark;

    libbpf_set_print(previous_callback);
    pthread_mutex_unlock(&lock);
    return result;
}
