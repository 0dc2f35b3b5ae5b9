/*
 * A web server may compress a file in transit, or label it as a web page. These functions tell that from a response.
 * Any thread may call.
 */
#pragma once

#include "databake/net/http.h"

/* The compression that Content-Encoding names ("gzip", "br", "zstd", "deflate" or "compress"), or NULL. Static. */
const char *coding_of(const struct http_response *response);
/* Whether a file of this name is expected to be compressed that way itself. */
bool coding_suits_name(const char *coding, const char *name);
/* Unpacks as much of the start of a gzip stream as it can, and returns the number of bytes. */
size_t coding_peek_gzip(const void *packed, size_t packed_size, void *out, size_t out_size);

bool coding_says_html(const struct http_response *response);
