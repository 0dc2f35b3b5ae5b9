/* Auth files and signatures hold their bytes as base64. Any thread may call. */
#pragma once

#include "databake/base/buffer.h"

/* Fills an empty buffer. False unless the text, of less than 2 GiB, is standard base64 with its padding. */
bool base64_decode(struct buffer *out, const char *text);
