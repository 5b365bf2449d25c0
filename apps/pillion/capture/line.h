/* SPDX-License-Identifier: MIT */
/* A frame as one line of text. None of its payload is shown. */
#ifndef PILLION_CAPTURE_LINE_H
#define PILLION_CAPTURE_LINE_H

#include <stdio.h>

#include "capture/ring.h"

/* It needs the whole frame. */
void line_print(FILE *file, const struct capture_record *record, const uint8_t *frame);

#endif
