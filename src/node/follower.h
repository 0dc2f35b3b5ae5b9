/*
 * A follower holds a copy of each of the driver's mounts, which keeps their FUSE connections open. Whenever a new
 * driver appears, it offers that what it holds. Each mounter is a follower, and so is a driver that stands by.
 */
#pragma once

#include <pthread.h>

#include "databake/node/node.h"
#include "message.h"

/* Set the first three fields, and zero the rest. */
struct follower {
	const struct node_process *process;
	/* Gets the driver's requests, and may take them. It must not block. NULL for a driver. */
	void (*on_request)(void *context, struct message *request);
	void *context;

	pthread_t thread;
	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	struct mount_list mounts;
	int socket;  /* -1 while there is no driver */
	bool synced; /* It has had all of a driver's mounts. */
	bool active, stopping;
};

bool follower_start(struct follower *follower, struct error *err);
/* Once the driver has ended. The mounts stay. */
void follower_stop(struct follower *follower);
bool follower_is_synced(struct follower *follower);
/* Tells this driver and each later one that this is the mounter which serves. */
void follower_activate(struct follower *follower);
/* Sends a message to the driver, if there is one. */
void follower_send(struct follower *follower, const struct message *message);
/* Lets go of a mount that cannot be served, and asks the driver to end it. */
void follower_give_up(struct follower *follower, const char *id);
