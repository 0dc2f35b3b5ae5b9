/* Reflected CRCs of up to 64 bits that start from ones and end inverted. Any thread may call. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CRC32C_POLYNOMIAL 0x82f63b78

/* `size` is in bytes. The caller frees the table. */
struct crc_table *crc_table_make(uint64_t polynomial, size_t size);
/* The CRC of what gave `crc`, followed by the data. That of nothing is 0. */
uint64_t crc_add(const struct crc_table *table, uint64_t crc, const void *data, size_t size);
