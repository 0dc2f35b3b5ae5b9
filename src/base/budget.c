#include "databake/base/budget.h"

#include <stdatomic.h>

bool budget_take(struct budget_share *share, uint64_t amount)
{
	uint64_t held = atomic_fetch_add(&share->held, amount) + amount;
	uint64_t used = atomic_fetch_add(&share->budget->used, amount) + amount;

	if (used <= share->budget->limit || held <= share->budget->minimum)
		return true;
	budget_return(share, amount);
	return false;
}

void budget_return(struct budget_share *share, uint64_t amount)
{
	share->held -= amount;
	share->budget->used -= amount;
}
