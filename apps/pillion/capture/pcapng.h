/* SPDX-License-Identifier: MIT */
/* Writes pcapng (draft-ietf-opsawg-pcapng), in host order. Each program is one of its interfaces.
 */
#ifndef PILLION_CAPTURE_PCAPNG_H
#define PILLION_CAPTURE_PCAPNG_H

#include <stdio.h>

#include "pillion/capture/source.h"

/* Errors show in the stream. */
void pcapng_begin(FILE *file);
void pcapng_interface(FILE *file, const char *device, const struct source *source);
void pcapng_frame(FILE *file, const struct source *source, const struct capture_record *record,
                  const uint8_t *frame);
void pcapng_statistics(FILE *file, const struct source *source, struct source_totals totals);

#endif
