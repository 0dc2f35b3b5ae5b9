/* SHA-256's block function for two streams at once. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Advances both states by `blocks` blocks of 64 bytes. False, with nothing done, on a processor without SHA-NI. */
bool sha256_pair_blocks(uint32_t a[8], const uint8_t *a_data, uint32_t b[8], const uint8_t *b_data, size_t blocks);
