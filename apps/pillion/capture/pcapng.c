/* SPDX-License-Identifier: MIT */
#include "pillion/capture/pcapng.h"

#include "pillion/interface.h"

enum block_type {
    SECTION_HEADER = 0x0a0d0d0a,
    INTERFACE_DESCRIPTION = 1,
    INTERFACE_STATISTICS = 5,
    ENHANCED_PACKET = 6,
};

enum option_code {
    END_OF_OPTIONS = 0,
    SHB_USERAPPL = 4,
    IF_NAME = 2,
    IF_DESCRIPTION = 3,
    IF_TSRESOL = 9,
    EPB_FLAGS = 2,
    EPB_DROPCOUNT = 4,
    ISB_STARTTIME = 2,
    ISB_ENDTIME = 3,
    ISB_IFRECV = 4,
    ISB_IFDROP = 5,
    ISB_USRDELIV = 8,
};

enum {
    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    LINKTYPE_ETHERNET = 1,
    NANOSECONDS = 9,
    INBOUND = 1,
    OUTBOUND = 2,
};

/* Every text that goes in is short and of bounded length. */
struct options {
    size_t size;
    uint8_t bytes[256];
};

static size_t padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

static void add(struct options *options, enum option_code code, const void *value, size_t size)
{
    uint16_t header[] = {code, (uint16_t)size};
    uint8_t *at = options->bytes + options->size;
    memcpy(at, header, sizeof(header));
    memcpy(at + sizeof(header), value, size);
    options->size += sizeof(header) + padded(size);
}

static void add_time(struct options *options, enum option_code code, uint64_t time)
{
    add(options, code, (uint32_t[]){time >> 32, (uint32_t)time}, sizeof(time));
}

static void write_block(FILE *file, enum block_type type, const void *fields, size_t fields_size,
                        const void *data, size_t data_size, struct options *options)
{
    add(options, END_OF_OPTIONS, "", 0);
    uint32_t head[] = {type,
                       3 * sizeof(uint32_t) + fields_size + padded(data_size) + options->size};
    fwrite_unlocked(head, 1, sizeof(head), file);
    fwrite_unlocked(fields, 1, fields_size, file);
    fwrite_unlocked(data, 1, data_size, file);
    fwrite_unlocked(&(uint32_t){0}, 1, padded(data_size) - data_size, file);
    fwrite_unlocked(options->bytes, 1, options->size, file);
    fwrite_unlocked(&head[1], 1, sizeof(head[1]), file);
}

void pcapng_begin(FILE *file)
{
    static const char application[] = "pillion " PILLION_VERSION;
    const struct {
        uint32_t magic;
        uint16_t major, minor;
        int64_t length;
    } fields = {BYTE_ORDER_MAGIC, 1, 0, -1};
    struct options options = {0};
    add(&options, SHB_USERAPPL, application, strlen(application));
    write_block(file, SECTION_HEADER, &fields, sizeof(fields), "", 0, &options);
}

void pcapng_interface(FILE *file, const char *device, const struct source *source)
{
    const struct {
        uint16_t link_type, reserved;
        uint32_t snap_length;
    } fields = {LINKTYPE_ETHERNET, 0, source->snap_length};
    struct options options = {0};
    char title[PROGRAM_TITLE_SIZE];
    char description[PROGRAM_TITLE_SIZE + 32];

    snprintf(description, sizeof(description), "%s, started by user %u",
             program_title(&source->program, title), source->program.starter);
    add(&options, IF_NAME, device, strlen(device));
    add(&options, IF_DESCRIPTION, description, strlen(description));
    add(&options, IF_TSRESOL, &(uint8_t){NANOSECONDS}, 1);
    write_block(file, INTERFACE_DESCRIPTION, &fields, sizeof(fields), "", 0, &options);
}

void pcapng_frame(FILE *file, const struct source *source, const struct capture_record *record,
                  const uint8_t *frame)
{
    const uint32_t fields[] = {source->number, record->time >> 32, (uint32_t)record->time,
                               record->kept, record->length};
    struct options options = {0};
    add(&options, EPB_FLAGS, &(uint32_t){record->is_outgoing ? OUTBOUND : INBOUND}, 4);
    if (record->lost_before)
        add(&options, EPB_DROPCOUNT, &record->lost_before, sizeof(record->lost_before));
    write_block(file, ENHANCED_PACKET, fields, sizeof(fields), frame, record->kept, &options);
}

void pcapng_statistics(FILE *file, const struct source *source, struct source_totals totals)
{
    uint64_t now = capture_clock();
    const uint32_t fields[] = {source->number, now >> 32, (uint32_t)now};
    struct options options = {0};
    add_time(&options, ISB_STARTTIME, source->started_at);
    add_time(&options, ISB_ENDTIME, now);
    add(&options, ISB_IFRECV, &totals.seen, sizeof(totals.seen));
    add(&options, ISB_IFDROP, &totals.lost, sizeof(totals.lost));
    add(&options, ISB_USRDELIV, &source->captured, sizeof(source->captured));
    write_block(file, INTERFACE_STATISTICS, fields, sizeof(fields), "", 0, &options);
}
