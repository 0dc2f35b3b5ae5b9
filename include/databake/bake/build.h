/*
 * A build bakes the files of its sources into an image, stores that in registries or OCI layouts, and moves the tags.
 * src/bake/build.c gives the steps.
 *
 * A build borrows its options and its environment until it returns. It starts threads of its own, and has ended them by
 * then.
 */
#pragma once

#include "databake/bake/content_pin.h"
#include "databake/base/option.h"
#include "databake/oci/manifest.h"
#include "databake/source/source.h"

/* Starts zeroed; a zero field means its default. */
struct build_options {
	struct strings tags;
	char *output;
	char *file;
	char *compress;
	char *erofs_media_type;
	uint64_t layer_size, max_layer_size, chunk_size;
	struct strings labels, annotations;
	char *scratch;
	struct strings cache_from;
	char *max_shrink;
	char *shard, *build_id;
	int format; /* 1: erofs, 2: squashfs, 3: tar */
	unsigned jobs;
	bool push, no_tar, no_cache, dry_run, read_archives;
	bool keep_secrets; /* set before recipe_load(): ${NAME} stays as written in each source's from and headers */

	struct {
		struct source_options *items;
		size_t count, capacity;
	} sources;
};

extern const struct option build_option_table[];  /* fields of struct build_options */
extern const struct option source_option_table[]; /* fields of struct source_options */
void build_options_release(struct build_options *options);
/* Call it once before build_run(): adds the lines of --include-from and --exclude-from to each source's patterns. */
bool build_options_read_lists(struct build_options *options, struct error *err);
/* Refuses, with ERROR_USAGE, formats and annotations that build_run() would. Touches no file and no network. */
bool build_options_check(const struct build_options *options, struct error *err);

/* What a source resolved to. Holds no secret. */
struct source_pin {
	const char *uri, *revision; /* the revision may be NULL */
	bool local;
	uint64_t files, bytes; /* as listed, after the filters and before any unpacking */
	struct digest listing; /* covers each name and size and, unless the source is local, each version and hash */
	struct content_pin content;
};

/* What the build needs from its surroundings. */
struct build_environment {
	struct report *report;
	const struct environment *variables;
	struct http_client *http;
	const char *ca_file;
	bool plain_http;
	const char *source_date_epoch;  /* may be NULL */
	const char *checkpoint_seconds; /* may be NULL */
	struct strings own_paths;       /* further local files to keep out of the image */
	/* May be NULL. Called once all sources are listed, before any layer is made; failing ends the build. */
	bool (*on_pins)(void *context, const struct source_pin *pins, size_t count, struct error *err);
	void *pins_context;
	struct content_pin_options content_pins;
	struct strings occupied_paths; /* see struct source_context */
};

/* The object that `build --json` prints, as a new reference. NULL on failure, when no tag has moved. */
json_t *build_run(const struct build_options *options, const struct build_environment *environment, struct error *err);

#define SHARD_LIMIT 4096
/* "I/N", with I from 0. Failures of both are ERROR_USAGE. */
bool shard_parse(const char *text, unsigned *index, unsigned *count, struct error *err);
bool build_id_check(const char *text, struct error *err);

bool assemble_check_wait(const char *value, struct error *err);

struct assemble_options {
	char *build_id;
	unsigned shards;
	uint64_t wait_seconds; /* for shards that have not finished */
};

/*
 * Makes one image of the shards that build_run() left, and returns what a build on one machine would. Of `destination`
 * only `tags`, `push`, `output`, `scratch`, `chunk_size` and `max_shrink` count; with no `output`, it is pushed.
 */
json_t *assemble_run(const struct assemble_options *request, const struct build_options *destination,
		     const struct build_environment *environment, struct error *err);
