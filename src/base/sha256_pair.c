/*
 * Each SHA-NI round waits for the one before it, which leaves the unit idle half of the time. The rounds of a second
 * stream fill those gaps.
 */
#include "sha256_pair.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>

#define WITH_SHA_NI __attribute__((target("sha,sse4.1")))
#define INLINE static inline __attribute__((always_inline)) WITH_SHA_NI

/* FIPS 180-4, section 4.2.2. */
static _Alignas(16) const uint32_t round_constants[64] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
	0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
	0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
	0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
	0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
	0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
	0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

/* The state in the order that the instructions want, and the last sixteen words of the message schedule. */
struct lane {
	__m128i abef, cdgh;
	__m128i words[4];
};

INLINE struct lane load_state(const uint32_t *s)
{
	return (struct lane){ _mm_set_epi32((int)s[0], (int)s[1], (int)s[4], (int)s[5]),
			      _mm_set_epi32((int)s[2], (int)s[3], (int)s[6], (int)s[7]) };
}

INLINE void store_state(uint32_t *state, const struct lane *lane)
{
	_mm_storeu_si128((__m128i *)state, _mm_shuffle_epi32(_mm_unpackhi_epi64(lane->cdgh, lane->abef), 0x1B));
	_mm_storeu_si128((__m128i *)state + 1, _mm_shuffle_epi32(_mm_unpacklo_epi64(lane->cdgh, lane->abef), 0x1B));
}

/* The words for rounds 4 * step to 4 * step + 3, with their constants added. */
INLINE __m128i schedule(struct lane *lane, const uint8_t *block, unsigned step)
{
	const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
	__m128i *words = lane->words, next;

	if (step < 4) {
		next = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)block + step), big_endian);
	} else {
		next = _mm_sha256msg1_epu32(words[step % 4], words[(step + 1) % 4]);
		next = _mm_add_epi32(next, _mm_alignr_epi8(words[(step + 3) % 4], words[(step + 2) % 4], 4));
		next = _mm_sha256msg2_epu32(next, words[(step + 3) % 4]);
	}
	words[step % 4] = next;
	return _mm_add_epi32(next, _mm_load_si128((const __m128i *)round_constants + step));
}

INLINE void four_rounds(struct lane *lane, const uint8_t *block, unsigned step)
{
	__m128i input = schedule(lane, block, step);

	lane->cdgh = _mm_sha256rnds2_epu32(lane->cdgh, lane->abef, input);
	lane->abef = _mm_sha256rnds2_epu32(lane->abef, lane->cdgh, _mm_shuffle_epi32(input, 0x0E));
}

INLINE void add_state(struct lane *lane, const struct lane *before)
{
	lane->abef = _mm_add_epi32(lane->abef, before->abef);
	lane->cdgh = _mm_add_epi32(lane->cdgh, before->cdgh);
}

static WITH_SHA_NI void hash_blocks(uint32_t *a_state, const uint8_t *a_data, uint32_t *b_state, const uint8_t *b_data,
				    size_t blocks)
{
	struct lane a = load_state(a_state), b = load_state(b_state);

	for (; blocks--; a_data += 64, b_data += 64) {
		const struct lane a_before = a, b_before = b;

#pragma GCC unroll 16
		for (unsigned step = 0; step < 16; step++) {
			four_rounds(&a, a_data, step);
			four_rounds(&b, b_data, step);
		}
		add_state(&a, &a_before);
		add_state(&b, &b_before);
	}
	store_state(a_state, &a);
	store_state(b_state, &b);
}

/* SHA-NI has only the SSE encoding, which runs at half speed here if a library has left these halves in use. */
static __attribute__((target("avx"), noinline)) void clear_upper_halves(void)
{
	_mm256_zeroupper();
}

/* In a virtual machine each CPUID traps, so the answer is kept. */
static bool has_sha_ni(void)
{
	static atomic_int known; /* 1: yes, -1: no */
	unsigned eax, ebx, ecx, edx;

	if (!known)
		known = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_SHA) ? 1 : -1;
	return known > 0;
}

bool sha256_pair_blocks(uint32_t a[8], const uint8_t *a_data, uint32_t b[8], const uint8_t *b_data, size_t blocks)
{
	if (!has_sha_ni())
		return false;
	if (__builtin_cpu_supports("avx"))
		clear_upper_halves();
	hash_blocks(a, a_data, b, b_data, blocks);
	return true;
}
#else
bool sha256_pair_blocks(uint32_t a[8], const uint8_t *a_data, uint32_t b[8], const uint8_t *b_data, size_t blocks)
{
	(void)a, (void)a_data, (void)b, (void)b_data, (void)blocks;
	return false;
}
#endif
