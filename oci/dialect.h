/*
 * Registries differ in the uploads that they accept: one streamed PATCH, one PUT, or chunks. Each of these is a
 * dialect. A `struct choice` picks the dialect and chunk size for one blob, and moves on to others when the registry
 * refuses. The next blob starts with what worked. One thread at a time may use it.
 */
#pragma once

#include "registry.h"

struct choice {
	struct registry *registry;
	uint64_t blob_size;
	struct method method;
	uint64_t min_chunk_size; /* that the registry asked for */
	unsigned refused;        /* a bit for each dialect */
	bool adapted;
	unsigned streak; /* chunks of this size that have arrived */
	bool growing;    /* this size is a trial */
};

/* The registry is connected. */
void choice_begin(struct choice *choice, struct registry *registry, const struct blob_maker *maker);
/* The most that one request carries. */
uint64_t choice_request_size(const struct choice *choice);
/* Rules this dialect out. When no other is left, completes *err, which holds the refusal, and returns false. */
bool choice_next_dialect(struct choice *choice, struct error *err);
/*
 * Goes to chunks below `size`, if there can be any. Unless the limit is `certain`, they grow again while they arrive.
 */
bool choice_shrink(struct choice *choice, uint64_t size, bool certain, const struct error *cause);
/* Leaves only chunks to try. */
void choice_rule_out_large(struct choice *choice);
void choice_chunk_arrived(struct choice *choice);
/* After a failure: whether it was that of a larger size on trial, which is then given up. */
bool choice_end_trial(struct choice *choice);
/* The blob is stored. */
void choice_share(const struct choice *choice);
