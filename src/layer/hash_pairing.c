#include "databake/layer/hash_pairing.h"

#include "databake/base/cancel.h"

#define WAIT_SECONDS 0.002
/* Less than this is hashed sooner than a thread wakes. */
#define MIN_SIZE (64 * KiB)
#define MAX_PAUSE 1024U

/* The bytes of a thread that waits. */
struct offer {
	struct check_writer *writer;
	const void *data;
	size_t size;
	bool done;
	pthread_cond_t changed;
};

struct hash_pairing {
	unsigned cores;
	atomic_uint members;
	pthread_mutex_t lock;
	struct offer *waiting;
};

struct hash_pairing *hash_pairing_open(unsigned cores)
{
	struct hash_pairing *pairing = NEW(struct hash_pairing);

	pairing->cores = cores;
	pthread_mutex_init(&pairing->lock, NULL);
	return pairing;
}

void hash_pairing_close(struct hash_pairing *pairing)
{
	free(pairing);
}

struct pairing_member hash_pairing_join(struct hash_pairing *pairing)
{
	if (pairing)
		pairing->members++;
	return (struct pairing_member){ pairing };
}

void hash_pairing_leave(struct pairing_member *member)
{
	if (member->pairing)
		member->pairing->members--;
}

/* Call it with the lock held. False if nobody took the offer. */
static bool await_partner(struct hash_pairing *pairing, struct offer *offer)
{
	pairing->waiting = offer;
	while (!offer->done) {
		if (!clock_wait(&offer->changed, &pairing->lock, WAIT_SECONDS) && pairing->waiting == offer) {
			pairing->waiting = NULL;
			return false;
		}
	}
	return true;
}

static bool hash_with_partner(struct hash_pairing *pairing, struct offer *own)
{
	bool hashed = true;

	pthread_mutex_lock(&pairing->lock);
	struct offer *other = TAKE(pairing->waiting);

	if (other) {
		pthread_mutex_unlock(&pairing->lock);
		check_writers_add((struct check_writer *[]){ own->writer, other->writer },
				  (const char *[]){ own->data, other->data }, (size_t[]){ own->size, other->size });
		pthread_mutex_lock(&pairing->lock);
		other->done = true;
		pthread_cond_signal(&other->changed);
	} else {
		hashed = await_partner(pairing, own);
	}
	pthread_mutex_unlock(&pairing->lock);
	return hashed;
}

void hash_pairing_add(struct pairing_member *member, struct check_writer *writer, const void *data, size_t size)
{
	struct hash_pairing *pairing = member->pairing;
	struct offer offer = { writer, data, size, .changed = PTHREAD_COND_INITIALIZER };

	if (member->steps_alone) {
		member->steps_alone--;
	} else if (pairing && size >= MIN_SIZE && pairing->members > 2 * pairing->cores) {
		if (hash_with_partner(pairing, &offer)) {
			member->pause /= 2;
			return;
		}
		/* The others are waiting for their sources or their store. */
		member->steps_alone = member->pause = MIN(4 * member->pause + 1, MAX_PAUSE);
	}
	check_writer_add(writer, data, size);
}
