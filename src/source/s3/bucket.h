/*
 * A bucket makes signed requests to one S3 or OSS bucket. It follows the bucket to its region and renews keys. Any
 * thread may call.
 */
#pragma once

#include "databake/source/source.h"
#include "page.h"
#include "route.h"

/* Takes over `route`, which has been parsed, and reads the profiles. The options and context outlive the bucket. */
struct bucket *bucket_open(struct route *route, const struct source_options *options,
			   const struct source_context *context, struct error *err);
void bucket_close(struct bucket *bucket);
DEFINE_AUTO(bucket, bucket_close)

/* Fills an empty page with the keys under `prefix` that follow `token`, which may be NULL. */
bool bucket_list(struct bucket *bucket, const char *prefix, const char *token, unsigned maximum, struct s3_page *page,
		 struct error *err);
/* Sets size and etag for object->key. An absent object is ERROR_MISSING, or `denied` to those who may not list it. */
bool bucket_stat(struct bucket *bucket, struct s3_object *object, bool *denied, struct error *err);
/* Fails unless the object is still there, and still empty. */
bool bucket_check_empty(struct bucket *bucket, const struct s3_object *object, struct error *err);
/* What tells this bucket from one of the same name on another server. Before any request. The caller frees it. */
char *bucket_place(const struct bucket *bucket);
/* Reads a range of the version that has object->etag. Copies what it needs of `object`. */
struct reader *bucket_read(struct bucket *bucket, const struct s3_object *object, uint64_t offset, uint64_t length,
			   struct error *err);
/* Takes `content`, the whole of that version put together from ranges, and checks the server's checksum at its end. */
struct reader *bucket_check(struct bucket *bucket, const struct s3_object *object, struct reader *content);
