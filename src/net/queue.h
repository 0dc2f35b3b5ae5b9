/* What the two files of a queue share: queue.c decides when each job runs, and queue_job.c fetches its range. */
#pragma once

#include "databake/base/cancel.h"
#include "exchange.h"

struct job {
	struct exchange exchange; /* the current one, or the last */
	struct http_range *range;
	struct cancel_scope *scope;
	struct job *next;
	double queued_at;

	struct redirect_chain chain;
	uint64_t length, received;
	size_t part, part_used; /* where the next byte goes */
	unsigned restarts, refusals;
};

/* NULL when the range's request is not valid. */
struct job *job_open(struct http_range *range);
/* Sets up a request for what the range still lacks, on a new handle. Takes the reference to `host`. */
bool job_begin(struct job *job, struct host *host, struct x509_store_st *trusted, bool multiplex, struct error *err);

enum job_outcome {
	JOB_DONE,
	JOB_AGAIN,
	JOB_FAILED
};
/* Judges a request that libcurl has ended. */
enum job_outcome job_judge(struct job *job, struct error *err);
void job_close(struct job *job);
/* Calls the range's done(), and closes the job. */
void job_finish(struct job *job, const struct error *failure);
