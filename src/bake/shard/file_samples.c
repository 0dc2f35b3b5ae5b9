#include "file_samples.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/json_name.h"
#include "plan.h"

#define RUNS 64
/*
 * A source counts as two volumes: the filesystem of its top directory, and all others. One of them may be shared while
 * the other is local to each node.
 */
#define VOLUMES 2
#define CONTENT_SAMPLE (4 * KiB)

static void collect(const struct inputs *inputs, const struct entries *entries, struct entries *by_volume)
{
	for (size_t i = 0; i < entries->count; i++) {
		struct entry *entry = entries->items[i];

		if (entry->size && entry->source == inputs->items[entry->rank].source && entry->source->local)
			LIST_PUSH(&by_volume[entry->rank * VOLUMES + entry->other_device], entry);
	}
}

/* A hash of the middle of a file, or NULL. A file that cannot be read is for the shard that bakes it to report. */
static json_t *describe_content(const struct entry *file)
{
	uint64_t length = MIN(file->size, CONTENT_SAMPLE);
	struct error ignored;
	AUTO(reader) *reader = file->source->ops->open(file->source, file, (file->size - length) / 2, length, &ignored);
	char bytes[CONTENT_SAMPLE];

	if (!reader || reader_fill(reader, bytes, length, &ignored) != (ssize_t)length)
		return NULL;
	return json_sprintf("%016" PRIx64, hash64(bytes, length));
}

/*
 * Splits the files into runs. Any write changes a run's `hash`. Its `sample` comes from one file alone, so it usually
 * stays equal on shared storage even after a write.
 */
static json_t *describe_runs(const struct entries *files)
{
	size_t count = MIN(files->count, RUNS);
	json_t *runs = json_array();

	for (size_t run = 0; run < count; run++) {
		size_t first = files->count * run / count;
		uint64_t sum = 0, min = UINT64_MAX;

		/* A local file's `version` is 0 just after a write, while its `locator` always hashes its inode and
		 * times. */
		for (size_t i = first; i < files->count * (run + 1) / count; i++) {
			sum += files->items[i]->locator;
			min = MIN(min, files->items[i]->locator);
		}
		json_array_append_new(
			runs, json_pack("{s:o, s:o*, s:o, s:o}", "first", json_of_name(files->items[first]->path),
					"content", describe_content(files->items[first]), "hash",
					json_sprintf("%016" PRIx64, sum), "sample", json_sprintf("%016" PRIx64, min)));
	}
	return runs;
}

json_t *file_samples_describe(const struct inputs *inputs, const struct streams *streams, const struct stack *stack)
{
	size_t count = inputs->count * VOLUMES;
	AUTO_FREE struct entries *by_volume = memory_zeroed(count, sizeof(*by_volume));
	json_t *volumes = json_array();

	for (size_t i = 0; i < stack->layers.count; i++)
		collect(inputs, &stack->layers.items[i]->members, by_volume);
	for (size_t i = 0; i < streams->count; i++)
		collect(inputs, &streams->items[i].parts, by_volume);
	for (size_t i = 0; i < count; i++) {
		json_array_append_new(volumes, describe_runs(&by_volume[i]));
		entries_release(&by_volume[i]);
	}
	return volumes;
}

/*
 * An earlier shard that has one of these samples, and so shares storage with this one. If there is none, adds the
 * samples to `owners` and returns this shard.
 */
static unsigned find_same_storage(json_t *owners, const json_t *runs, unsigned shard)
{
	for (size_t i = 0; i < json_array_size(runs); i++) {
		const json_t *earlier = json_object_get(owners, plan_text(json_array_get(runs, i), "sample"));

		if (earlier)
			return (unsigned)json_integer_value(earlier);
	}
	for (size_t i = 0; i < json_array_size(runs); i++)
		json_object_set_new(owners, plan_text(json_array_get(runs, i), "sample"), json_integer(shard));
	return shard;
}

/* Sets *unrelated to a shard that shares the volume with no earlier one, if there is such. */
static bool check_volume(const json_t *const *samples, unsigned shards, size_t volume, unsigned *unrelated,
			 struct error *err)
{
	AUTO_JSON json_t *owners = json_object();

	for (unsigned shard = 0; shard < shards; shard++) {
		const json_t *runs = json_array_get(samples[shard], volume);
		unsigned peer = find_same_storage(owners, runs, shard);

		if (shard && peer == shard && json_array_size(runs))
			*unrelated = shard;
		for (size_t i = 0; i < json_array_size(runs); i++) {
			const json_t *run = json_array_get(runs, i);

			if (json_equal(run, json_array_get(json_array_get(samples[peer], volume), i)))
				continue;
			error_set(err,
				  "%s, or a file soon after it, changed between the starts of shard %u and shard %u",
				  plan_text(run, "first"), peer, shard);
			return error_hint(err, "run the shards again on a source that does not change; they reuse the "
					       "layers that are stored. If each node has its own copy of that part, "
					       "name it as a source of its own");
		}
	}
	return true;
}

/* Copies have times and inodes of their own, so only their content can show that they differ. */
static bool check_content(const json_t *const *samples, unsigned shards, size_t volume, struct error *err)
{
	const json_t *runs = json_array_get(samples[0], volume);

	for (unsigned shard = 1; shard < shards; shard++) {
		for (size_t i = 0; i < json_array_size(runs); i++) {
			const json_t *ours = json_array_get(runs, i);
			const json_t *theirs = json_array_get(json_array_get(samples[shard], volume), i);
			const char *content = plan_text(ours, "content"), *other = plan_text(theirs, "content");

			if (!*content || !*other || strcmp(content, other) == 0 ||
			    strcmp(plan_text(ours, "first"), plan_text(theirs, "first")) != 0)
				continue;
			error_set(err, "shards 0 and %u saw different content in %s", shard, plan_text(ours, "first"));
			return error_hint(err, "run the shards again on equal copies of a source that does not change");
		}
	}
	return true;
}

bool file_samples_check(const json_t *const *samples, unsigned shards, struct report *report, struct error *err)
{
	unsigned unrelated = 0;

	for (size_t volume = 0; volume < json_array_size(samples[0]); volume++)
		if (!check_volume(samples, shards, volume, &unrelated, err) ||
		    !check_content(samples, shards, volume, err))
			return false;
	if (unrelated)
		report_warning(report,
			       "shards 0 and %u saw other file times or inodes throughout a source or a filesystem "
			       "in it: they are taken for copies, so only names, sizes, modes and samples of content "
			       "were compared",
			       unrelated);
	return true;
}
