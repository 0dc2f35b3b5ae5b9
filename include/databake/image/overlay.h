/*
 * An overlay stacks an image's filesystem layers, and addresses their files by inode number as a kernel does. Nothing
 * is read before it is needed.
 *
 * The caller owns the overlay, and all that it is opened with outlives it. Whatever reads can fail, and no failure is
 * remembered. Any thread may call, and none holds a lock while it reads.
 */
#pragma once

#include <sys/uio.h>

#include "databake/base/budget.h"
#include "databake/image/image.h"

#define OVERLAY_ROOT 1
#define OVERLAY_LAYER_LIMIT 16000

/* A file, directory or symlink. Devices, pipes and sockets are left out. */
struct overlay_entry {
	uint64_t number; /* the same in every overlay of the image; 0 for a name that is absent */
	uint64_t size;
	uint8_t type;
	bool executable;
	uint32_t mtime;
};

/* Takes the outcome of one read. Exactly one of these is called, perhaps later and on another thread. */
struct read_reply {
	/* There are under 1,000 pieces, which last until it returns. */
	void (*send)(struct read_reply *self, const struct iovec *pieces, size_t count);
	void (*fail)(struct read_reply *self, struct error *err);
};

/* For blobs that fetch better when they know which file is being read. `file` is where that lies in the blob. */
struct file_read_ops {
	/* Reads a range of a file that is stored in one piece, with no copy. */
	void (*read)(struct ranged *blob, struct byte_range file, struct byte_range range, struct read_reply *reply);
	/* Comes before the blocks of a small compressed file are read from the blob. */
	bool (*will_read)(struct ranged *blob, struct byte_range file, struct error *err);
};

struct overlay_options {
	const struct image *image;              /* within the limit on layers */
	struct ranged *const *blobs;            /* the bytes of each layer */
	const struct file_read_ops *file_reads; /* may be NULL */
	struct memory_cache *memory;            /* for decompressed blocks */
	struct budget *dir_bytes;
	const char *domain; /* Only overlays of one trust domain share what is in `memory`. */
};

/* Does no I/O. */
struct overlay *overlay_open(const struct overlay_options *options);
void overlay_close(struct overlay *overlay);
/*
 * Makes the numbers of directories outlive the process. Those in the borrowed file are valid again, each new one is
 * appended to it, and none is forgotten any more. Call it before any other, and only once the file's last writer is
 * gone.
 */
bool overlay_keep_journal(struct overlay *overlay, int fd, struct error *err);

/*
 * Each directory that these two give is held, and its number is valid until it has been forgotten as often. Other
 * numbers cost no memory, and stay valid.
 */
bool overlay_find(struct overlay *overlay, uint64_t dir, const char *name, struct overlay_entry *entry,
		  struct error *err);
/* Returns false to stop. `next` resumes the listing after this name; it is above 2^48 and below 2^63. */
typedef bool overlay_visitor(void *context, const char *name, const struct overlay_entry *entry, uint64_t next);
/* Visits each name once, from `position` on; any position below 2^48 is the start. */
bool overlay_list(struct overlay *overlay, uint64_t dir, uint64_t position, overlay_visitor *visit, void *context,
		  struct error *err);
void overlay_forget(struct overlay *overlay, uint64_t number, uint64_t times);

uint64_t overlay_parent(struct overlay *overlay, uint64_t dir);
bool overlay_stat(struct overlay *overlay, uint64_t number, struct overlay_entry *entry, struct error *err);
/* Where a file or symlink lies: fills the node but for its path and target, and lends its layer's filesystem. */
struct filesystem *overlay_locate(struct overlay *overlay, uint64_t number, struct node *node, struct error *err);
/* Reads a range within a file that overlay_locate() gave. The caller's cancellation scope lasts until the reply. */
void overlay_read(struct overlay *overlay, const struct node *file, struct byte_range range, struct read_reply *reply);
/* Opens the layer if it is not open. Borrowed. */
struct filesystem *overlay_layer(struct overlay *overlay, size_t layer, struct error *err);
