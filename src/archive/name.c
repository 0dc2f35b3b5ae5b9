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
static const char *const codec_endings[] = { ".gz",  ".gzip", ".zst",  ".zstd", ".xz", ".bz2",
					     ".lz4", ".lz",   ".lzma", ".Z",    NULL };
static const char *const short_tar_endings[] = {
	".tgz", ".tzst", ".txz", ".tbz2", ".tbz", ".tlz4", ".tlz", ".taz", NULL
};
static const char *const archive_endings[][2] = {
	[KIND_TAR] = { ".tar" },   [KIND_ZIP] = { ".zip" }, [KIND_7Z] = { ".7z" },   [KIND_RAR] = { ".rar" },
	[KIND_CPIO] = { ".cpio" }, [KIND_CAB] = { ".cab" }, [KIND_XAR] = { ".xar" },
};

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

	if (drop_ending(name, length, short_tar_endings))
		return KIND_TAR;
	for (enum kind kind = 0; kind < COUNT_OF(archive_endings); kind++)
		if (drop_ending(name, length, archive_endings[kind]))
			return kind;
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

/* Whether its first `length` bytes end as an archive's name does. A bare compression does not count: x.zarr is none. */
static bool ends_as_archive(const char *name, size_t length)
{
	return drop_endings(name, &length) > KIND_COMPRESSED;
}

/* For x_partaa, x-part_00, x.tar.gz_aa and x.tar.gz00. */
static size_t without_bare_counter(const char *name, uint64_t *number)
{
	size_t whole = strlen(name), most = MIN(strlen(path_name(name)), PART_WIDTH_LIMIT + 1);

	for (size_t width = 2; width < most && drop_endings(name, &(size_t){ whole }) == KIND_PLAIN; width++) {
		size_t start = whole - width, base = start - (strchr("-_.", name[start - 1]) != NULL);
		bool says_part = drop_ending(name, &base, (const char *[]){ "_part", "-part", ".part", NULL });

		if (read_counter(name + start, number) &&
		    (says_part || (ends_as_archive(name, base) && name[start - 1] != '.' && name[start] < 'g')))
			return base;
	}
	*number = 0;
	return whole;
}

/* The number of a spanned zip's volume, as in x.z01, or 0. */
static uint64_t span_number(const char *name)
{
	const char *dot = strrchr(path_name(name), '.');
	uint64_t number;

	return dot && strlen(dot) >= strlen(".z01") && strchr("zZ", dot[1]) && read_counter(dot + 2, &number) &&
			       strchr(DIGITS, dot[2])
		       ? number
		       : 0;
}

/* Where the ending of x.part1.rar starts, or 0. */
static size_t find_rar_counter(const char *name, uint64_t *number)
{
	size_t end = strlen(name);

	if (!drop_ending(name, &end, archive_endings[KIND_RAR]))
		return 0;
	size_t base = end;

	while (base && strchr(DIGITS, name[base - 1]))
		base--;
	*number = strtoull(name + base, NULL, 10);
	return base < end && end - base <= PART_WIDTH_LIMIT &&
			       drop_ending(name, &base, (const char *[]){ ".part", NULL })
		       ? base
		       : 0;
}

bool name_is_rar_volume(const char *name)
{
	return find_rar_counter(name, &(uint64_t){ 0 });
}

size_t name_without_part(const char *name, uint64_t *number)
{
	const char *dot = strrchr(path_name(name), '.');

	if (!dot || dot == path_name(name))
		return without_bare_counter(name, number);
	size_t rar_base = find_rar_counter(name, number);

	if (rar_base)
		return rar_base;
	if ((*number = span_number(name)))
		return (size_t)(dot - name);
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
	return is_part ? base : without_bare_counter(name, number);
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

	return span_number(name) ? KIND_ZIP : name_is_rar_volume(name) ? KIND_RAR : drop_endings(name, &length);
}

bool archive_is_named_so(const char *name)
{
	return !name_is_wrapper(name) && name_kind(name) > KIND_COMPRESSED;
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

/* A name with no counter comes last, as x.zip does after x.z01. */
static int compare_parts(const void *a, const void *b)
{
	const char *names[] = { (*(struct entry *const *)a)->origin, (*(struct entry *const *)b)->origin };
	uint64_t numbers[2];

	for (size_t i = 0; i < 2; i++)
		if (!names[i][name_without_part(names[i], &numbers[i])])
			numbers[i] = UINT64_MAX;
	return numbers[0] != numbers[1] ? (numbers[0] > numbers[1]) - (numbers[0] < numbers[1])
					: strcmp(names[0], names[1]);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(struct entry *const *)a)->origin, (*(struct entry *const *)b)->origin);
}

/* As text, part10 sorts before part2. But the counters of `split` that we cannot read as numbers do sort as text. */
void name_sort_parts(struct entry **parts, size_t count)
{
	size_t uncounted = 0;

	for (size_t i = 0; i < count; i++)
		uncounted += !parts[i]->origin[name_without_part(parts[i]->origin, &(uint64_t){ 0 })];
	qsort(parts, count, sizeof(*parts), uncounted > 1 ? compare_names : compare_parts);
}

/* Numbers may start at 0 or 1; letters start at "aa". */
static bool check_series(struct entry *const *files, size_t count, struct error *err)
{
	AUTO_FREE struct entry **parts = memory_zeroed(count, sizeof(*parts));
	uint64_t previous = 0, number;

	memcpy(parts, files, count * sizeof(*parts));
	name_sort_parts(parts, count);
	for (size_t i = 0; i < count; i++, previous = number) {
		const char *name = parts[i]->origin;
		bool numbered = strchr(DIGITS, name[strlen(name) - 1]) || name_is_rar_volume(name);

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

/* Where a counter would end: before `split --additional-suffix=.part`. */
static size_t counter_end(const char *name)
{
	return strlen(name) - (text_ends_with(name, ".part") ? strlen(".part") : 0);
}

/* Whether `next` is `name` with its counter up by one. `split` also widens it, as from 89 to 9000 or yz to zaaa. */
static bool follows_in(const char *alphabet, const char *name, const char *next)
{
	size_t end = counter_end(name), at = end;
	AUTO_FREE char *counted = string_format("%.*s%c%c", (int)end, name, *alphabet, *alphabet);

	while (at && counted[at - 1] == alphabet[strlen(alphabet) - 1])
		counted[--at] = *alphabet;
	const char *digit = at ? strchr(alphabet, counted[at - 1]) : NULL;
	size_t length = counter_end(next);

	if (digit)
		counted[at - 1] = digit[1];
	return digit && (length == end || (length == end + 2 && !digit[2])) && !strncmp(counted, next, length) &&
	       !strcmp(name + end, next + length);
}

/* How many of the files, from the first on, are named as `split` names its slices. */
static size_t count_slices(struct entry *const *files, size_t count)
{
	static const char *const alphabets[] = { DIGITS, DIGITS "abcdef", LETTERS };
	size_t most = 1;

	for (size_t i = 0, run; i < COUNT_OF(alphabets); i++) {
		for (run = 1; run < count && files[run]->type == ENTRY_FILE &&
			      follows_in(alphabets[i], files[run - 1]->origin, files[run]->origin);)
			run++;
		most = MAX(most, run);
	}
	return most;
}

/* One character is a counter only where the rest of the name speaks of an archive or a part. */
static bool may_be_first_slice(const char *name)
{
	size_t end = counter_end(name), base = end - 1;

	if (end < 2 || name_kind(name) != KIND_PLAIN)
		return false;
	if (drop_ending(name, &(size_t){ end }, (const char *[]){ "aa", "00", "01", NULL }))
		return true;
	base -= strchr("-_.", name[base - 1]) != NULL;
	return strchr("a0", name[end - 1]) &&
	       (ends_as_archive(name, base) || drop_ending(name, &base, (const char *[]){ "part", NULL }));
}

/* Names such as xaa and xab say nothing. They are slices if the first starts an archive, and the second does not. */
static bool count_unmarked_parts(struct entry *const *files, size_t count, size_t *parts, struct error *err)
{
	bool starts[2] = { false, false };

	if (!may_be_first_slice(files[0]->origin) || count_slices(files, MIN(count, 2)) < 2)
		return true;
	if (!archive_detect(files[0], &starts[0], err) || (starts[0] && !archive_detect(files[1], &starts[1], err)))
		return false;
	if (starts[0] && !starts[1])
		*parts = count_slices(files, count);
	return true;
}

static bool add_last_volume(struct entry *const *files, size_t count, size_t base, size_t *parts, struct error *err)
{
	const char *name = files[0]->origin, *next = *parts < count ? files[*parts]->origin : "";

	if (strncmp(name, next, base) == 0 && strcasecmp(next + base, ".zip") == 0) {
		++*parts;
		return true;
	}
	error_set(err, "a spanned zip lacks its last volume, %.*s.zip", (int)base, name);
	return error_hint(err, "name every volume once; --no-unpack keeps them as files");
}

bool archive_count_parts(struct entry *const *files, size_t count, size_t *parts, struct error *err)
{
	const char *name = files[0]->origin;
	uint64_t number;
	size_t base = name_without_part(name, &number), run = 1;
	bool is_archive = name_kind(name) != KIND_PLAIN;

	*parts = 1;
	if (files[0]->type != ENTRY_FILE)
		return true;
	if (!name[base])
		return count_unmarked_parts(files, count, parts, err);
	/* scan.001 and scan.002 are parts only if the first starts an archive. */
	if (!is_archive && number <= 1 && !archive_detect(files[0], &is_archive, err))
		return false;
	if (!is_archive)
		return true;
	while (run < count && files[run]->type == ENTRY_FILE &&
	       !strncmp(files[run]->origin, name, base + !strchr(DIGITS LETTERS, name[base])) &&
	       name_without_part(files[run]->origin, &number) == base && files[run]->origin[base])
		run++;
	*parts = span_number(name) ? 0 : count_slices(files, count);
	if (*parts >= run)
		return check_series(files, 1, err);
	*parts = run;
	return check_series(files, run, err) && (!span_number(name) || add_last_volume(files, count, base, parts, err));
}
