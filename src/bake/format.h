/*
 * The format of a build is what --format, --compress and --no-tar come to: which blobs a layer has, and under which
 * tags.
 *
 * An image usually has two tags. The plain tag lists tar layers, which any cluster can unpack. Its sibling, a tag with
 * a suffix, lists the same files as EROFS or SquashFS layers, which can be mounted as they are. A format is a plain
 * value. Failures are ERROR_USAGE.
 */
#pragma once

#include "databake/bake/build.h"
#include "databake/layer/layer.h"
#include "databake/layer/packer.h"

struct format {
	const char *name;
	/* Makes a layer's main blob. NULL if that is a tar, which in the default format is an EROFS image too. */
	packer_constructor *packer;
	struct compression packing, tar_compression;
	uint64_t slack; /* what a layer may take beyond its members' costs and LAYER_BASE_COST */
	bool is_default;
	bool has_tar_layer; /* a packed layer comes with a tar of the same members */

	/* Media types of layers; NULL for a kind that is not written. With both, the sibling tag has the suffix. */
	const char *tar_type, *filesystem_type;
	const char *suffix;
	/* A text that names all that decides a layer's bytes, besides its members. Fingerprints include it. */
	char variant[128];
};

bool format_of_image(struct format *format, const struct build_options *options, struct error *err);
/* For --file, whose ending names the filesystem. Only `name`, `packer` and `packing` are set. */
bool format_of_file(struct format *format, const struct build_options *options, struct error *err);
/* Whether layers are made in scratch before they are sent. */
bool format_is_spooled(const struct format *format);
/* The type of the main blob. */
const char *format_main_type(const struct format *format);
