/*
 * These are the commands that work on a whole image: verify, extract, pack, diff and describe. Each borrows its
 * arguments, runs its own threads, and shows progress through `report`, which may be NULL. Any thread may call.
 */
#pragma once

#include "databake/image/image.h"
#include "databake/layer/packer.h"

struct dataset_totals {
	uint64_t files, bytes;
	uint64_t stored_bytes; /* of the file that dataset_pack() wrote */
};

/*
 * Reads every manifest, config and blob, those of the filesystem sibling too, and checks all that they say of each
 * other. Damage and missing parts are added to `problems`; false means that it could not tell.
 */
bool dataset_verify(struct image *image, struct report *report, struct strings *problems, struct dataset_totals *totals,
		    struct error *err);

/*
 * Verifies the image while it writes its files into an absent or empty directory, or compares them with a directory
 * that an earlier call filled, killed or not. A failure leaves the directory as it was.
 */
bool dataset_extract(struct image *image, const char *dir, struct report *report, struct dataset_totals *totals,
		     struct error *err);

struct dataset_file {
	const char *path;
	packer_constructor *packer;
	struct compression compression;
	/* May be NULL. It is told before the file grows by about that much, and may refuse. */
	bool (*reserve)(void *context, uint64_t bytes, struct error *err);
	void *context;
};
/* Verifies the image while it writes its files as one filesystem, which appears under its name only when whole. */
bool dataset_pack(struct image *image, const struct dataset_file *target, struct report *report,
		  struct dataset_totals *totals, struct error *err);
/* The same into an empty file that is open. */
bool dataset_pack_into(struct image *image, const struct dataset_file *target, int fd, struct report *report,
		       struct dataset_totals *totals, struct error *err);

/* What `inspect --json` prints, less the reference, as a new object. Reads no layer. */
json_t *dataset_describe(struct image *image, struct report *report, struct error *err);
