#include "copying.h"

struct pull_options {
	char *output, *extract, *file, *compress;
	struct strings keys;
};

static const struct option pull_table[] = {
	{ "output", 'o', OPTION_TEXT, offsetof(struct pull_options, output), .value_name = "DIR",
	  .help = "Copy the image to an OCI layout; oci:DIR:TAG also renames it" },
	{ "extract", 0, OPTION_TEXT, offsetof(struct pull_options, extract), .value_name = "DIR",
	  .help = "Write the image's files into a new or empty directory" },
	{ "file", 0, OPTION_TEXT, offsetof(struct pull_options, file), .value_name = "X.sqfs|X.erofs",
	  .help = "Write the image's files as one filesystem file" },
	{ "compress", 0, OPTION_TEXT, offsetof(struct pull_options, compress), .value_name = "C[:LEVEL]",
	  .help = "For --file: zstd, lz4, gzip or none (default: zstd for SquashFS, none for EROFS)",
	  .choices = compression_names },
	KEY_OPTION(struct pull_options),
	{ 0 },
};

static bool pull_to_layout(struct invocation *invocation, const char *output, struct error *err)
{
	const struct pull_options *options = invocation->options;
	SCOPED(reference) target = { 0 };

	if (!text_after(output, "oci:"))
		target.layout = string_copy(output);
	else if (!reference_parse(&target, output, err))
		return false;
	return copy_operand(invocation, &(struct copy_order){ &target, &options->keys }, err);
}

/* Takes `result`, which holds the fields that say where the files went. */
static void print_result(const struct invocation *invocation, const struct operand *operand,
			 const struct dataset_totals *totals, json_t *result)
{
	AUTO_JSON json_t *all = json_pack("{s:o, s:o, s:I, s:I}", "reference", operand_pinned(operand), "digest",
					  operand_digest(operand), "files", (json_int_t)totals->files, "bytes",
					  (json_int_t)totals->bytes);

	json_object_update_new(all, result);
	if (invocation->common.json)
		print_json(all);
	else
		print_line("%s", json_string_value(json_object_get(all, "reference")));
}

static bool pull_to_dir(struct invocation *invocation, const char *dir, struct error *err)
{
	const struct pull_options *options = invocation->options;
	SCOPED(operand) operand = { 0 };
	struct dataset_totals totals;

	if (!operand_open_trusted(&operand, invocation->operands.items[0], &options->keys, invocation, err) ||
	    !dataset_extract(operand.image, dir, invocation->report, &totals, err))
		return false;
	console_end_progress(invocation->report);
	report_notice(invocation->report, "extracted %s file%s (%s) to %s", text_of_count(totals.files).text,
		      text_plural(totals.files), text_of_size(totals.bytes).text, dir);
	print_result(invocation, &operand, &totals, json_pack("{s:o}", "folder", json_of_name(dir)));
	return true;
}

static bool choose_file(struct dataset_file *file, const struct pull_options *options, struct error *err)
{
	*file = (struct dataset_file){ options->file, packer_of_file_name(options->file, err) };
	bool is_erofs = file->packer == erofs_packer_open;

	file->compression = compression_default(is_erofs ? COMPRESSION_NONE : COMPRESSION_ZSTD);
	if (!file->packer || (options->compress && !compression_parse(&file->compression, options->compress, err)))
		return false;
	if (!is_erofs || file->compression.kind != COMPRESSION_GZIP)
		return true;
	error_of_kind(err, ERROR_USAGE, "erofs cannot be compressed with gzip");
	return error_hint(err, "use --compress zstd, or a name that ends in .sqfs");
}

static bool pull_to_file(struct invocation *invocation, struct error *err)
{
	const struct pull_options *options = invocation->options;
	SCOPED(operand) operand = { 0 };
	struct dataset_totals totals;
	struct dataset_file file;

	if (!choose_file(&file, options, err) ||
	    !operand_open_trusted(&operand, invocation->operands.items[0], &options->keys, invocation, err) ||
	    !dataset_pack(operand.image, &file, invocation->report, &totals, err))
		return false;
	console_end_progress(invocation->report);
	report_notice(invocation->report, "packed %s file%s (%s) into %s (%s)", text_of_count(totals.files).text,
		      text_plural(totals.files), text_of_size(totals.bytes).text, file.path,
		      text_of_size(totals.stored_bytes).text);
	print_result(invocation, &operand, &totals,
		     json_pack("{s:o, s:I}", "file", json_of_name(file.path), "file_bytes",
			       (json_int_t)totals.stored_bytes));
	return true;
}

static bool run_pull(struct invocation *invocation, struct error *err)
{
	const struct pull_options *options = invocation->options;
	const char *dir = options->output ? options->output : options->extract;

	if (!!options->output + !!options->extract + !!options->file != 1)
		return error_of_kind(err, ERROR_USAGE,
				     "pull needs either -o DIR, for a layout, --extract DIR, for the files, or --file "
				     "X.sqfs, for one filesystem");
	if (options->file)
		return pull_to_file(invocation, err);
	if (options->compress)
		return error_of_kind(err, ERROR_USAGE, "--compress goes only with --file");
	return options->output ? pull_to_layout(invocation, dir, err) : pull_to_dir(invocation, dir, err);
}

const struct command command_pull = {
	.name = "pull",
	.operands = "IMAGE",
	.summary = "Download an image, as a layout, as files or as one filesystem",
	.details = IMAGE_OR_FILE_HELP
	"\nEvery byte is verified. With -o, the same command again resumes. With --extract, it succeeds\n"
	"again if the directory still holds exactly the image's files.",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", pull_table } },
	.options_size = sizeof(struct pull_options),
	.run = run_pull,
};
