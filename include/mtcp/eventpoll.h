/* SPDX-License-Identifier: MIT */
/* Private in mTCP, but its port of lighttpd includes it. */
#ifndef EVENTPOLL_H
#define EVENTPOLL_H

#include "mtcp_api.h"
#include "mtcp_epoll.h"

#endif
