/* SPDX-License-Identifier: MIT */
#include "pillion/capture/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "pillion/interface.h"

enum {
    PATIENCE_MS = 5000,
    BUSY_ATTEMPTS = 20,
};

/* Returns the descriptor. The pages are ours, so they count against no limit of the program's. */
static int make_memory(struct source *source, size_t size)
{
    int descriptor = memfd_create("pillion-capture", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0)
        return -errno;
    void *memory = MAP_FAILED;
    if (fallocate(descriptor, 0, 0, (off_t)size) == 0 &&
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor, 0);
    if (memory == MAP_FAILED) {
        close(descriptor);
        return -ENOMEM;
    }
    source->memory = memory;
    source->memory_size = size;
    return descriptor;
}

static int ask(struct source *source, struct capture_request *request, int memory)
{
    struct capture_reply answer = {0};
    struct control_message question = {
        .data = request,
        .size = sizeof(*request) + request->instruction_count * sizeof(*request->instructions),
        .descriptor_count = 1,
        .descriptors = {memory},
    };
    int error = -EAGAIN;
    for (int attempt = 0; attempt < BUSY_ATTEMPTS && error == -EAGAIN; attempt++) {
        struct control_message reply = {.data = &answer, .size = sizeof(answer)};
        error = control_ask(source->connection, "capture", &question, &reply, PATIENCE_MS);
        if (!error)
            control_close_descriptors(&reply);
    }
    if (error)
        return error;
    if (answer.ring_count == 0 ||
        capture_ring_size(source->memory_size, answer.ring_count) < CAPTURE_MIN_RING)
        return -EBADMSG;

    source->rings = calloc(answer.ring_count, sizeof(*source->rings));
    if (!source->rings)
        return -ENOMEM;
    size_t ring_size = capture_ring_size(source->memory_size, answer.ring_count);
    source->ring_count = answer.ring_count;
    source->capacity = ring_size - sizeof(struct capture_ring);
    for (uint32_t i = 0; i < source->ring_count; i++)
        source->rings[i].ring = (struct capture_ring *)((char *)source->memory + i * ring_size);
    return 0;
}

int source_open(struct source *source, struct capture_request *request, size_t memory_size)
{
    source->snap_length = request->snap_length;
    source->started_at = capture_clock();
    source->connection = control_connect(&source->program, PATIENCE_MS);
    int memory = source->connection < 0 ? source->connection : make_memory(source, memory_size);
    int error = memory < 0 ? memory : ask(source, request, memory);
    if (memory >= 0)
        close(memory);
    if (error)
        source_close(source);
    return error;
}

void source_report(const struct source *source, int error)
{
    char title[PROGRAM_TITLE_SIZE];
    program_title(&source->program, title);
    if (error == -EUSERS)
        log_line("%s: it allows %d captures at once: end one", title, CAPTURE_MAX_AT_ONCE);
    else if (error == -ENOBUFS)
        log_line("%s: each of its workers needs %d KiB: raise --buffer", title,
                 CAPTURE_MIN_RING >> 10);
    else if (error == -ENOMEM)
        log_line("%s: no memory for the frames: lower --buffer, or raise `ulimit -v` and `-f`",
                 title);
    else if (error == -EAGAIN || error == -EALREADY)
        log_line("%s: a worker is stuck inside the library: see whether the program's log is "
                 "blocked, as by a full pipe",
                 title);
    else if (error == -EINVAL)
        log_line("%s: it refuses the filter: leave out what needs a loop, such as protochain",
                 title);
    else
        program_report(&source->program, error);
}

void source_hang_up(struct source *source)
{
    if (source->connection >= 0)
        close(source->connection);
    source->connection = -1;
}

void source_close(struct source *source)
{
    source_hang_up(source);
    if (source->memory)
        munmap(source->memory, source->memory_size);
    free(source->rings);
    source->memory = NULL;
    source->rings = NULL;
    source->ring_count = 0;
}

uint64_t source_look(struct source *source, uint64_t now)
{
    uint64_t settled = now;
    for (uint32_t i = 0; i < source->ring_count; i++) {
        struct ring_reader *reader = &source->rings[i];
        if (!atomic_load(&reader->ring->is_writing) || source->connection < 0)
            reader->settled = now;
        reader->written = atomic_load(&reader->ring->written);
        settled = min_u64(settled, reader->settled);
    }
    /* A program that was stopped in the middle of a batch must not hold up the others for ever. */
    return settled + SECOND < now ? now - SECOND : settled;
}

static void read_head(struct source *source, struct ring_reader *reader)
{
    struct capture_record *head = &reader->head;
    uint64_t waiting = reader->written - reader->read;
    if (waiting == 0)
        return;
    capture_ring_get(reader->ring, source->capacity, reader->read, head, sizeof(*head));
    reader->has_head = waiting <= source->capacity && sizeof(*head) + head->kept <= waiting &&
                       head->kept > 0 && head->kept <= min_u32(head->length, source->snap_length) &&
                       head->length <= CAPTURE_MAX_SNAP_LENGTH;
    source->is_corrupt |= !reader->has_head;
}

struct ring_reader *source_earliest(struct source *source)
{
    struct ring_reader *earliest = NULL;
    for (uint32_t i = 0; i < source->ring_count && !source->is_corrupt; i++) {
        struct ring_reader *reader = &source->rings[i];
        if (!reader->has_head)
            read_head(source, reader);
        if (reader->has_head && (!earliest || reader->head.time < earliest->head.time))
            earliest = reader;
    }
    return source->is_corrupt ? NULL : earliest;
}

void source_take(struct source *source, struct ring_reader *reader, uint8_t *frame)
{
    reader->read += sizeof(reader->head);
    capture_ring_get(reader->ring, source->capacity, reader->read, frame, reader->head.kept);
    reader->read += reader->head.kept;
    reader->has_head = false;
    atomic_store_explicit(&reader->ring->read, reader->read, memory_order_release);
    source->captured++;
}

struct source_totals source_totals(const struct source *source)
{
    struct source_totals totals = {0};
    for (uint32_t i = 0; i < source->ring_count && !source->is_corrupt; i++) {
        totals.seen += atomic_load(&source->rings[i].ring->seen);
        totals.lost += atomic_load(&source->rings[i].ring->lost);
    }
    return totals;
}
