/* SPDX-License-Identifier: MIT */
/* Public feeds list private ranges on purpose, and so may list the host's own. */
#ifndef PILLION_BLOCK_OWN_NETWORK_H
#define PILLION_BLOCK_OWN_NETWORK_H

#include "pillion/block/editor.h"

/*
 * Call it before the change. Warns of the request's entries that cover a subnet or a gateway of
 * the interface, and has the editor refuse if one of them needs --force and lacks it.
 */
void own_network_check(struct editor *editor);

#endif
