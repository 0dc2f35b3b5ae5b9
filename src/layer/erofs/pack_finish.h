/*
 * This is the EROFS packer's last step. It writes the inodes and directories after the content, and the superblock
 * before it.
 */
#pragma once

#include "../packed_times.h"
#include "databake/layer/packer.h"
#include "pack_store.h"

/* As a packer's finish(). */
bool packed_content_finish(struct packed_content *content, const struct packed_times *times,
			   struct entry *const *members, const uint32_t *files, size_t count, struct packed *result,
			   struct error *err);
