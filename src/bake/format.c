#include "format.h"

#include <stdio.h>
#include <string.h>

#define ONLY(kind) (1U << (kind))
/* A packed filesystem may leave three blocks of 4 KiB nearly empty. */
#define PACKING_SLACK (8 * KiB)

/* In the order of --format's choices. */
static const struct format_row {
	const char *name, *suffix, *media_type;
	packer_constructor *packer;
	enum compression_kind usual;
	unsigned refused; /* kinds of compression */
} rows[] = {
	{ "erofs", EROFS_TAG_SUFFIX, MEDIA_EROFS, erofs_packer_open, COMPRESSION_NONE, ONLY(COMPRESSION_GZIP) },
	{ "squashfs", SQUASHFS_TAG_SUFFIX, MEDIA_SQUASHFS, squashfs_packer_open, COMPRESSION_ZSTD },
	{ "tar", NULL, NULL, NULL, COMPRESSION_NONE, ONLY(COMPRESSION_LZ4) },
};

static bool choose_compression(const struct format_row *row, const char *text, struct compression *compression,
			       struct error *err)
{
	*compression = compression_default(row->usual);
	if (text && !compression_parse(compression, text, err))
		return false;
	if (!(row->refused & ONLY(compression->kind)))
		return true;
	error_of_kind(err, ERROR_USAGE, "%s cannot be compressed with %s", row->name,
		      compression_name(compression->kind));
	return error_hint(err, "use --compress zstd, or --format squashfs");
}

static const char *tar_type_of(enum compression_kind kind)
{
	if (kind == COMPRESSION_NONE)
		return MEDIA_TAR;
	return kind == COMPRESSION_ZSTD ? MEDIA_TAR "+zstd" : MEDIA_TAR "+gzip";
}

static void name_variant(struct format *format)
{
	struct compression main = format->packer ? format->packing : format->tar_compression;

	snprintf(format->variant, sizeof(format->variant), "%s %s:%d %s%s%s +times", format->name,
		 compression_name(main.kind), main.level, compression_version(main.kind),
		 format->has_tar_layer ? " +tar " : "",
		 format->has_tar_layer ? compression_version(format->tar_compression.kind) : "");
}

bool format_of_image(struct format *format, const struct build_options *options, struct error *err)
{
	const struct format_row *row = &rows[options->format ? options->format - 1 : 0];
	struct compression asked;

	if (!choose_compression(row, options->compress, &asked, err))
		return false;
	if (options->no_tar && !row->suffix)
		return error_of_kind(err, ERROR_USAGE, "--no-tar leaves nothing of --format tar");
	*format = (struct format){ row->name, .packing = asked, .tar_compression = asked, .suffix = row->suffix };
	format->is_default = row == rows && asked.kind == COMPRESSION_NONE;
	format->packer = format->is_default ? NULL : row->packer;
	format->slack = format->packer ? PACKING_SLACK : 0;
	format->has_tar_layer = format->packer && !options->no_tar;
	if (format->packer && asked.kind != COMPRESSION_NONE && asked.kind != COMPRESSION_ZSTD)
		format->tar_compression = compression_default(COMPRESSION_ZSTD);
	format->tar_type = options->no_tar ? NULL : tar_type_of(format->tar_compression.kind);
	format->filesystem_type =
		row == rows && options->erofs_media_type ? options->erofs_media_type : row->media_type;
	name_variant(format);
	return true;
}

bool format_of_file(struct format *format, const struct build_options *options, struct error *err)
{
	packer_constructor *packer = packer_of_file_name(options->file, err);
	const struct format_row *row = rows;

	if (!packer)
		return false;
	while (row->packer != packer)
		row++;
	*format = (struct format){ row->name, packer };
	if (options->format && &rows[options->format - 1] != row && !options->push && !options->output)
		return error_of_kind(err, ERROR_USAGE, "--format %s contradicts the name %s",
				     rows[options->format - 1].name, options->file);
	return choose_compression(row, options->compress, &format->packing, err);
}

bool format_is_spooled(const struct format *format)
{
	return format->packer || format->tar_compression.kind != COMPRESSION_NONE;
}

const char *format_main_type(const struct format *format)
{
	return format->packer ? format->filesystem_type : tar_type_of(format->tar_compression.kind);
}
