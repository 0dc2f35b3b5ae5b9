#include "kind.h"

#include <string.h>
#include <strings.h>

#include "databake/archive/archive.h"
#include "databake/base/endian.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

#define TAR_CHECKSUM_AT 148
#define TAR_CHECKSUM_SIZE 8
#define ZIP_NAME_SIZE_AT 26
#define ZIP_NAME_AT 30
#define RAR_VERSION_AT 6
#define RAR_FLAGS_AT 10
#define RAR5_SIZE_AT 12
#define VARINT_LIMIT 10
#define REPACK "unpack it with another tool and bake the directory"

static const struct foreign {
	const char *magic, *what, *way_round;
} foreigners[] = {
	{ "Rar!\x1a\x07", "a RAR volume that is not named like NAME.part1.rar", REPACK },
	{ "PK\x07\x08", "a volume of a spanned zip", "name all its volumes, from NAME.z01 to NAME.zip" },
	{ "\x89LZO", "lzop data", "pipe `lzop -dc FILE` into `databake build -`" },
	{ "LRZI", "lrzip data", "pipe `lrzcat FILE` into `databake build -`" },
};

/* These count only under their usual endings. */
static const struct {
	const char *magic;
	enum kind kind;
} named_formats[] = { { "07070", KIND_CPIO }, { "MSCF", KIND_CAB }, { "xar!", KIND_XAR } };

bool head_starts_with(const struct head *head, const char *magic)
{
	return head->size >= strlen(magic) && !memcmp(head->bytes, magic, strlen(magic));
}

bool block_is_zero(const uint8_t block[TAR_BLOCK])
{
	return !block[0] && !memcmp(block, block + 1, TAR_BLOCK - 1);
}

bool block_is_tar_header(const uint8_t block[TAR_BLOCK])
{
	const uint8_t *digit = block + TAR_CHECKSUM_AT, *end = digit + TAR_CHECKSUM_SIZE;
	long stated = 0, sum = 0, signed_sum = 0;

	while (digit < end && *digit == ' ')
		digit++;
	for (; digit < end && *digit >= '0' && *digit <= '7'; digit++)
		stated = stated * 8 + (*digit - '0');
	if (!stated || (digit < end && *digit && *digit != ' '))
		return false;
	for (const uint8_t *at = block; at < block + TAR_BLOCK; at++) {
		int byte = at >= block + TAR_CHECKSUM_AT && at < end ? ' ' : *at;

		sum += byte;
		signed_sum += byte < 128 ? byte : byte - 256;
	}
	/* Some old tars summed signed bytes. Text can hit the sum by chance, but holds no NUL. */
	return (stated == sum || stated == signed_sum) && memchr(block, 0, TAR_BLOCK);
}

static const struct foreign *find_foreign(const struct head *head)
{
	for (size_t i = 0; i < COUNT_OF(foreigners); i++)
		if (head_starts_with(head, foreigners[i].magic))
			return &foreigners[i];
	return NULL;
}

static bool is_web_page(const struct head *head)
{
	AUTO_FREE char *copy = string_copy_n((const char *)head->bytes, head->size);
	const char *text = text_trim(copy);

	return !strncasecmp(text, "<!doctype", 9) || !strncasecmp(text, "<html", 5) || text_after(text, "<?xml");
}

static bool is_text(const struct head *head)
{
	for (size_t i = 0; i < head->size; i++)
		if (head->bytes[i] < '\t' || (head->bytes[i] > '\r' && head->bytes[i] < ' '))
			return false;
	/* Fewer bytes may be all that is left of a magic number. */
	return head->size >= 4;
}

/* Checkpoints and documents go by many names, pytorch_model.bin among them, but their first member gives them away. */
static bool is_zip_wrapper(const struct head *head)
{
	size_t length = head->size > ZIP_NAME_AT ? le_get(head->bytes + ZIP_NAME_SIZE_AT, 2) : SIZE_MAX;

	if (length > head->size || ZIP_NAME_AT + length > head->size)
		return false;
	AUTO_FREE char *first = string_copy_n((const char *)head->bytes + ZIP_NAME_AT, length);
	return text_ends_with(first, "/data.pkl") || !strcmp(first, "[Content_Types].xml") ||
	       !strcmp(first, "mimetype");
}

/* In version 5 the flags follow a checksum, and then a size, a type, the header's flags and perhaps another size. */
static enum kind kind_of_rar(const char *name, const struct head *head)
{
	size_t at = RAR5_SIZE_AT;

	if (name_is_rar_volume(name))
		return head->bytes[RAR_VERSION_AT] ? KIND_RAR5 : KIND_RAR;
	if (head->size < RAR5_SIZE_AT + 4 * VARINT_LIMIT || head->bytes[RAR_VERSION_AT] == 0)
		return head->bytes[RAR_VERSION_AT]     ? KIND_RAR5
		       : head->bytes[RAR_FLAGS_AT] & 1 ? KIND_FOREIGN
						       : KIND_RAR;
	for (size_t field = 0, fields = 3; field < fields; field++, at++) {
		/* A header of another type than 1 starts an encrypted archive. */
		if (field == 1 && head->bytes[at] != 1)
			return KIND_RAR5;
		fields += field == 2 && head->bytes[at] & 1;
		for (size_t end = at + VARINT_LIMIT - 2; at < end && head->bytes[at] & 0x80;)
			at++;
	}
	return head->bytes[at] & 1 ? KIND_FOREIGN : KIND_RAR5;
}

enum kind kind_of(const char *name, const struct head *head)
{
	bool whole_block = head->size == TAR_BLOCK;

	if (name_is_wrapper(name))
		return KIND_PLAIN;
	if (whole_block && block_is_tar_header(head->bytes))
		return KIND_TAR;
	if (codec_of(head->bytes, head->size) || old_codec_of(name, head))
		return KIND_COMPRESSED;
	if (head_starts_with(head, "PK\3\4") || head_starts_with(head, "PK\5\6") ||
	    head_starts_with(head, "PK00PK\3\4"))
		return name_kind(name) == KIND_PLAIN && is_zip_wrapper(head) ? KIND_PLAIN : KIND_ZIP;
	/* `zip -s` marks the first volume so, even when it turns out to be the only one. Others are x.z01 and on. */
	if (head_starts_with(head, "PK\7\10PK\3\4") && name_kind(name) == KIND_ZIP)
		return KIND_ZIP;
	if (head_starts_with(head, "7z\xbc\xaf\x27\x1c"))
		return KIND_7Z;
	if (head_starts_with(head, "Rar!\x1a\x07") && head->size > RAR_FLAGS_AT)
		return kind_of_rar(name, head);
	if (find_foreign(head))
		return KIND_FOREIGN;
	for (size_t i = 0; i < COUNT_OF(named_formats); i++)
		if (head_starts_with(head, named_formats[i].magic) && name_kind(name) == named_formats[i].kind)
			return named_formats[i].kind;

	/* What is left may be an archive with a damaged start, which must not pass for a file of the dataset. */
	enum kind promised = name_kind(name);
	if (promised == KIND_PLAIN || promised >= KIND_CPIO || text_after(path_name(name), "._"))
		return KIND_PLAIN;
	if (!head->size || is_web_page(head))
		return KIND_REFUSED;
	if (promised == KIND_COMPRESSED || is_text(head))
		return KIND_PLAIN;
	if (promised == KIND_TAR && whole_block && block_is_zero(head->bytes))
		return KIND_TAR;
	/* A zip is found from its end, so a program may come before it. */
	return promised == KIND_ZIP ? KIND_ZIP : KIND_REFUSED;
}

bool kind_refuse(const struct head *head, struct error *err)
{
	const struct foreign *foreign = find_foreign(head);

	if (foreign) {
		error_set(err, "it is %s, which databake does not read", foreign->what);
		return error_hint(err, "%s; --no-unpack keeps it as a file", foreign->way_round);
	}
	if (!head->size) {
		error_set(err, "it is empty");
		return error_hint(err, "check the download or the command that should have made it");
	}
	if (head->size == TAR_BLOCK && block_is_zero(head->bytes)) {
		error_set(err, "it starts with zeros, as an empty tar or an unfinished download does");
		return error_hint(err, "check the download or the command that should have made it");
	}
	if (is_web_page(head)) {
		error_set(err, "it is a web page, not an archive");
		return error_hint(err, "the download may need credentials or a fresh link");
	}
	error_set(err, "it is not a tar, zip, 7z or RAR archive, or its start is damaged");
	return error_hint(err, "check the download; to bake a file as it is, name it with --no-unpack");
}

bool archive_detect(const struct entry *file, bool *is_archive, struct error *err)
{
	struct source *source = file->source;
	struct head head = { .size = MIN(file->size, sizeof(head.bytes)) };

	*is_archive = file->type == ENTRY_FILE && !name_is_wrapper(file->origin);
	if (!*is_archive || source->once)
		return true;
	if (head.size) {
		uint64_t length = file->size == SIZE_UNKNOWN ? SIZE_UNKNOWN : head.size;
		AUTO(reader) *start = source->ops->open(source, file, 0, length, err);
		ssize_t got = start ? reader_fill(start, head.bytes, head.size, err) : -1;

		if (got < 0) {
			AUTO_FREE char *description = source_describe(file);

			return error_wrap(err, "read %s", description);
		}
		head.size = got;
	}
	*is_archive = kind_of(file->origin, &head) != KIND_PLAIN;
	return true;
}
