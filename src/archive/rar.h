/*
 * These check what libarchive leaves unchecked in a RAR archive: that each volume has its end block, and the CRCs of
 * the members that are not compressed.
 */
#pragma once

#include "volume.h"

/* For version 4. It runs after libarchive, which tells of encryption. */
bool rar_check_blocks(struct volume *volume, struct error *err);
/* For version 5. It runs before libarchive, and also refuses members that libarchive would read wrongly. */
bool rar5_check_blocks(struct volume *volume, struct error *err);

/* A member's content, or the piece of it that one volume has. */
struct rar_piece {
	uint64_t offset, size;
	uint32_t crc;
	bool is_continued, goes_on;
};

/* The last piece of a member has the CRC of the whole, which *crc carries along. */
bool rar_check_crc(struct volume *volume, struct rar_piece piece, uint32_t *crc, struct error *err);
/* Sets the error, and returns false. */
bool rar_refuse_cut(struct error *err);
