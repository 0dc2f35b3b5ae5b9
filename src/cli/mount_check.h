/* `mount --check`. Only the main thread calls it. */
#pragma once

#include "cli.h"

/*
 * `cached` also wants all the data on this machine. `watch` goes on checking until a signal comes, which is no failure,
 * and waits while the cache fills.
 */
bool check_mount(struct invocation *invocation, bool cached, bool watch, struct error *err);
