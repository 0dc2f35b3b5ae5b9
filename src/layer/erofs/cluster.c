#include "cluster.h"

#include <lz4.h>
#include <lz4hc.h>
#include <string.h>
#include <zstd.h>

#include "databake/base/endian.h"

/* zstd's frame: magic, flags and window; then, as fsck.erofs wants it, the size of the content. */
#define FRAME_START 6U
#define FRAME_FLAGS 4U
#define FRAME_HAS_SIZE 0x80U
#define FRAME_HEADER (FRAME_START + sizeof(le32))
/* The header of each of its blocks: a bit for the last, two for the type, and the size. */
#define PIECE_HEADER 3U
#define PIECE_LAST 1U
#define PIECE_SIZE_SHIFT 3

#define RATIO_UNIT 256U
#define SPACE_MIN 192U /* less is not worth the tables of another piece */
#define TOLERATED_GAP 384U
#define TRIES_MAX 4U

struct coder {
	struct compression setting;
	void *state;
	bool tries_all;
	size_t ratio; /* of content to compressed bytes in the latest piece, in RATIO_UNITs */
	uint8_t out[CLUSTER_SIZE];
};

/* What has been put into coder->out. */
struct filling {
	size_t taken, made;
};

static struct filling fill_lz4(struct coder *coder, const char *data, size_t size)
{
	char *out = (char *)coder->out;
	int taken = (int)size, made;

	if (coder->setting.level == 1) {
		made = LZ4_compress_destSize(data, out, &taken, CLUSTER_SIZE);
	} else {
		if (!coder->state)
			coder->state = memory_zeroed(1, (size_t)LZ4_sizeofStateHC());
		made = LZ4_compress_HC_destSize(coder->state, data, out, &taken, CLUSTER_SIZE, coder->setting.level);
	}
	return (struct filling){ made > 0 ? (size_t)taken : 0, (size_t)made };
}

static void start_frame(struct coder *coder, size_t size)
{
	if (!coder->state) {
		coder->state = memory_checked(ZSTD_createCCtx());
		ZSTD_CCtx_setParameter(coder->state, ZSTD_c_compressionLevel, coder->setting.level);
		ZSTD_CCtx_setParameter(coder->state, ZSTD_c_windowLog, CLUSTER_WINDOW_BITS);
		ZSTD_CCtx_setParameter(coder->state, ZSTD_c_contentSizeFlag, 0);
	}
	ZSTD_CCtx_reset(coder->state, ZSTD_reset_session_only);
	ZSTD_CCtx_setPledgedSrcSize(coder->state, size);
}

/* False if it did not fit, which spoils the coder's state but not the pieces before it. */
static bool add_piece(struct coder *coder, const char *data, size_t size, struct filling *filling)
{
	ZSTD_inBuffer in = { data + filling->taken, MIN(size, ZSTD_BLOCKSIZE_MAX), 0 };
	ZSTD_outBuffer out = { coder->out + filling->made, CLUSTER_SIZE - PIECE_HEADER - filling->made, 0 };
	size_t unwritten = ZSTD_compressStream2(coder->state, &out, &in, ZSTD_e_flush);

	if (ZSTD_isError(unwritten) || !out.pos)
		return false;
	coder->ratio = MAX(in.size * RATIO_UNIT / (out.pos + unwritten), RATIO_UNIT);
	if (unwritten)
		return false;
	filling->taken += in.size;
	filling->made += out.pos;
	return true;
}

/*
 * The first `known` bytes have fitted before. Each later piece aims at two thirds of the space that is left. Returns
 * false if one overflowed.
 */
static bool fill_frame(struct coder *coder, const char *data, size_t size, size_t known, struct filling *filling)
{
	size_t ratio = coder->ratio;

	*filling = (struct filling){ 0, FRAME_HEADER - FRAME_START };
	start_frame(coder, size);
	while (filling->taken < known)
		if (!add_piece(coder, data, known - filling->taken, filling))
			return false;
	for (; filling->taken < size && filling->made + SPACE_MIN <= CLUSTER_SIZE; ratio = coder->ratio) {
		size_t step = (CLUSTER_SIZE - filling->made) * 2 / 3 * ratio / RATIO_UNIT;

		if (!add_piece(coder, data, MIN(step, size - filling->taken), filling))
			return false;
	}
	return true;
}

/*
 * zstd cannot be told to stop at a size. But a frame may end after any of its pieces, so ever smaller ones are added
 * until the cluster is nearly full, and a last, raw one takes up the rest of its block. Content is compressed again
 * only where a piece overflowed and left much of a block empty.
 */
static struct filling fill_zstd(struct coder *coder, const char *data, size_t size)
{
	struct filling filling = { 0 };
	size_t raw;

	for (unsigned tries = 0; tries < TRIES_MAX; tries++)
		if (fill_frame(coder, data, size, filling.taken, &filling) ||
		    ROUND_UP(filling.made + PIECE_HEADER, PACK_BLOCK) - filling.made < TOLERATED_GAP)
			break;
	if (!filling.taken)
		return filling;
	memmove(coder->out, coder->out + FRAME_HEADER - FRAME_START, FRAME_START);
	coder->out[FRAME_FLAGS] |= FRAME_HAS_SIZE;
	filling.made += PIECE_HEADER;
	raw = MIN(size - filling.taken, ROUND_UP(filling.made, PACK_BLOCK) - filling.made);
	le_set(coder->out + filling.made - PIECE_HEADER, PIECE_HEADER, raw << PIECE_SIZE_SHIFT | PIECE_LAST);
	memcpy(coder->out + filling.made, data + filling.taken, raw);
	le_set(coder->out + FRAME_START, sizeof(le32), filling.taken + raw);
	return (struct filling){ filling.taken + raw, filling.made + raw };
}

/* A gain of less than 1 in 64 does not pay for decompressing. */
static bool fill(struct coder *coder, const char *data, size_t size, struct filling *filling)
{
	if (size <= PACK_BLOCK || !(coder->tries_all || compression_may_help(data, MIN(size, CLUSTER_SIZE))))
		return false;
	*filling = coder->setting.kind == COMPRESSION_LZ4 ? fill_lz4(coder, data, size) : fill_zstd(coder, data, size);
	return ROUND_UP(filling->made, PACK_BLOCK) < filling->taken - filling->taken / 64;
}

void clusters_make(struct compression setting, char *data, size_t size, struct clusters *out)
{
	struct coder coder = { .setting = setting, .ratio = 3 * RATIO_UNIT };

	/* The fast coder passes over noise cheaply, and finds repeats in it that a sample cannot. */
	coder.tries_all = setting.kind == COMPRESSION_LZ4 && setting.level == 1 && compression_may_help(data, size);
	for (size_t from = 0, to = 0; from < size;) {
		struct filling filling;
		bool compressed = fill(&coder, data + from, size - from, &filling);
		size_t taken = compressed ? filling.taken : MIN(size - from, CLUSTER_SIZE);
		size_t made = compressed ? filling.made : taken, stored = ROUND_UP(made, PACK_BLOCK);

		if (compressed) {
			memset(data + to, 0, stored - made);
			memcpy(data + to + stored - made, coder.out, made);
			LIST_PUSH(out, ((struct cluster){ (uint32_t)taken, (uint16_t)(stored / PACK_BLOCK), true }));
		} else {
			if (to != from)
				memmove(data + to, data + from, taken);
			memset(data + to + made, 0, stored - made);
			/* Kernels before 6.8 take no plain cluster of several blocks. */
			for (size_t done = 0; done < taken; done += PACK_BLOCK)
				LIST_PUSH(out, ((struct cluster){ (uint32_t)MIN(taken - done, PACK_BLOCK), 1, false }));
		}
		from += taken;
		to += stored;
	}
	if (setting.kind == COMPRESSION_ZSTD)
		ZSTD_freeCCtx(coder.state);
	else
		free(coder.state);
}
