/* What the names of archives and of their parts say. */
#include <string.h>
#include <strings.h>

#include "databake/archive/archive.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "kind.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define PART_WIDTH_LIMIT 6

static const char *const wrappers[] = {
	/* zip */
	".npz", ".pt", ".pth", ".pt2", ".ptl", ".ckpt", ".keras", ".skops", ".xlsx", ".xlsm", ".xlsb", ".docx", ".pptx",
	".ods", ".odt", ".odp", ".epub", ".jar", ".war", ".whl", ".egg", ".apk", ".kmz", ".usdz", ".3mf", ".mxl",
	/* tar, or so named by custom */
	".pth.tar", ".pt.tar", ".ckpt.tar", ".nemo",
	/* gzip and its kin */
	".bam", ".bcf", ".tbi", ".csi", ".rds", ".rda", ".rdata", ".mgz", ".svgz", ".joblib", NULL
};
static const char *const codec_endings[] = { ".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2", ".lz4", NULL };
static const char *const short_tar_endings[] = { ".tgz", ".tzst", ".txz", ".tbz2", ".tbz", ".tlz4", NULL };
static const char *const tar_endings[] = { ".tar", NULL };
static const char *const zip_endings[] = { ".zip", NULL };
static const char *const sevenzip_endings[] = { ".7z", NULL };

/* Shortens *length by the ending that the name has, in any case. Some name must be left. */
static bool drop_ending(const char *name, size_t *length, const char *const *endings)
{
	for (; *endings; endings++) {
		size_t size = strlen(*endings);

		if (*length > size && name[*length - size - 1] != '/' &&
		    !strncasecmp(name + *length - size, *endings, size)) {
			*length -= size;
			return true;
		}
	}
	return false;
}

static enum kind drop_endings(const char *name, size_t *length)
{
	bool compressed = drop_ending(name, length, codec_endings);

	if (drop_ending(name, length, tar_endings) || drop_ending(name, length, short_tar_endings))
		return KIND_TAR;
	if (drop_ending(name, length, zip_endings))
		return KIND_ZIP;
	if (drop_ending(name, length, sevenzip_endings))
		return KIND_7Z;
	return compressed ? KIND_COMPRESSED : KIND_PLAIN;
}

/* Reads "001" or "ab". Letters count from 0. */
static bool read_counter(const char *text, uint64_t *number)
{
	size_t width = strlen(text);

	if (width > PART_WIDTH_LIMIT)
		return false;
	if (text_to_u64(text, number))
		return true;
	if (width < 2 || width > 3 || strspn(text, LETTERS) != width)
		return false;
	for (*number = 0; *text; text++)
		*number = *number * 26 + (*text - 'a');
	return true;
}

size_t name_without_part(const char *name, uint64_t *number)
{
	const char *dot = strrchr(path_name(name), '.');
	size_t whole = strlen(name);

	*number = 0;
	if (!dot || dot == path_name(name))
		return whole;
	size_t base = dot - name, rest = base;
	const char *counter = text_after(dot, ".part");
	bool is_part;

	if (counter) {
		is_part = read_counter(counter + (*counter == '-' || *counter == '_'), number);
	} else if (strspn(dot + 1, DIGITS)) {
		/* Not x.tar.1, which is what wget calls a second copy; nor x.2017. */
		is_part = strlen(dot) >= 3 && read_counter(dot + 1, number) &&
			  (dot[1] == '0' || strlen(dot) == 4 || drop_endings(name, &rest) != KIND_PLAIN);
	} else {
		/*
		 * Two bare letters are a counter only after an archive's own ending, as in x.tar.ab but not x.tar.gz.
		 */
		is_part = strlen(dot) == 3 && dot[1] < 'g' && read_counter(dot + 1, number) &&
			  drop_endings(name, &rest) != KIND_PLAIN;
	}
	return is_part ? base : whole;
}

bool name_is_wrapper(const char *name)
{
	size_t length = strlen(name);

	return drop_ending(name, &length, wrappers);
}

enum kind name_kind(const char *name)
{
	uint64_t number;
	size_t length = name_without_part(name, &number);

	return drop_endings(name, &length);
}

void name_drop_codec(char *name)
{
	uint64_t number;
	size_t length = name_without_part(name, &number);

	if (drop_ending(name, &length, short_tar_endings))
		memcpy(name + length, ".tar", sizeof(".tar"));
	else if (drop_ending(name, &length, codec_endings))
		name[length] = '\0';
}

char *archive_stem(const char *name)
{
	uint64_t number;
	size_t length = name_without_part(name, &number), packed = length;

	/* x.pth.tar.gz holds the file x.pth.tar. */
	if (drop_ending(name, &packed, codec_endings) && drop_ending(name, &(size_t){ packed }, wrappers))
		return string_copy_n(name, packed);
	drop_endings(name, &length);
	return string_copy_n(name, length);
}

int name_compare_parts(const void *a, const void *b)
{
	uint64_t first, second;

	name_without_part((*(struct entry *const *)a)->origin, &first);
	name_without_part((*(struct entry *const *)b)->origin, &second);
	return (first > second) - (first < second);
}

/* Numbers may start at 0 or 1; letters start at "aa". */
static bool check_series(struct entry *const *files, size_t count, struct error *err)
{
	AUTO_FREE struct entry **parts = memory_zeroed(count, sizeof(*parts));
	uint64_t previous = 0, number;

	memcpy(parts, files, count * sizeof(*parts));
	qsort(parts, count, sizeof(*parts), name_compare_parts);
	for (size_t i = 0; i < count; i++, previous = number) {
		const char *name = parts[i]->origin;
		bool numbered = strchr(DIGITS, name[strlen(name) - 1]);

		name_without_part(name, &number);
		if (i == 0 ? number <= (numbered ? 1 : 0) : number == previous + 1)
			continue;
		if (i == 0)
			error_set(err, "a split archive lacks the parts before %s", name);
		else if (number == previous)
			error_set(err, "%s and %s are the same part of a split archive", parts[i - 1]->origin, name);
		else
			error_set(err, "a split archive lacks the part between %s and %s", parts[i - 1]->origin, name);
		return error_hint(err, "name every part once; --no-unpack keeps them as files");
	}
	return true;
}

bool archive_count_parts(struct entry *const *files, size_t count, size_t *parts, struct error *err)
{
	const char *name = files[0]->origin;
	uint64_t number;
	size_t base = name_without_part(name, &number), run = 1;
	bool is_archive = name_kind(name) != KIND_PLAIN;

	*parts = 1;
	if (!name[base] || files[0]->type != ENTRY_FILE)
		return true;
	/* scan.001 and scan.002 are parts only if the first starts an archive. */
	if (!is_archive && number <= 1 && !archive_detect(files[0], &is_archive, err))
		return false;
	if (!is_archive)
		return true;
	while (run < count && files[run]->type == ENTRY_FILE && !strncmp(files[run]->origin, name, base + 1) &&
	       name_without_part(files[run]->origin, &number) == base)
		run++;
	*parts = run;
	return check_series(files, run, err);
}
