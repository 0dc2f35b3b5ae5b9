/*
 * A link is one file on a web server. One thread first probes it, to learn its size, name and version. Then any thread
 * may read it, and a read fails if the version has changed.
 */
#pragma once

#include "../common/checksum.h"
#include "databake/source/source.h"

/* Owns its texts. */
struct link {
	char *url;
	char *name;            /* NULL until the probe has chosen one */
	struct digest *sha256; /* or NULL */
	unsigned line;         /* in a link list */
	bool foreign;          /* on another server than the one that the credentials in --header are meant for */

	/* Set by the probe. */
	uint64_t size; /* as sent, or SIZE_UNKNOWN */
	bool ranges, refuses_ranges, says_html, unframed;
	bool in_one_piece;  /* nothing would show that two ranges are of different files, so every read starts at byte 0
			     */
	bool gunzip;        /* the server compresses it in transit */
	const char *coding; /* as coding_of() */
	char *etag;         /* a strong one, or NULL */
	char *weak_etag;    /* where nothing better shows that two ranges are of different files */
	char *modified;
	char *target;       /* where it redirects, if reads should go straight there; or NULL */
	const char *ending; /* such as ".zip", if the name lacks that of the archive that the server sends; or NULL */
	struct checksum checksum; /* that the probe offered for the whole file */
	uint64_t version;
	bool is_settling;          /* the version holds only after remote_await_settling() */
	uint64_t pin;              /* for a lock file: whatever validator there is, even one too weak for `version` */
	uint64_t identity;         /* for a lock file too: what picks the file, and its first bytes */
	struct scratch_file *kept; /* the whole reply, if the link works only once; or NULL */
	bool unversioned;          /* its ETag and Last-Modified change while the file does not */
	bool unpinned;             /* neither would show every change */
};
void link_release(struct link *link);

struct links {
	struct link *items;
	size_t count, capacity;
};
void links_release(struct links *links);

struct link_access {
	struct http_client *http;
	const struct strings *headers;
	bool anonymous; /* netrc is not read */
	bool allow_html;
	bool no_netrc_default;
	unsigned max_requests; /* to one host at a time */
	struct scratch *scratch;
};

/* What the first link of a server has shown. Starts zeroed. */
struct server_habits {
	bool is_known; /* If it is false, a probe finds the others out. */
	bool links_work_once, validators_vary;
};

/* Asks for the first bytes. `refused` tells a server's answer from a failure to get one. Errors name the URL. */
bool link_probe(struct link *link, const struct link_access *access, struct server_habits *habits, bool *refused,
		struct error *err);
/*
 * As source_ops.open. The link and the access outlive the reader. `hashed` says that the caller checks these very bytes
 * against a SHA-256, so mirrors may differ in their ETags and times.
 */
struct reader *link_open(const struct link *link, const struct link_access *access, bool hashed, uint64_t offset,
			 uint64_t length, struct error *err);
/* Fails unless the file is still there, and still empty. */
bool link_check_empty(const struct link *link, const struct link_access *access, struct error *err);
