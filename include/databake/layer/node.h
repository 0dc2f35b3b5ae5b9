/*
 * A node is a file, directory, symlink or whiteout that was read from a layer of an existing image. (A build's own
 * files are entries: see tree.h.) A node list holds nodes, and can merge several layers as overlayfs does. Only one
 * thread may use a list at a time.
 */
#pragma once

#include "databake/base/digest.h"
#include "databake/base/memory.h"

enum node_type {
	NODE_FILE,
	NODE_DIR,
	NODE_SYMLINK,
	NODE_SPECIAL,  /* a device, pipe or socket */
	NODE_WHITEOUT, /* removes its path from the layers below */
};

struct node {
	const char *path; /* clean; "" is the root */
	union {
		const char *target;          /* NODE_SYMLINK */
		const struct digest *sha256; /* NODE_FILE: of its content, where that was asked for */
	};
	uint64_t size;   /* of a file's content or a symlink's target */
	uint64_t id;     /* within its layer: an inode number, or a tar member's position. Hard links share it */
	uint64_t offset; /* of the content in the blob, if `contiguous` */
	uint32_t layer;
	uint32_t mtime; /* of a file, as stored; layer_node_time() gives the one to show */
	uint8_t type;
	bool executable, contiguous;
	bool opaque; /* a directory that hides what the layers below have in it */
	bool shown;  /* for the list's user: no upper layer hides it */
};

/* Starts zeroed. It owns the nodes that node_list_add() made; LIST_PUSH() adds a borrowed one. */
struct node_list {
	struct node **items;
	size_t count, capacity;
	struct arena arena;
	uint64_t bytes;   /* of memory, roughly */
	uint64_t ceiling; /* machine_memory_ceiling(), once the list is long enough to ask */
};

/*
 * Copies the node, its path and its target. Fails where the list outgrows anything that an honest layer of
 * `blob_size` bytes could give, or the machine's memory runs short.
 */
struct node *node_list_add(struct node_list *list, const struct node *node, uint64_t blob_size, struct error *err);
/* For a process that serves several tenants: the most memory that one image's names may take. Set it before any thread
 * starts. */
extern uint64_t node_names_limit;
/* Appends all of `from` and leaves it empty. */
void node_list_take(struct node_list *into, struct node_list *from);
/* In a list in path order: where the node at `path` is, or the count when it is absent. */
size_t node_list_position(const struct node_list *sorted, const char *path);
struct node *node_list_find(const struct node_list *sorted, const char *path); /* NULL when absent */
/*
 * Keeps what a mount of the layers shows, in path order. Each layer's nodes must lie at or beneath one directory, the
 * same for all, and include every directory on the way.
 */
void node_list_overlay(struct node_list *list);
void node_list_count_files(const struct node_list *list, uint64_t *files, uint64_t *bytes);
/* Sorts by layer, then by where the content lies: the order in which files are cheapest to read. */
int node_compare_position(const struct node *a, const struct node *b);
void node_list_sort_by_position(struct node_list *list);
void node_list_release(struct node_list *list);
