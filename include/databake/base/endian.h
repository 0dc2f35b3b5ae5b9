/* Little-endian fields of on-disk structures, the same on every machine. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef uint8_t le16[2];
typedef uint8_t le32[4];
typedef uint8_t le64[8];

#define LE_GET(field) le_get(field, sizeof(field))
#define LE_SET(field, value) le_set(field, sizeof(field), value)

static inline uint64_t le_get(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | bytes[size];
	return value;
}

static inline void le_set(uint8_t *bytes, size_t size, uint64_t value)
{
	for (size_t i = 0; i < size; i++, value >>= 8)
		bytes[i] = (uint8_t)value;
}
