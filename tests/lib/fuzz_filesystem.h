/* What the fuzzers of EROFS and SquashFS ask of any bytes: a walk, a search for every name, and reads that agree. */
#pragma once

#include <string.h>

#include "databake/layer/filesystem.h"
#include "databake/tree/path.h"

struct filesystem_trial {
	struct filesystem *(*open)(struct ranged *image, struct error *err);
	size_t files_read; /* files may share their bytes, so reading all of them could take long */
	size_t bytes_read; /* a few bytes of index can stand for terabytes of zeros */
	bool has_index;    /* that a listing does not use, so a search may yet find damage */
};

static void find_again(const struct filesystem_trial *trial, struct filesystem *filesystem,
		       const struct node_list *nodes, const struct node *node)
{
	size_t name = path_name(node->path) - node->path;
	AUTO_FREE char *parent = string_copy_n(node->path, name ? name - 1 : 0), *clean = string_copy(node->path);
	struct error err;
	uint64_t id = 0;
	bool found = false;

	if (!path_clean(clean, &err) || strcmp(clean, node->path) != 0)
		abort();
	bool searched =
		filesystem->find(filesystem, node_list_find(nodes, parent)->id, node->path + name, &id, &found, &err);

	if (trial->has_index ? searched && !found : !searched || !found || id != node->id)
		abort();
}

/* Whole blocks and their parts take different paths, which must agree, and must not depend on the old memory. */
static void read_twice(struct filesystem *filesystem, const struct node *file, uint64_t offset, size_t size)
{
	size_t cut = size / 3;
	AUTO_FREE char *whole = memory_zeroed(1, size + 1), *parts = memory_zeroed(1, size + 1);
	struct error err;

	memset(parts, '#', size);
	if (filesystem->read_at(filesystem, file->id, whole, size, offset, &err) &&
	    filesystem->read_at(filesystem, file->id, parts + cut, size - cut, offset + cut, &err) &&
	    filesystem->read_at(filesystem, file->id, parts, cut, offset, &err) && memcmp(whole, parts, size) != 0)
		abort();
}

static void read_ends(const struct filesystem_trial *trial, struct filesystem *filesystem, const struct node *file)
{
	size_t size = MIN(file->size, trial->bytes_read);
	struct error err;

	filesystem->locate(filesystem, file->id, &(uint64_t){ 0 }, &(uint64_t){ 0 }, &err);
	read_twice(filesystem, file, 0, size);
	if (file->size > size)
		read_twice(filesystem, file, file->size - size / 8, size / 8);
}

static void try_filesystem(const struct filesystem_trial *trial, const uint8_t *data, size_t size)
{
	struct error err;
	AUTO(ranged) *image = ranged_of_memory(data, size);
	AUTO(filesystem) *filesystem = trial->open(image, &err);
	SCOPED(node_list) nodes = { 0 };
	const struct node *root =
		filesystem ? filesystem_add(filesystem, filesystem->root, &(struct node){ .path = "" }, &nodes, &err)
			   : NULL;

	if (!root)
		return;
	filesystem->find(filesystem, root->id, "data", &(uint64_t){ 0 }, &(bool){ false }, &err);
	if (!filesystem_walk(filesystem, root, true, &nodes, &err))
		return;
	for (size_t i = 1; i < nodes.count; i++) {
		find_again(trial, filesystem, &nodes, nodes.items[i]);
		if (i < trial->files_read)
			read_ends(trial, filesystem, nodes.items[i]);
	}
}
