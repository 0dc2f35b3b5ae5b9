/*
 * These functions detect whether a file is an archive, and of which format. The first bytes decide. The name matters in
 * two cases: a format such as .npz is kept whole, and a file that is named like an archive but is none is refused. Any
 * thread may call.
 */
#pragma once

#include "databake/io/codec.h"
#include "databake/source/source.h"

#define TAR_BLOCK 512

enum kind {
	KIND_PLAIN,
	KIND_COMPRESSED,
	KIND_TAR,
	KIND_ZIP,
	KIND_FOREIGN, /* an archive that we do not read */
	KIND_REFUSED, /* a file that is named like an archive, and is none */
	/* one_pass_walk() reads the rest. */
	KIND_7Z,
	KIND_RAR,
	KIND_RAR5,
	KIND_CPIO,
	KIND_CAB,
	KIND_XAR,
};

/* The first bytes of a file. */
struct head {
	uint8_t bytes[TAR_BLOCK];
	size_t size;
};

bool head_starts_with(const struct head *head, const char *magic);
/* A compression that codec_of() does not know, or NULL. */
const struct old_codec *old_codec_of(const char *name, const struct head *head);
/* For data that old_codec_of() knows. Borrows `input`, which starts with `head`. */
struct reader *old_codec_reader(const char *name, const struct head *head, struct reader *input, struct error *err);

enum kind kind_of(const char *name, const struct head *head);
/* Says why a file that is foreign, refused or plain cannot be unpacked. Returns false. */
bool kind_refuse(const struct head *head, struct error *err);

bool block_is_zero(const uint8_t block[TAR_BLOCK]);
bool block_is_tar_header(const uint8_t block[TAR_BLOCK]);

/* Whether the name is that of a format, such as .npz, that its readers need as it is. */
bool name_is_wrapper(const char *name);
/* What the name promises: KIND_TAR for x.tar.gz or x.tar.001, KIND_COMPRESSED for x.gz. */
enum kind name_kind(const char *name);
/* Drops one ending of a compression, in place: x.tar.gz and x.tgz become x.tar. */
void name_drop_codec(char *name);
/* The length of `name` without an ending such as .001 or .partaa, whose place in the series goes to *number. */
size_t name_without_part(const char *name, uint64_t *number);
/* Puts the parts of one split archive in order. */
void name_sort_parts(struct entry **parts, size_t count);
/* Whether it is one of x.part1.rar, x.part2.rar and so on. */
bool name_is_rar_volume(const char *name);
