/* The sources that speak HTTP share these functions for --header, ETags and versions. Any thread may call. */
#pragma once

#include "databake/base/text.h"
#include "databake/cloud/tokens.h"
#include "databake/net/url.h"
#include "databake/source/source.h"

/* 64 hex digits, perhaps after "sha256:". */
bool remote_parse_sha256(struct digest *digest, const char *text);
/* Checks the spelling of --header and --sha256. Failures are ERROR_USAGE, and never show a header's value. */
bool remote_check_options(const struct source_options *options, struct error *err);
/* Names the source in an error from listing it. Returns false. */
bool remote_name_source(const struct source *source, struct error *err);
/* Adds one line that remote_check_options() has passed. */
void remote_add_header(struct http_request *request, const char *line);
void remote_add_headers(struct http_request *request, const struct strings *lines);
/* Whether a header may hold a credential, as all may but a few that are known. */
bool remote_is_credential(const char *line);
/* The scheme, host and port of a URL, fit for messages. The caller frees it. */
char *remote_server_of(const char *text);
/* Whether `url` is on the server that a --header-host names. */
bool remote_is_header_host(const char *header_host, const char *url);
/* A hash of the headers that may pick a file. Those that only say who asks are left out. */
uint64_t remote_headers_hash(const struct strings *lines);

/* Whether an ETag will differ after another write. */
enum etag_trust {
	ETAG_TRUSTED,
	ETAG_SETTLING, /* trusted, if nothing is read before remote_await_settling() */
	ETAG_UNTRUSTED,
};
/* Either time is -1 when the server does not give it. */
enum etag_trust remote_etag_trust(const char *etag, uint64_t size, time_t modified, time_t now);
bool remote_await_settling(struct error *err);
bool remote_etag_is_hash(const char *etag);
/* An entry's version from the evidence for it. Never 0. */
uint64_t remote_version(const char *format, ...) PRINTF_LIKE(1, 2);
/*
 * As source.check_unchanged, for a source whose reads do the checking: `check` gets each empty file, as none is read.
 */
bool remote_check_empty_files(struct entry *const *entries, size_t count, entry_check *check, struct error *err);
/* Whether a read takes in a file from its first byte to its last. */
bool remote_reads_whole(const struct entry *entry, uint64_t offset, uint64_t length);
