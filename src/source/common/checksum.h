/*
 * This module reads the checksums that servers send in headers, and checks the data against them. Any thread may call.
 */
#pragma once

#include "databake/base/digest.h"
#include "databake/net/http.h"

enum checksum_kind {
	CHECKSUM_NONE,
	CHECKSUM_SHA256,
	CHECKSUM_SHA1,
	CHECKSUM_GIT_BLOB,
	CHECKSUM_MD5,
	CHECKSUM_CRC32,
	CHECKSUM_CRC32C,
	CHECKSUM_CRC64_NVME,
	CHECKSUM_CRC64_ECMA,
};

#define SHA1_SIZE 20

struct checksum {
	enum checksum_kind kind;
	struct digest value; /* big-endian, then zeros */
};

/* From base64, or hex. It is CHECKSUM_NONE for a text of another length. */
struct checksum checksum_parse(enum checksum_kind kind, const char *text);
/* The strongest that the headers give for the whole resource. An ETag is never taken for one. */
struct checksum checksum_offered(const struct http_response *response);
/* Takes `content`, which may be NULL, and fails at its end unless it matched. Only a git blob needs the `size`. */
struct reader *checksum_reader(struct reader *content, const struct checksum *expected, uint64_t size);
