#include "databake/layer/node.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/io/machine.h"
#include "databake/tree/path.h"

/* A million empty files compress to a few bytes each, and take about a hundred here. */
#define BYTES_FOR_ANY_LAYER (128 * MiB)
#define BYTES_PER_BLOB_BYTE 64
#define NODES_BETWEEN_MEMORY_CHECKS 1024

uint64_t node_names_limit = UINT64_MAX;

/* This looks at the whole process, because an image can have many layers that each stay within their own limit. */
static bool memory_is_short(struct node_list *list)
{
	if (!list->ceiling)
		list->ceiling = machine_memory_ceiling();
	return machine_memory_used() > list->ceiling;
}

static bool has_space(struct node_list *list, uint64_t blob_size, struct error *err)
{
	if (list->bytes > BYTES_FOR_ANY_LAYER && (list->bytes - BYTES_FOR_ANY_LAYER) / BYTES_PER_BLOB_BYTE > blob_size)
		return error_of_kind(err, ERROR_DAMAGED, "the layer lists far more names than its size can hold");
	if (list->bytes > node_names_limit)
		return error_set(err, "the layer's names take more than the limit of %s",
				 text_of_size(node_names_limit).text);
	if ((list->count + 1) % NODES_BETWEEN_MEMORY_CHECKS == 0 && memory_is_short(list)) {
		error_set(err, "the image's names take over %s, which is most of the memory here",
			  text_of_size(list->ceiling).text);
		return error_hint(err, "give the command more memory");
	}
	return true;
}

struct node *node_list_add(struct node_list *list, const struct node *node, uint64_t blob_size, struct error *err)
{
	size_t path_length = strlen(node->path);
	size_t target_length = node->type == NODE_SYMLINK ? strlen(node->target) : 0;

	list->bytes += sizeof(*node) + sizeof(node) + path_length + target_length;
	if (!has_space(list, blob_size, err))
		return NULL;
	struct node *copy = arena_alloc(&list->arena, sizeof(*copy));

	*copy = *node;
	copy->path = arena_string(&list->arena, node->path, path_length);
	if (node->type == NODE_SYMLINK)
		copy->target = arena_string(&list->arena, node->target, target_length);
	LIST_PUSH(list, copy);
	return copy;
}

void node_list_take(struct node_list *into, struct node_list *from)
{
	for (size_t i = 0; i < from->count; i++)
		LIST_PUSH(into, from->items[i]);
	into->bytes += from->bytes;
	arena_merge(&into->arena, &from->arena);
	node_list_release(from);
}

static int against_node(const void *path, const void *item)
{
	return path_compare(path, (*(struct node *const *)item)->path);
}

size_t node_list_position(const struct node_list *sorted, const char *path)
{
	struct node **found =
		sorted->count ? bsearch(path, sorted->items, sorted->count, sizeof(*found), against_node) : NULL;

	return found ? (size_t)(found - sorted->items) : sorted->count;
}

struct node *node_list_find(const struct node_list *sorted, const char *path)
{
	size_t at = node_list_position(sorted, path);

	return at < sorted->count ? sorted->items[at] : NULL;
}

static int by_path_then_top_layer(const void *left, const void *right)
{
	const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
	int order = path_compare(a->path, b->path);

	return order ? order : (a->layer < b->layer) - (a->layer > b->layer);
}

/* A path that later nodes may lie beneath, and the lowest layer that shows there. */
struct scope {
	const char *path;
	uint32_t floor;
};

/* `stack` holds the nodes at one path, from the top layer down. */
static uint32_t floor_beneath(struct node *const *stack, size_t count, uint32_t floor)
{
	for (size_t i = 0; i < count && stack[i]->layer >= floor; i++) {
		if (stack[i]->type != NODE_DIR)
			return stack[i]->layer + 1;
		if (stack[i]->opaque)
			return stack[i]->layer;
	}
	return floor;
}

void node_list_overlay(struct node_list *list)
{
	struct {
		struct scope *items;
		size_t count, capacity;
	} scopes = { 0 };
	size_t kept = 0;

	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), by_path_then_top_layer);
	for (size_t at = 0, end; at < list->count; at = end) {
		struct node *top = list->items[at];

		end = at + 1;
		while (end < list->count && strcmp(list->items[end]->path, top->path) == 0)
			end++;
		while (scopes.count && !path_is_beneath(top->path, scopes.items[scopes.count - 1].path))
			scopes.count--;
		uint32_t floor = scopes.count ? scopes.items[scopes.count - 1].floor : 0;
		struct scope scope = { top->path, floor_beneath(list->items + at, end - at, floor) };

		LIST_PUSH(&scopes, scope);
		if (top->layer >= floor && top->type != NODE_WHITEOUT)
			list->items[kept++] = top;
	}
	list->count = kept;
	free(scopes.items);
}

void node_list_count_files(const struct node_list *list, uint64_t *files, uint64_t *bytes)
{
	*files = *bytes = 0;
	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i]->type == NODE_FILE) {
			++*files;
			*bytes += list->items[i]->size;
		}
	}
}

int node_compare_position(const struct node *a, const struct node *b)
{
	if (a->layer != b->layer)
		return a->layer < b->layer ? -1 : 1;
	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return (a->id > b->id) - (a->id < b->id);
}

static int by_position(const void *left, const void *right)
{
	return node_compare_position(*(struct node *const *)left, *(struct node *const *)right);
}

void node_list_sort_by_position(struct node_list *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), by_position);
}

void node_list_release(struct node_list *list)
{
	free(list->items);
	arena_release(&list->arena);
	*list = (struct node_list){ 0 };
}
