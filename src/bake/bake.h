/* The state of one build, and its steps. Data runs one way: sources, stacks of layers, stores, tags. */
#pragma once

#include <pthread.h>

#include "compression_estimate.h"
#include "databake/archive/archive.h"
#include "databake/bake/build.h"
#include "databake/base/pool.h"
#include "databake/image/image.h"
#include "databake/image/stored_layer.h"
#include "databake/image/tags.h"
#include "databake/layer/layer_writer.h"
#include "databake/source/listing.h"
#include "format.h"

#define DEFAULT_TAG "latest"
#define LAST_SECOND_OF_9999 253402300799ULL

/* A repository or a layout that gets the image. The first target takes the layers, and the others copy from it. */
struct target {
	struct reference reference;
	struct store *store;
	struct strings tags;
	char *origin; /* for -o: the repository of the first -t that has one */
};

/* Where a layer stands among those that one group of streams gave. A count of 0 means no group. */
struct group_mark {
	struct digest fingerprint;
	unsigned position, count;
	struct digest matched; /* no hash: a bit for each --include and --exclude that matched one of its members */
};

struct layer {
	struct entries members;
	struct buffer index;
	struct scratch_file *spool; /* members' content, until the layer is stored */
	uint64_t spool_size;
	bool holds_slot;
	struct store *origin; /* the blob exists already, there */
	struct store *home;   /* where it can be read back */
	struct stored_layer *stored;
	struct layer_info info;
	struct descriptor tar_layer; /* the tar beside a packed blob; its size is 0 if there is none */
	struct digest diff_id;       /* of the tar before compression */
	uint32_t *files;             /* for --file: the packer's number of each member */
	bool has_fingerprint;
	struct digest fingerprint;
	struct group_mark group;
	size_t part; /* of a sharded build: see shard.h */
	bool reused, done;
	struct {
		struct source **items;
		size_t count, capacity;
	} sources; /* that give its members' content */
};

/* Layers from the bottom up, and what they show when they are mounted. */
struct stack {
	struct {
		struct layer **items;
		size_t count, capacity;
	} layers;
	struct entries visible;
	struct arena arena;
};

/* One SOURCE. */
struct input {
	const struct source_options *options;
	struct source *source; /* NULL for image: */
	struct listing *listing;
	struct unpacker *unpacker;
	struct source_pin pin;
	bool streamed; /* some of its files come out of archives, so it is judged only at the end */

	/* For image: */
	struct store *base_store;
	struct image *base;
	char *base_uri;
	struct digest_text base_revision;
	struct stack base_stack; /* its layers, when they only serve as the source of its files */
};

/* A file that is read front to back: an archive, or a file whose size nobody knows. */
struct stream {
	struct input *input;
	struct entries parts;
	char *folder;
	unsigned nested;
	bool is_archive;
	bool included;        /* --include named the archive itself */
	atomic_bool *matched; /* see filter.h */
};

struct recorded_layer;
struct weights;

struct bake {
	const struct build_options *options;
	const struct build_environment *environment;
	struct report *report;
	unsigned jobs;
	uint64_t max_layer_size, listed_layer_size;
	struct store_limits limits;
	double max_shrink; /* percent; negative when not asked for */
	int64_t created;
	bool stores_layers; /* not a dry run, and not for --file alone */
	bool lost_blobs;    /* it has failed because a store no longer serves what it took */
	struct format format, file_format;

	/* One for each use, so that none waits for space that it holds itself in another. */
	struct scratch *layer_scratch, *pack_scratch, *store_scratch;
	struct source_context context;
	struct store_options store_options;
	struct prefetch *prefetch;
	struct crew *crew;
	struct compressor *compressor, *tar_compressor;
	struct compression_estimate *estimate;
	struct file_output *file;

	struct {
		struct target *items;
		size_t count, capacity;
	} targets;
	struct input *inputs;
	struct {
		struct stream *items;
		size_t count, capacity;
	} streams;
	struct history *history;
	struct checkpoint *checkpoint;
	struct shard *shard;      /* only in a shard */
	const char *assembled_id; /* these two only in `assemble` */
	struct digest_text assembled_plan;

	struct pool *pool; /* makes and stores layers */
	pthread_mutex_t lock;
	pthread_cond_t changed; /* a layer is done */
	unsigned spools;        /* under the lock */
	_Atomic size_t layer_count;
	atomic_bool all_submitted;

	struct stack image;
	bool may_overlap; /* with no streams and no base layers, the tree is settled before it is cut */
	uint64_t files, bytes;
};

/* bake.c */
struct bake bake_of(const struct build_options *options, const struct build_environment *environment);
/* The scratch folders, and the options for sources and stores. */
bool bake_open(struct bake *bake, struct error *err);
/* Once the format is known, and before a packer is opened. */
void bake_start_workers(struct bake *bake);
/* Starts the progress display, for this many bytes of listed files. */
void bake_report_baking(const struct bake *bake, uint64_t bytes);
void bake_release(struct bake *bake);

/* settings.c */
bool settings_resolve(struct bake *bake, struct error *err);

/* targets.c */
bool targets_parse(struct bake *bake, struct error *err);
/* Proves that each takes a push, and learns their limits. */
bool targets_open(struct bake *bake, struct error *err);
/* Once the format is known: refuses a tag whose sibling would replace something of the user's. */
bool targets_check_siblings(const struct bake *bake, struct error *err);
/* The suffix is NULL unless the format has two tags. */
struct naming targets_naming(const struct bake *bake, const struct target *target, size_t tag);
void targets_close(struct bake *bake);

/* gather.c: opens the sources; then lists and pins them, and sets aside the streams. */
bool inputs_open(struct bake *bake, struct error *err);
bool list_sources(struct bake *bake, struct error *err);
/* Hands the inputs' pins to the environment's on_pins, if it has one. */
bool pins_report(const struct bake *bake, struct error *err);
bool input_finish(struct input *input, struct error *err);
/* Once all streams are layers: finishes every input, and checks the patterns. */
bool list_sources_finish(struct bake *bake, struct error *err);
void inputs_release(struct bake *bake);

/* base.c: image: sources. */
bool base_open(struct bake *bake, struct input *input, const char *name, struct error *err);
/* Puts its layers on the image's stack or, when options move or filter its files, lists those. */
bool base_list(struct bake *bake, struct input *input, struct error *err);

/* unpack.c: decides which of the listings' held files are archives, and places the others. */
bool unpack_choose(struct bake *bake, struct error *err);

/* groups.c: makes layers of all streams, several groups at a time, and puts them on the image's stack. */
bool groups_run(struct bake *bake, struct error *err);
/* Appends what each group weighs. */
void groups_weigh(const struct bake *bake, struct weights *weights);
/* Adds to a hash whatever decides what becomes of a stream, besides its content. */
void groups_hash_handling(struct sha256 *hash, const struct stream *stream);

/* stream.c: one group. A fingerprint of NULL means that its archives have no versions. */
bool stream_to_layers(struct bake *bake, const struct stream *streams, size_t count, uint64_t first_size,
		      const struct digest *fingerprint, struct stack *stack, struct error *err);

/* stack.c */
struct layer *stack_new_layer(struct stack *stack);
/* Cuts sorted entries into layers on top of the stack, but does not submit them. Returns the layer size that it chose.
 */
uint64_t stack_cut(const struct bake *bake, struct stack *stack, const struct entries *sorted, unsigned budget);
/* Submits the layers from `first` up. */
bool stack_submit(struct bake *bake, struct stack *stack, size_t first, struct error *err);
/* Cuts and submits a few late entries, whose content may lie in the layers below. */
bool stack_patch(struct bake *bake, struct stack *stack, const struct entries *sorted, struct error *err);
/* Puts a stored layer on the stack. Its members get the rank and archive of `like`, and `uri` names their source. */
bool stack_adopt(const struct bake *bake, struct stack *stack, const struct recorded_layer *stored,
		 const struct entry *like, const char *uri, struct error *err);
/* Lets later layers, from `first` up, hide what earlier ones have at the same path. */
void stack_shadow(struct stack *stack, size_t first);
/* Sets `visible`, and adds layers where a conflict's winner would otherwise lie beneath the loser. */
bool stack_settle(struct bake *bake, struct stack *stack, struct error *err);
/* Adds the path index if the layers' ranges overlap much. They must be done. */
bool stack_index(struct bake *bake, struct stack *stack, struct error *err);
size_t stack_count_reused(const struct stack *stack);
void stack_merge(struct stack *into, struct stack *from);
void stack_release(struct stack *stack);

/* conflicts.c */
/*
 * Leaves one entry at each path of a sorted list, and marks the others as shadowed. Equal paths are in the order of
 * their layers; a winner that differs from the last of them is added to `covered`, unless that is NULL.
 */
bool conflicts_resolve(const struct bake *bake, struct entries *sorted, struct entries *covered, struct error *err);
/* Some sources list every folder and some only the empty ones; the layers must not show which. */
void conflicts_drop_implied_folders(struct entries *sorted);

/* judge.c */
/* Checks and counts what is visible in the image; then as validate_shrinkage(). */
bool validate_tree(struct bake *bake, struct error *err);
/* Holds `files` and `bytes` against --max-shrink. */
bool validate_shrinkage(const struct bake *bake, struct error *err);
void validate_layer_count(const struct bake *bake);

/* layer_source.c: a source for content that is in the layer's spool or, once that is closed, in its blob. */
struct source *layer_source_open(struct layer *layer, const char *uri);
/* For the member at this position of a stored layer. */
uint64_t layer_source_version(const struct layer *layer, size_t position);
bool layer_source_owns(const struct layer *layer, const struct entry *entry);
/* Once the blob is in the layer's home. */
void layer_source_move_to_store(struct layer *layer, struct scratch *scratch);
/* Whether the content went into --file alone, and can be read no more. */
bool layer_source_is_consumed(const struct entry *entry);

/* layers.c */
void layer_jobs_start(struct bake *bake);
/* Counts layers in, and refuses them if they break a limit of ours or of a registry. */
bool layer_jobs_admit(struct bake *bake, struct layer *const *layers, size_t count, struct error *err);
/* Before any layer is queued: refuses an image whose layers so far already make its manifest too large. */
bool validate_manifest_size(struct bake *bake, struct error *err);
void layer_jobs_queue(struct bake *bake, struct layer *const *layers, size_t count);
/* Waits until fewer than `jobs` layers have a spool, and the scratch disk has room; then opens one. */
bool layer_jobs_open_spool(struct bake *bake, struct layer *layer, uint64_t expected, struct error *err);
bool layer_jobs_wait(struct bake *bake, const struct stack *stack, struct error *err);
/* Ends the jobs. `ok` and *err say how the caller fared; the result is the first real failure of either. */
bool layer_jobs_finish(struct bake *bake, bool ok, struct error *err);
bool layer_copy(const struct layer *layer, struct store *to, struct store *from, struct error *err);
void layer_free(struct layer *layer);

/* reuse.c */
bool reuse_or_make(struct bake *bake, struct layer *layer, struct layer_writer *writer, struct error *err);
/* Whether an earlier build has blobs with the layer's digests; its home then has them. */
bool reuse_by_digest(struct bake *bake, struct layer *layer);

/* upload.c and pack.c: make a layer, and get it into its home. */
bool upload_layer(struct bake *bake, struct layer *layer, struct layer_writer *writer, bool hash_first,
		  struct error *err);
bool pack_layer(struct bake *bake, struct layer *layer, struct layer_writer *writer, struct error *err);

/* file_output.c: layers are added one at a time, and the file gets its name when it is finished. */
struct file_output *file_output_open(struct bake *bake, struct error *err);
bool file_output_add(struct bake *bake, struct layer *layer, struct error *err);
bool file_output_finish(struct bake *bake, uint64_t *size, struct error *err);
void file_output_close(struct file_output *file);

/* publish.c: writes the manifests and moves the tags. Returns the result of the build. */
json_t *publish_image(struct bake *bake, struct error *err);
/* dry_run.c */
json_t *dry_run_result(const struct bake *bake, struct error *err);
