/*
 * All that one run of `build` or `assemble` owns. Only the files that give the order of its steps see it whole:
 * build.c, shard/shard.c and shard/assemble.c. Every other file is handed the parts that it needs.
 *
 * It belongs to the main thread, and must not be moved once it is open.
 */
#pragma once

#include "inherit.h"
#include "layer_jobs.h"
#include "unpack/streams.h"

struct bake {
	struct settings settings;
	struct source_context context;
	struct store_options store_options;
	struct resources resources;
	struct targets targets;
	struct file_output *file; /* NULL without --file */
	struct inputs inputs;
	struct inherited inherited; /* the options of `settings`, once the inputs of a build are open */
	struct streams streams;
	struct reuse reuse;
	struct layer_jobs *jobs;
	struct new_image image;
	bool lost_blobs; /* it has failed because a store no longer serves what it had accepted */
};

struct bake bake_of(const struct build_options *options, const struct build_environment *environment);
/* Checks the options, and prepares what sources and stores are opened with. It asks no server. */
bool bake_open(struct bake *bake, struct error *err);
/* Starts the progress display, for this many bytes of listed files. */
void bake_report_baking(const struct bake *bake, uint64_t bytes);
/* Calls publish_image(), and sets `lost_blobs` if that is why it fails. Takes the predicate. */
json_t *bake_publish(struct bake *bake, json_t *predicate, struct error *err);
void bake_release(struct bake *bake);
