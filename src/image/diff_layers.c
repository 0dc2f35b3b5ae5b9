#include "diff_layers.h"

#include <string.h>

#include "databake/tree/path.h"
#include "layer_reader.h"

static int compare_layers(const struct layer_info *a, const struct layer_info *b)
{
	int order = memcmp(&a->blob.digest, &b->blob.digest, DIGEST_SIZE);

	order = order ? order : (int)layer_kind(a) - (int)layer_kind(b);
	order = order ? order : a->ours - b->ours;
	order = order ? order : strcmp(a->first, b->first);
	return order ? order : strcmp(a->last, b->last);
}

bool layers_are_same(const struct layer_info *a, const struct layer_info *b)
{
	return compare_layers(a, b) == 0;
}

/* Of two layers of one image. */
static int by_blob_then_position(const void *left, const void *right)
{
	const struct layer_info *a = *(const struct layer_info *const *)left,
				*b = *(const struct layer_info *const *)right;
	int order = compare_layers(a, b);

	return order ? order : (a > b) - (a < b);
}

/* The first layer from `from` on that is the same as `wanted`, or NULL. */
static const struct layer_info *find_same(const struct layer_info *const *sorted, size_t count,
					  const struct layer_info *wanted, const struct layer_info *from)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		int order = compare_layers(sorted[middle], wanted);

		if (order < 0 || (order == 0 && sorted[middle] < from))
			low = middle + 1;
		else
			high = middle;
	}
	return low < count && layers_are_same(sorted[low], wanted) ? sorted[low] : NULL;
}

/* Only layers that keep their order count as shared, because the order decides which one shows. */
static void mark_changed(const struct image *a, bool *changed_a, const struct image *b, bool *changed_b)
{
	AUTO_FREE const struct layer_info **sorted = memory_zeroed(b->layer_count + 1, sizeof(*sorted));
	const struct layer_info *next = b->layers;

	for (size_t i = 0; i < b->layer_count; i++) {
		sorted[i] = &b->layers[i];
		changed_b[i] = true;
	}
	qsort(sorted, b->layer_count, sizeof(*sorted), by_blob_then_position);
	for (size_t i = 0; i < a->layer_count; i++) {
		const struct layer_info *same = find_same(sorted, b->layer_count, &a->layers[i], next);

		changed_a[i] = !same;
		if (same) {
			changed_b[same - b->layers] = false;
			next = same + 1;
		}
	}
}

/* The paths that a layer may have or hide: those from `first` to `last`, and all that lie beneath `last`. */
struct span {
	const char *first, *last;
};

struct spans {
	struct span *items;
	size_t count, capacity;
};

/* A foreign layer's bounds are empty, and all paths lie beneath the root. */
static struct span span_of(const struct layer_info *layer)
{
	return (struct span){ layer->first, path_is_beneath(layer->last, layer->first) ? layer->first : layer->last };
}

static bool reaches(const struct span *span, const char *path)
{
	return path_compare(path, span->last) <= 0 || path_is_beneath(path, span->last);
}

static int by_first(const void *left, const void *right)
{
	return path_compare(((const struct span *)left)->first, ((const struct span *)right)->first);
}

static void add_changed(struct spans *spans, const struct image *image, const bool *changed)
{
	for (size_t i = 0; i < image->layer_count; i++)
		if (changed[i] && !layer_is_empty(&image->layers[i]))
			LIST_PUSH(spans, span_of(&image->layers[i]));
}

/* Sorts the spans, and lets each end no sooner than the one before it. */
static void settle(struct spans *spans)
{
	if (spans->count)
		qsort(spans->items, spans->count, sizeof(*spans->items), by_first);
	for (size_t i = 1; i < spans->count; i++) {
		struct span *before = &spans->items[i - 1], *span = &spans->items[i];

		if (reaches(before, span->last) && !path_is_beneath(before->last, span->last))
			span->last = before->last;
	}
}

static bool meets(const struct spans *settled, struct span span)
{
	size_t low = 0, high = settled->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (reaches(&span, settled->items[middle].first))
			low = middle + 1;
		else
			high = middle;
	}
	return low && reaches(&settled->items[low - 1], span.first);
}

static void add_neighbours(const struct image *image, bool *opens, const struct spans *changed)
{
	for (size_t i = 0; i < image->layer_count; i++)
		opens[i] =
			!layer_is_empty(&image->layers[i]) && (opens[i] || meets(changed, span_of(&image->layers[i])));
}

void diff_choose_layers(const struct image *before, bool *opens_before, const struct image *after, bool *opens_after)
{
	struct spans changed = { 0 };

	mark_changed(before, opens_before, after, opens_after);
	add_changed(&changed, before, opens_before);
	add_changed(&changed, after, opens_after);
	settle(&changed);
	add_neighbours(before, opens_before, &changed);
	add_neighbours(after, opens_after, &changed);
	free(changed.items);
}
