/* This module parses one page of a bucket's listing. Any thread may call. */
#pragma once

#include "../common/remote.h"
#include "databake/base/buffer.h"
#include <stdint.h>
#include <time.h>

struct s3_object {
	char *key;
	char *etag; /* as listed, or NULL */
	uint64_t size;
	time_t modified; /* 0 when the server does not say */
	enum etag_trust trust;
};

/* One reply to ListObjectsV2. Starts zeroed and owns its texts. */
struct s3_page {
	struct s3_object *items;
	size_t count, capacity;
	char *next_token; /* NULL on the last page */
};
/* Keys come out decoded. A cut or malformed document is ERROR_TRANSIENT, since S3 may send one with status 200. */
bool s3_page_parse(struct s3_page *page, const struct buffer *document, struct error *err);
void s3_page_release(struct s3_page *page);
