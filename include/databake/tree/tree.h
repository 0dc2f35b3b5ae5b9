/*
 * A tree lists the files, directories and symlinks of a dataset during a build. Each is an entry, which names the
 * source that gives its content. The content itself is not held. Nothing here can fail.
 */
#pragma once

#include <stdint.h>

#include "databake/base/digest.h"
#include "databake/base/memory.h"

struct source;

enum entry_type {
	ENTRY_FILE,
	ENTRY_DIR,
	ENTRY_SYMLINK,
};

/* A build holds one for each file, so it is kept small. */
struct entry {
	const char *path;   /* in the image */
	const char *origin; /* the name that its source listed it under */
	union {
		const char *target;          /* ENTRY_SYMLINK */
		const struct digest *sha256; /* ENTRY_FILE: what the content must hash to, or NULL */
	};
	struct source *source; /* gives the content */
	uint64_t size;         /* 0 unless ENTRY_FILE */
	/*
	 * A hash64() of whatever changes when the content does: an ETag, an object id, or times and inode. Layers are
	 * reused on it, so a source with no such evidence gives 0, and its files are read again by every build.
	 */
	uint64_t version;
	union { /* the source's own */
		uint64_t locator;
		const void *detail;
	};
	uint32_t archive; /* position of the archive that it came out of, from 1; else 0 */
	uint16_t rank;    /* position of its SOURCE among those of the build */
	uint8_t type : 2;
	bool executable : 1;
	bool refuse_pointer : 1; /* reading it fails if it turns out to be a pointer of LFS or git-annex */
	bool other_device : 1;   /* a local file that is not on the filesystem of its source's top */
	bool linked : 1;         /* a file of an NFS source that was reached through a symlink */
	bool shadowed;           /* another entry at the same path has won */
};

/* An empty file is opened only to check its hash. */
static inline bool entry_needs_reading(const struct entry *entry)
{
	return entry->type == ENTRY_FILE && (entry->size || entry->sha256);
}

struct entries {
	struct entry **items;
	size_t count, capacity;
};
void entries_release(struct entries *entries); /* frees only the list */
/* Into path order. Entries at one path keep their order. */
void entries_sort(struct entries *entries);
/* In a sorted list: the position of the first entry that is not before `path`. */
size_t entries_search(const struct entries *sorted, const char *path);

/* Owns entries and their texts. Starts zeroed; one thread at a time. */
struct tree {
	struct entries entries;
	struct arena arena;
};
/* Copies the entry, its path, origin, target and sha256. An origin that ends the path costs nothing. */
struct entry *tree_add(struct tree *tree, const struct entry *entry);
/* Appends all of `from` and leaves it empty. Pointers to entries stay valid. */
void tree_merge(struct tree *into, struct tree *from);
void tree_release(struct tree *tree);
