/*
 * A source is where the files of a dataset come from, such as a directory, a bucket or a Git repository. It is listed
 * once, and then any thread may read its files. Each kind of source is one file or directory in src/source, and one row
 * in kinds.c there.
 */
#pragma once

#include "databake/base/environment.h"
#include "databake/base/report.h"
#include "databake/io/reader.h"
#include "databake/io/scratch.h"
#include "databake/tree/tree.h"

struct http_client;

enum conflict_rule {
	CONFLICT_FAIL,
	CONFLICT_FIRST,
	CONFLICT_LAST,
};

enum unpack_rule {
	UNPACK_LONE, /* only an archive that is the one SOURCE */
	UNPACK_YES,
	UNPACK_NO,
};

enum table_format {
	TABLE_UNSET, /* as TABLE_JSONL */
	TABLE_JSONL,
	TABLE_CSV,
};

/* One SOURCE with its flags, or one item of a recipe's `sources`. Unset texts are NULL. */
struct source_options {
	char *from;
	char *dir; /* what a relative path in these options starts from; NULL is the working directory */

	/* Applied by the build, to every kind of source. */
	char *into;
	struct strings include, exclude;
	struct strings include_from, exclude_from;
	size_t listed_includes,
		listed_excludes; /* how many of the patterns, at their end, were read from those files */
	char *sample;            /* a percentage */
	unsigned seed;
	unsigned strip_components;
	char *path_map;
	int on_conflict; /* enum conflict_rule */
	int unpack;      /* enum unpack_rule */
	unsigned extract;
	bool allow_lfs_pointers;

	/* Applied by the kinds that they concern. */
	bool follow_symlinks;
	char *charset, *sha256;
	struct strings headers;
	char *header_host; /* the one server that gets the credentials among `headers` */
	bool allow_html;
	char *endpoint, *region, *profile;
	bool anonymous;
	char *tunnel_endpoint;
	struct strings columns, binary_columns; /* an item may hold several names, with commas between */
	int table_format;                       /* enum table_format */
	unsigned part_rows;
};

/* What the sources of a build share. It outlives them. */
struct source_context {
	struct report *report;
	struct scratch *scratch;
	struct http_client *http;
	const char *ca_file; /* for libraries that do their own TLS */
	unsigned jobs;
	unsigned max_requests; /* to one web server at a time; 0 if the user has not said */
	bool is_dry_run;
	bool reads_archives; /* in a dry run, also those of a link list */
	size_t source_count;
	struct strings own_paths; /* local files and directories that the build itself writes */
	/* Outputs that hold something other than an earlier output. No source may have one. May be NULL. */
	const struct strings *occupied_paths;
	const struct environment *environment;
};

/* Takes what a source lists, and applies the filters and path options to it. Any thread may call. */
struct listing;
/*
 * `entry` is copied. Its `origin` is its name within the source, as the source spells it; `path` and `rank` are
 * ignored. A name that cannot become a path is an error. Only empty directories need listing, and the order does not
 * matter.
 */
bool listing_add(struct listing *listing, const struct entry *entry, struct error *err);
/* False when the filters drop this name and all beneath it: a source asks before any costly step. */
bool listing_wants(struct listing *listing, const char *origin, bool is_dir);

struct source_ops {
	/* Pins the source and lists it. Called once. */
	bool (*list)(struct source *self, struct listing *into, struct error *err);
	/*
	 * Reads `length` bytes (SIZE_UNKNOWN: the rest) of the listed version of a file, and fails if that has changed.
	 * Retries and resumes by itself. Called from any thread, and again for the same entry after a failed upload.
	 * The caller checks the size and `sha256`, and names the entry in errors.
	 */
	struct reader *(*open)(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
			       struct error *err);
	void (*close)(struct source *self);
};

/* An implementation embeds this first, and has filled it in by the end of list(). source_close() frees the texts. */
struct source {
	const struct source_ops *ops;
	char *uri;      /* for messages, provenance and the lock file: no password, token or signed query */
	char *revision; /* a commit or ETag that pins the whole source, or NULL */
	bool lone;      /* it named one file, not a directory or a list: an archive is then unpacked */
	bool remote;    /* reads wait on a network, so the build keeps many in flight */
	bool local;     /* versions hold on this machine only */
	bool is_web;    /* its files are links on other people's servers */
	bool once;      /* a pipe: each file opens one time, from its start */
	/* What each file of SIZE_UNKNOWN counts as when they are grouped into layers. 0 leaves that to the build. */
	uint64_t unknown_weight;
	/* Whether a read may start past byte 0 without fetching what lies before. NULL means yes. */
	bool (*seekable)(struct source *self, const struct entry *entry);
	/*
	 * Of a source that is not remote: whether reading this file now would wait on a disk or a share. May be NULL.
	 */
	bool (*would_wait)(const struct entry *entry);
	/* Of a remote source: whether the file shares a request with its neighbours, so is not fetched ahead. May be
	 * NULL. */
	bool (*is_streamed)(const struct entry *entry);
	/*
	 * Whether the file's server has refused requests for their rate. A source that has this counts its requests, so
	 * a large file is read as one stream unless that proves slow. May be NULL.
	 */
	bool (*is_rate_limited)(const struct entry *entry);
	/* What stands for a file's content in a lock file, where its `version` cannot. NULL means the version. */
	uint64_t (*pin)(const struct entry *entry);
	/*
	 * More for a lock file, such as a hash of what in a file's URL picks it. It is apart from the pin, which
	 * lock files of version 1 hold alone. May be NULL.
	 */
	uint64_t (*identity)(const struct entry *entry);
	/* A static hint if the pin does not vouch for the file's content, and else NULL. May be NULL. */
	const char *(*unpinned)(const struct entry *entry);
	/* Guesses the size of a file of SIZE_UNKNOWN that costs too much to read in a dry run. May be NULL. */
	bool (*estimate)(const struct entry *entry, uint64_t *size, struct error *err);
	/* Takes a whole file that is being read as ranges, and adds the source's own checksum to it. May be NULL. */
	struct reader *(*check_joined)(const struct entry *entry, struct reader *content);
	/*
	 * Fails if one of these entries of the source, of any type, has changed or gone since the listing. May be NULL.
	 */
	bool (*check_unchanged)(struct source *self, struct entry *const *entries, size_t count, struct error *err);
	/* Whether reading the file has shown that its content can change while its version stays. May be NULL. */
	bool (*is_version_void)(const struct entry *entry);
};

/* Checks the spelling; does no lengthy work. The options and context outlive the source. */
typedef struct source *source_constructor(const struct source_options *options, const struct source_context *context,
					  struct error *err);
/* Fails, as source_open() would, for a SCHEME:// that no kind has. Opens nothing. */
bool source_check_kind(const char *from, struct error *err);
/* Picks the kind from options->from. */
struct source *source_open(const struct source_options *options, const struct source_context *context,
			   struct error *err);
void source_close(struct source *source);
DEFINE_AUTO(source, source_close)

/* `path` as seen from options->directory. The caller frees it. */
char *source_local_path(const struct source_options *options, const char *path);
/* Where an entry came from, for messages. The caller frees it. */
char *source_describe(const struct entry *entry);

/* Asks each entry's source for check_unchanged(). Errors name the entry. */
bool source_check_unchanged(const struct entries *entries, struct error *err);
/* False if reading one of these files has voided its version, so that nothing may be reused on it later. */
bool source_versions_hold(const struct entries *entries);
/* For check_unchanged(): asks `check` about each entry, on up to `threads` threads, and names the entry in errors. */
typedef bool entry_check(const struct entry *entry, struct error *err);
bool source_check_each(struct entry *const *entries, size_t count, unsigned threads, entry_check *check,
		       struct error *err);
/* Sets the error for a file that is no longer as it was listed. Returns false. */
bool source_changed(struct error *err);

/*
 * The whole content of a file. At its end the size and `sha256` are checked; errors name the entry. A listed size of
 * SIZE_UNKNOWN (a pipe, or a server that does not say) is allowed: such a file goes through scratch.
 */
struct reader *source_read(const struct entry *entry, struct error *err);
/* Puts the same checks on `content`, which it takes. */
struct reader *source_checked(const struct entry *entry, struct reader *content);
