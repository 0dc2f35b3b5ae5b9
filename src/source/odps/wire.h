/*
 * This module decodes the protobuf numbers and strings of a tunnel stream, and computes the checksum over them. One
 * thread at a time may use a stream.
 */
#pragma once

#include "databake/io/reader.h"

/* Of a row's text, and so of any value in it. */
#define ROW_LIMIT (256 * MiB)

/* A stream that ends early or is malformed gives ERROR_DAMAGED. The input's own errors are passed on. */
struct wire {
	struct reader *input;
	struct crc_table *table;
	uint32_t crc;
	const uint8_t *at, *end;
	struct buffer joined;
	uint8_t block[64 * KiB];
};

/* Takes `input`. */
void wire_start(struct wire *wire, struct reader *input);
void wire_release(struct wire *wire);

bool wire_varint(struct wire *wire, uint64_t *value, struct error *err);
bool wire_zigzag(struct wire *wire, int64_t *value, struct error *err);
bool wire_flag(struct wire *wire, bool *value, struct error *err);
/* Adds the bytes to the checksum. They hold until the next read. NULL on failure. */
const void *wire_bytes(struct wire *wire, uint64_t size, struct error *err);
/* Adds the low `size` bytes of a number to the checksum. */
void wire_sum(struct wire *wire, uint64_t value, size_t size);
/* Returns false. */
bool wire_malformed(const char *what, struct error *err);
