/* Mounts that only one tree of processes sees. The kernel removes them when its last process ends, however that does.
 */
#pragma once

#include "databake/base/error.h"

/*
 * Moves the process, which must have one thread, to a mount namespace of its own, which still gets the machine's later
 * mounts. Without root that takes a user namespace, in which only the process's own user and group are known. Where the
 * system allows neither, it fails and changes nothing.
 */
bool private_mounts_enter(struct error *err);
