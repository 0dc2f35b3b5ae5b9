#include "outputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/layer/earlier_output.h"
#include "databake/oci/reference.h"
#include "databake/tree/path.h"

/* A file that exists, and is about to be written. */
struct output {
	const char *flag, *path;
	bool is_earlier;    /* its content shows that it is an earlier output */
	bool replaces_link; /* it is renamed into place, so a symlink is replaced and not written through */
};

static bool is_same_file(const char *a, const char *b)
{
	struct stat left, right;

	return a && b && stat(a, &left) == 0 && stat(b, &right) == 0 && left.st_dev == right.st_dev &&
	       left.st_ino == right.st_ino;
}

/* By inodes, as a directory may be mounted in two places. */
static bool lies_in(const char *path, const char *dir)
{
	AUTO_FREE char *real = realpath(path, NULL);

	for (char *end = real ? real + strlen(real) : NULL; end; end = strrchr(real, '/')) {
		*end = '\0';
		if (is_same_file(*real ? real : "/", dir))
			return true;
	}
	return false;
}

static bool is_part_of_layout(const char *path, const char *layout)
{
	AUTO_FREE char *marker = path_join(layout, "oci-layout"), *index = path_join(layout, "index.json");
	AUTO_FREE char *blobs = path_join(layout, "blobs");

	return access(marker, F_OK) == 0 &&
	       (is_same_file(path, marker) || is_same_file(path, index) || lies_in(path, blobs));
}

static bool refuse(const char *flag, const char *path, const char *what, const char *name, struct error *err)
{
	error_of_kind(err, ERROR_USAGE, "%s %s would replace %s %s", flag, path, what, name);
	return error_hint(err, "give the output another name or, if what is there is not needed, remove it first");
}

bool outputs_check_not_in_layout(const char *flag, const char *path, struct error *err)
{
	AUTO_FREE char *dir = realpath(path, NULL);

	for (char *end; dir && (end = strrchr(dir, '/')) && end != dir;) {
		*end = '\0';
		if (is_part_of_layout(path, dir))
			return refuse(flag, path, "a part of the OCI layout", dir, err);
	}
	return true;
}

static char *layout_of(const char *name)
{
	SCOPED(reference) reference = { 0 };

	return reference_parse(&reference, name, &(struct error){ 0 }) ? TAKE(reference.layout) : NULL;
}

/* Any other kind of source gives a path that does not exist. */
static char *path_of(const struct source_options *source)
{
	const char *list = text_after(source->from, "urls:");

	return strcmp(source->from, "-") == 0 ? string_copy("/dev/stdin")
					      : source_local_path(source, list ? list : source->from);
}

static bool is_foreign_in(const struct output *output, const char *dir)
{
	AUTO_FREE char *copy = string_copy(output->path);
	struct stat status;

	if (output->replaces_link && lstat(output->path, &status) == 0 && S_ISLNK(status.st_mode) &&
	    lies_in(dirname(copy), dir))
		return true;
	return !output->is_earlier && lies_in(output->path, dir);
}

static bool check_source(const struct output *output, const struct source_options *source, struct error *err)
{
	const char *image = text_after(source->from, "image:");
	AUTO_FREE char *path = path_of(source), *layout = image ? layout_of(image) : NULL;
	AUTO_FREE char *map = source->path_map ? source_local_path(source, source->path_map) : NULL;
	AUTO_FREE char *base = layout ? source_local_path(source, layout) : NULL;

	if (is_same_file(output->path, path))
		return refuse(output->flag, output->path, "the source", source->from, err);
	if (is_same_file(output->path, map))
		return refuse(output->flag, output->path, "the path map", source->path_map, err);
	for (size_t i = 0; i < source->include_from.count + source->exclude_from.count; i++) {
		size_t includes = source->include_from.count;
		const char *name =
			i < includes ? source->include_from.items[i] : source->exclude_from.items[i - includes];
		AUTO_FREE char *list = source_local_path(source, name);

		if (is_same_file(output->path, list))
			return refuse(output->flag, output->path, "the list", name, err);
	}
	if (is_foreign_in(output, path) || (base && is_part_of_layout(output->path, base)))
		return refuse(output->flag, output->path, "a file of the source", source->from, err);
	return true;
}

static bool check_file(struct output output, const struct build_options *options, const struct output_files *files,
		       struct strings *occupied, struct error *err)
{
	struct stat status;

	if (!output.path || (stat(output.path, &status) == 0 && !S_ISREG(status.st_mode)))
		return true;
	if (is_same_file(output.path, files->recipe))
		return refuse(output.flag, output.path, "the recipe", files->recipe, err);
	if (output.path != files->lock && is_same_file(output.path, files->lock))
		return refuse(output.flag, output.path, "the lock file", files->lock, err);
	for (size_t i = 0; i < options->sources.count; i++)
		if (!check_source(&output, &options->sources.items[i], err))
			return false;
	if (!output.is_earlier)
		strings_add(occupied, output.path);
	return outputs_check_not_in_layout(output.flag, output.path, err);
}

/* Besides the parts of a layout, and the outputs. */
static bool holds_other_files(const char *layout, const struct build_options *options, const struct output_files *files)
{
	DIR *dir = opendir(layout);
	bool found = false;

	for (const struct dirent *item; dir && !found && (item = readdir(dir));) {
		AUTO_FREE char *path = path_join(layout, item->d_name);

		found = *item->d_name != '.' && strcmp(item->d_name, "lost+found") != 0 &&
			!is_part_of_layout(path, layout) && !is_same_file(path, options->file) &&
			!is_same_file(path, options->scratch) && !is_same_file(path, files->digest_file) &&
			access(path, F_OK) == 0;
	}
	if (dir)
		closedir(dir);
	return found;
}

static bool check_layout(const char *layout, const struct build_options *options, const struct output_files *files,
			 struct strings *occupied, struct error *err)
{
	AUTO_FREE char *marker = layout ? path_join(layout, "oci-layout") : NULL;

	/* Without the marker, the store takes only a new or empty directory. */
	if (!marker || access(marker, F_OK) != 0)
		return true;
	for (size_t i = 0; i < options->sources.count; i++) {
		AUTO_FREE char *path = path_of(&options->sources.items[i]);

		if (is_same_file(path, layout) || is_part_of_layout(path, layout))
			return refuse("the layout", layout, "files of the source", options->sources.items[i].from, err);
	}
	if (!earlier_output_is_layout(layout) || holds_other_files(layout, options, files))
		strings_add(occupied, layout);
	return true;
}

void outputs_warn_of_scratch(const struct build_options *options, struct report *report)
{
	const char *scratch = options->scratch;

	for (size_t i = 0; scratch && i < options->sources.count; i++) {
		AUTO_FREE char *path = path_of(&options->sources.items[i]);

		if (lies_in(scratch, path) && !is_same_file(scratch, path) &&
		    holds_other_files(scratch, options, &(struct output_files){ 0 }))
			report_warning(report, "the files in %s are left out, as it is the --scratch directory",
				       scratch);
	}
}

bool outputs_check(const struct build_options *options, const struct output_files *files, struct strings *occupied,
		   struct error *err)
{
	/* lock_open() has refused whatever is not a lock file. */
	const struct output outputs[] = {
		{ "--file", options->file, options->file && earlier_output_is_filesystem(options->file), true },
		{ "--digest-file", files->digest_file,
		  files->digest_file && earlier_output_is_digest(files->digest_file) },
		{ "the lock file", files->lock, true },
	};

	for (size_t i = 0; i < COUNT_OF(outputs); i++)
		if (!check_file(outputs[i], options, files, occupied, err))
			return false;
	if (options->file && files->digest_file &&
	    (strcmp(options->file, files->digest_file) == 0 || is_same_file(options->file, files->digest_file)))
		return refuse("--digest-file", files->digest_file, "the output of --file", options->file, err);
	for (size_t i = 0; i < options->tags.count; i++) {
		AUTO_FREE char *layout = layout_of(options->tags.items[i]);

		if (!check_layout(layout, options, files, occupied, err))
			return false;
	}
	return check_layout(options->output, options, files, occupied, err);
}
