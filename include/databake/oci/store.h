/*
 * A store holds the blobs, manifests and tags of images. It is one repository of a registry, or one OCI layout on disk.
 * The caller owns it, and any thread may call. Network faults are retried before a call fails.
 */
#pragma once

#include <sys/uio.h>

#include "databake/base/environment.h"
#include "databake/base/report.h"
#include "databake/io/reader.h"
#include "databake/io/scratch.h"
#include "databake/oci/manifest.h"
#include "databake/oci/reference.h"
#include "databake/oci/store_credentials.h"

struct http_client;
struct store;

/* Copied by store_open(); what it points at outlives the store. */
struct store_options {
	struct report *report;
	struct http_client *http;
	struct scratch *scratch; /* for registries that want a digest first; may be NULL when all digests are known */
	bool plain_http;
	/* The one host that may see DATABAKE_USERNAME and DATABAKE_PASSWORD, where a command talks to several. NULL:
	 * any. */
	const char *credentials_host;
	uint64_t chunk_size; /* 0 lets the registry's answers decide */
	/* NULL: the credentials are looked for in `environment`, and in the files and helpers that it leads to. */
	struct store_credentials *credentials;
	const struct environment *environment;
	/* May be NULL. It has containerd's hosts.toml files, and blobs are read through the mirrors that those name. */
	const char *hosts_dir;
	/* May be NULL. Gives a manifest that was kept earlier and has that digest, so that the store is not asked. */
	bool (*find_manifest)(void *context, const struct reference *repository, const struct digest *digest,
			      struct document *manifest);
	void *find_context;
};

/* Makes no request. The reference's tag and digest are ignored. */
struct store *store_open(const struct reference *reference, const struct store_options *options, struct error *err);
/* A layout that store_check_write() made and that holds nothing is removed again. */
void store_close(struct store *store);
DEFINE_AUTO(store, store_close)
const struct reference *store_reference(const struct store *store);

/* Proves that a push would be taken, before any data is read, and publishes nothing. Makes a missing layout. */
bool store_check_write(struct store *store, struct error *err);

/* What the registry is known to refuse; 0 where nothing is known. */
struct store_limits {
	const char *name; /* such as "GHCR" */
	uint64_t blob_size;
	unsigned layers;
};
/* A registry that is known only by its challenge has none before its first request. */
struct store_limits store_limits(const struct store *store);

/* A blob that can be made again from its first byte, as a failed upload needs. */
struct blob_maker {
	/* One reader is open at a time. An error from it ends the upload, and is never retried by the store. */
	struct reader *(*open)(struct blob_maker *self, struct error *err);
	uint64_t size;
	/* The maker hashes, the store does not. Set beforehand, or by the time a reader has returned 0. */
	bool has_digest;
	struct digest digest;
};

/*
 * Stores the blob through whatever faults can be overcome, and adds its size to `uploaded_bytes`. Does not ask first.
 */
bool store_put_blob(struct store *store, struct blob_maker *maker, struct error *err);
/* Stores a small blob unless it is there. */
bool store_put_bytes(struct store *store, const struct descriptor *blob, const void *data, struct error *err);
/*
 * Whether the blob is served, which takes a read of its first byte: a registry's HEAD may affirm a blob that was
 * collected, and deny one that a cache would fetch. Where the credentials may not read blobs, HEAD has to do.
 */
bool store_has_blob(struct store *store, const struct descriptor *blob, bool *present, struct error *err);
/* The same by HEAD alone. It is cheaper, and only a hint. */
bool store_lists_blob(struct store *store, const struct descriptor *blob, bool *present, struct error *err);
/* Makes `to` hold the blob: it is there, or is mounted, or is copied and checked. Counts its size in `done_bytes`. */
bool store_copy_blob(struct store *to, struct store *from, const struct descriptor *blob, struct error *err);
/* A range (SIZE_UNKNOWN: the rest) in one request, resumed after faults. The bytes are not checked. */
struct reader *store_read_blob(struct store *store, const struct descriptor *blob, uint64_t offset, uint64_t length,
			       struct error *err);
/*
 * The same for one of many small ranges that a reader waits for. Faults are retried up to the clock_seconds() `until`,
 * and then stay ERROR_TRANSIENT. A redirect is remembered while it works. A registry that ignores Range is an error.
 */
struct reader *store_read_range(struct store *store, const struct descriptor *blob, uint64_t offset, uint64_t length,
				double until, struct error *err);

/*
 * A range that is fetched in the background. Its callbacks run on a thread of the store, with no lock held. They may
 * start other ranges, but must not wait for the network or close the store.
 */
struct store_range {
	const struct descriptor *blob;
	uint64_t offset;
	const struct iovec *parts; /* The bytes land here, in order. */
	size_t part_count;
	/* May be NULL. The first `size` bytes are in place, and will not be written again. */
	void (*progress)(struct store_range *self, uint64_t size);
	/* Called once, and last, so it may free the range. `failure` is NULL when all the bytes are there. */
	void (*done)(struct store_range *self, const struct error *failure);
};
/*
 * Never waits. The range runs in the caller's cancellation scope; keep that, the range and the store until done(). Only
 * a slow reply is tried again. False when nothing was started, as when a token is due: use store_read_range() then.
 */
bool store_start_range(struct store *store, struct store_range *range);
/* Says that bytes which were just read are wrong. True when a mirror is now passed over, so that they may come right.
 */
bool store_report_damage(struct store *store);
/* How long a reader of ranges should wait for this store to come back. */
double store_retry_timeout(const struct store *store);
/* A whole blob of at most `limit` bytes, checked against its digest. */
bool store_get_bytes(struct store *store, const struct descriptor *blob, size_t limit, struct buffer *out,
		     struct error *err);

/*
 * `name` is a tag or "sha256:...", which is then checked. An absent manifest, repository or layout is ERROR_MISSING.
 * So is a 403 to credentials that may push, with EACCES unless the list of tags shows that the tag is absent.
 */
bool store_get_manifest(struct store *store, const char *name, struct document *manifest, struct error *err);
/*
 * Makes the store serve it under its digest and, unless NULL, the tag; in a layout all that it names is on disk by
 * then. What is there already is not written, so an immutable tag is no obstacle. A manifest with a `subject` becomes
 * findable by store_referrers(), through the fallback tag where there is no API. A refusal for lack of something that
 * it names is ERROR_MISSING.
 */
bool store_put_manifest(struct store *store, const char *tag, const struct document *manifest, struct error *err);

struct removal {
	const char *tag; /* that names the manifest; NULL if none should */
	struct digest digest;
	bool removed; /* set when the tag is gone or, without one, the manifest */
};
/*
 * Removes the tags, and each manifest unless some other tag names it. To know that, all tags are looked up, once for
 * each call. Many registries refuse, so this does what it can.
 */
void store_remove(struct store *store, struct removal *removals, size_t count);

/* A layout notes from which repository each tag came, until the tag moves; a registry does not. A new text, or NULL. */
char *store_get_origin(struct store *store, const char *tag);
bool store_set_origin(struct store *store, const char *tag, const char *origin, struct error *err);

/* A new array of the descriptors, with their annotations, of that type (NULL: any) that refer to `subject`. NULL on
 * failure. */
json_t *store_referrers(struct store *store, const struct digest *subject, const char *artifact_type,
			struct error *err);
/* The index that is kept under a fallback tag for these descriptors. */
void referrers_list(struct document *index, json_t *entries);
bool store_list_tags(struct store *store, struct strings *tags, struct error *err);
/* The catalog of a registry. */
bool store_list_repositories(const char *host, const struct store_options *options, struct strings *repositories,
			     struct error *err);
