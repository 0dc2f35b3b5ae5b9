/*
 * A budget limits how much of a resource, such as threads or bytes, several users hold together. Each user is sure of
 * a small minimum, even when the others have taken all the rest, so that none can starve another.
 *
 * A budget outlives its shares, and neither needs a release. Nothing here blocks. Any thread may call.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Set the first two fields, and zero the last. */
struct budget {
	uint64_t limit;
	uint64_t minimum; /* for each share */
	_Atomic uint64_t used;
};

/* What one user holds. Set the budget, and zero the rest. */
struct budget_share {
	struct budget *budget;
	_Atomic uint64_t held;
};

/* False, with nothing taken, if the amount fits neither the limit nor the share's minimum. */
bool budget_take(struct budget_share *share, uint64_t amount);
void budget_return(struct budget_share *share, uint64_t amount);
