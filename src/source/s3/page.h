/* This module parses one reply to ListObjectsV2. Any thread may call. */
#pragma once

#include "../bucket/bucket.h"

/* Keys come out decoded. A cut or malformed document is ERROR_TRANSIENT, since S3 may send one with status 200. */
bool s3_page_parse(struct bucket_page *page, const struct buffer *document, struct error *err);
