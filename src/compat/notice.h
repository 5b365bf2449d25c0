/* SPDX-License-Identifier: MIT */
/* mTCP's API has no way to say why something failed, so libmtcp writes to standard error. */
#pragma once

/* One line. Anything but printable ASCII is escaped. It leaves errno alone. */
__attribute__((format(printf, 1, 2))) void notice(const char *format, ...);
