#include "runtime/queues.h"

#include "runtime/stack.h"

#include <errno.h>
#include <sys/random.h>

static int choose_range(struct pillion *stack, const struct pillion_options *options)
{
    const char *name = stack->device.name;
    unsigned present = device_receive_queues(name);
    uint64_t end =
        options->queue_count ? (uint64_t)options->first_queue + options->queue_count : present;

    if (options->first_queue > 0 && options->queue_count == 0) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "`first_queue` is set, but `queue_count` is not: set both, or neither");
        return -EINVAL;
    }
    if (end > present) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "%s has no queue %llu, since its last is %u: choose other queues, or add some "
                  "with `ethtool -L`",
                  name, (unsigned long long)end - 1, present - 1);
        return -ERANGE;
    }
    if (end > PIPELINE_MAX_QUEUES) {
        stack_log(stack, PILLION_LOG_ERROR, "%s has %u queues: set at most %d with `ethtool -L`",
                  name, present, PIPELINE_MAX_QUEUES);
        return -ERANGE;
    }
    stack->first_queue = options->first_queue;
    stack->queue_count = (unsigned)end - options->first_queue;
    stack->plan.is_range = options->queue_count > 0;
    return 0;
}

static int choose_owners(struct pillion *stack)
{
    struct owners *owners = &stack->owners;
    owners->workers = stack->worker_count;
    owners->first_queue = stack->first_queue;
    owners->queue_count = stack->queue_count;
    if (getentropy(&owners->key, sizeof(owners->key)) < 0) {
        int error = -errno;
        stack_log(stack, PILLION_LOG_ERROR, "cannot get a random key: %s", strerror(-error));
        return error;
    }
    /* A lone worker with every queue has nothing to choose. */
    if ((stack->worker_count > 1 || stack->plan.is_range) &&
        device_read_rss(stack->device.name, &owners->rss))
        owners_follow_rss(owners);
    return 0;
}

int queues_plan(struct pillion *stack, const struct pillion_options *options)
{
    int error = choose_range(stack, options);
    return error ? error : choose_owners(stack);
}
