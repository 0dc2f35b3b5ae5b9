#include "tar_write.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "databake/layer/file_time.h"

struct tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
	char type;
	char target[100], magic[6], version[2], user[32], group[32], major[8], minor[8], prefix[155], unused[12];
};
static_assert(sizeof(struct tar_header) == TAR_BLOCK, "tar header");

#define FIELD_SIZE(field) sizeof(((struct tar_header *)0)->field)
#define SET_NUMBER(header, field, value) set_number((header)->field, sizeof((header)->field), value)

/* Octal while that fits, and base 256 from there, which unlike a pax size record busybox reads too. */
static void set_number(char *field, size_t size, uint64_t value)
{
	bool octal = value >> (3 * (size - 1)) == 0;

	for (size_t i = size - octal; i--; value >>= octal ? 3 : 8)
		field[i] = (char)(octal ? '0' + (value & 7) : value & 0xFF);
	if (!octal)
		field[0] = (char)0x80;
}

static void finish(struct tar_header *header, char type, unsigned mode, uint64_t size, uint32_t mtime)
{
	const uint8_t *bytes = (const uint8_t *)header;
	unsigned sum = 0;

	header->type = type;
	SET_NUMBER(header, mode, mode);
	SET_NUMBER(header, uid, 0);
	SET_NUMBER(header, gid, 0);
	SET_NUMBER(header, size, size);
	SET_NUMBER(header, mtime, mtime);
	SET_NUMBER(header, major, 0);
	SET_NUMBER(header, minor, 0);
	memcpy(header->magic, "ustar", sizeof(header->magic));
	memset(header->version, '0', sizeof(header->version));
	memset(header->checksum, ' ', sizeof(header->checksum));
	for (size_t i = 0; i < TAR_BLOCK; i++)
		sum += bytes[i];
	header->checksum[6] = '\0';
	set_number(header->checksum, 7, sum);
}

/* Returns the record's zeroed payload. */
static char *add_record(struct buffer *out, char type, const char *name, size_t size)
{
	struct tar_header *header = buffer_extend(out, TAR_BLOCK + ROUND_UP(size, TAR_BLOCK));

	memcpy(header->name, name, strlen(name) + 1);
	finish(header, type, 0644, size, FILE_TIME_FIXED);
	return (char *)(header + 1);
}

static size_t long_record_size(size_t length)
{
	return length > FIELD_SIZE(name) ? TAR_BLOCK + ROUND_UP(length + 1, TAR_BLOCK) : 0;
}

static size_t name_length(const struct layer_tree_node *node)
{
	return MAX(node->path_length, 1U) + (node->type == ENTRY_DIR);
}

static size_t target_length(const struct layer_tree_node *node)
{
	return node->type == ENTRY_SYMLINK ? strlen(node->entry->target) : 0;
}

size_t tar_header_size(const struct layer_tree_node *node)
{
	return TAR_BLOCK + long_record_size(name_length(node)) + long_record_size(target_length(node));
}

static void copy_name(char *field, size_t size, const struct layer_tree_node *node)
{
	size_t length = MAX(node->path_length, 1U);

	memcpy(field, node->path_length ? node->entry->path : ".", MIN(length, size));
	if (node->type == ENTRY_DIR && length < size)
		field[length] = '/';
}

/* A cut name must not end in a slash: some readers take that for a directory before they look at the long name. */
static void mask_cut(struct tar_header *header, const struct layer_tree_node *node)
{
	char *last = &header->name[sizeof(header->name) - 1];

	if (node->type != ENTRY_DIR && *last == '/')
		*last = '_';
}

void tar_add_header(struct buffer *out, const struct layer_tree_node *node)
{
	static const char types[] = { [ENTRY_FILE] = '0', [ENTRY_DIR] = '5', [ENTRY_SYMLINK] = '2' };
	static const char long_record[] = "././@LongLink";
	size_t name = name_length(node), target = target_length(node);
	struct tar_header *header;

	if (long_record_size(target))
		memcpy(add_record(out, 'K', long_record, target + 1), node->entry->target, target);
	if (long_record_size(name))
		copy_name(add_record(out, 'L', long_record, name + 1), name, node);
	header = buffer_extend(out, TAR_BLOCK);
	copy_name(header->name, sizeof(header->name), node);
	mask_cut(header, node);
	if (target)
		memcpy(header->target, node->entry->target, MIN(target, sizeof(header->target)));
	finish(header, types[node->type], node_mode(node), node->type == ENTRY_FILE ? node->entry->size : 0,
	       node->mtime);
}

void tar_add_comment(struct buffer *out, size_t size)
{
	char *record = add_record(out, 'x', "PaxHeaders/databake", size);

	snprintf(record, size, "%zu comment=", size);
	record[size - 1] = '\n';
}
