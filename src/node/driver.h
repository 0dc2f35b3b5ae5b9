/* This is the state that the driver's files share. Unless it says otherwise, a function needs the driver's lock. */
#pragma once

#include "csi.h"
#include "databake/oci/kubelet_providers.h"
#include "role.h"

/* Within the directory that the processes share. */
#define MOUNTS_DIR "mounts"
#define VOLUMES_DIR "volumes"
#define WRITABLE_DIR "writable"

struct driver {
	const struct node_process *process;
	const struct driver_options *options;
	struct role role;
	struct follower follower; /* until it is active */
	struct csi_service service;
	struct kubelet_providers *providers; /* may be NULL */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	struct mount_list mounts;
	json_t *volumes;      /* Their records, by name. A record never changes, and is replaced. */
	json_t *busy_volumes; /* the names of those that have a call in progress */
	struct peer *peers;
	struct pending_call *calls;
	json_int_t call_count;
	double mounter_changed_at; /* when one became active, or the last one went */
	double last_call_at;       /* when the kubelet's last call on a volume ended */
	bool leaving;
};

/* peers.c: the followers. */

/* A connection_handler, which takes the lock itself. */
void peers_serve(void *context, int socket);
bool peers_have_mounter(const struct driver *driver);
/* Whether each mount that is still alive has been offered to this driver. */
bool peers_are_settled(const struct driver *driver);
void peers_send_mount(struct driver *driver, const struct message *mount);
void peers_send_list(struct driver *driver);
/* Asks the active mounter. It takes the reference to `body`, and takes the lock itself. */
bool peers_resolve(struct driver *driver, json_t *body, struct message *answer, struct error *err);

/* fuse_mounts.c: one FUSE mount for each image, which is bound into its pods. */

/* The caller frees it. It needs no lock. */
char *mounts_path(const struct driver *driver, const char *id);
/* Gives the living mount whose "key" is that of `wanted`, or else makes one, for which it takes `wanted`. */
struct message *mounts_obtain(struct driver *driver, struct message *wanted, struct error *err);
/* NULL unless it is known and alive. */
struct message *mounts_find_living(struct driver *driver, const char *id);
/* Takes a mount that a follower has held, if that is alive and new to this driver. */
void mounts_adopt(struct driver *driver, struct message *offer);
/* Tells the mounter one volume's logins, of which it takes the reference. NULL removes them. */
void mounts_set_logins(struct driver *driver, struct message *mount, const char *volume, json_t *logins);
/* Programs that still use it get errors. */
void mounts_end(struct driver *driver, struct message *mount);
/* Ends those that are dead or have no volume. */
void mounts_end_unused(struct driver *driver);
/* Removes what earlier drivers have left, and nobody serves. */
void mounts_clear_unknown(struct driver *driver);
/* These two ask nothing of a FUSE server, and need no lock. */
bool path_is_mount_point(const char *path);
/* Detaches all mounts at the path, and removes the directory. An absent one is no failure. */
bool path_unmount(const char *path, int flags, struct error *err);

/* volumes.c: what is remembered of a volume. It holds no secret. */

struct volume_name {
	char text[33];
};
/* A name for files. It needs no lock. */
struct volume_name volume_name_of(const char *id);
bool volumes_load(struct driver *driver, struct error *err);
bool volumes_use_mount(const struct driver *driver, const char *id);
/* The rest take the lock themselves. This one waits for the volume's turn, and gives its record or NULL. */
json_t *volume_begin(struct driver *driver, const char *name);
void volume_end(struct driver *driver, const char *name);
bool volume_save(const struct driver *driver, const char *name, const json_t *record, struct error *err);
/* Unmounts a volume that has its turn, and removes all that is kept of it. */
bool volume_remove(struct driver *driver, const char *name, const char *target, struct error *err);
/* Removes the volumes of pods that the kubelet has forgotten, as it may while no driver runs. */
void volumes_clear_orphans(struct driver *driver);

/* publish.c */

volume_call driver_publish, driver_unpublish;
