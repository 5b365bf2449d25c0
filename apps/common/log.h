/* SPDX-License-Identifier: MIT */
/* Messages on standard error: one line each, whatever bytes they quote. */
#ifndef COMMON_LOG_H
#define COMMON_LOG_H

/* The name that starts every line. Set it before any thread starts. */
void log_set_program(const char *name);

/* Control characters are written as \xNN. A message is cut after 2 KiB. Any thread may call it. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

#endif
