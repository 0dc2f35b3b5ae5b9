/* The records of volumes, in memory and on the node's disk, and the removal of a volume. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/mount/writable.h"
#include "driver.h"

struct volume_name volume_name_of(const char *id)
{
	struct digest digest = digest_of(id, strlen(id));
	struct volume_name name;

	text_to_hex(name.text, digest.bytes, (sizeof(name.text) - 1) / 2);
	return name;
}

static char *record_path(const struct driver *driver, const char *name)
{
	return string_format("%s/" VOLUMES_DIR "/%s", driver->process->dir, name);
}

/* The kubelet publishes each volume again, which replaces a record that cannot be read. */
bool volumes_load(struct driver *driver, struct error *err)
{
	AUTO_FREE char *path = record_path(driver, "");
	SCOPED(strings) names = { 0 };

	if (!dir_list(AT_FDCWD, path, &names))
		return error_errno(err, "list %s", path);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *file = record_path(driver, names.items[i]);
		AUTO_JSON json_t *record = *names.items[i] == '.' ? NULL : json_load_file(file, 0, NULL);

		if (*text_field(record, "target"))
			json_object_set(driver->volumes, names.items[i], record);
		else
			unlink(file);
	}
	return true;
}

bool volumes_use_mount(const struct driver *driver, const char *id)
{
	const char *name;
	json_t *record;

	json_object_foreach(driver->volumes, name, record)
	{
		if (field_is(record, "mount", id))
			return true;
	}
	return false;
}

json_t *volume_begin(struct driver *driver, const char *name)
{
	pthread_mutex_lock(&driver->lock);
	while (json_object_get(driver->busy_volumes, name))
		pthread_cond_wait(&driver->changed, &driver->lock);
	json_object_set_new(driver->busy_volumes, name, json_true());
	json_t *record = json_deep_copy(json_object_get(driver->volumes, name));

	pthread_mutex_unlock(&driver->lock);
	return record;
}

void volume_end(struct driver *driver, const char *name)
{
	pthread_mutex_lock(&driver->lock);
	json_object_del(driver->busy_volumes, name);
	driver->last_call_at = clock_seconds();
	pthread_cond_broadcast(&driver->changed);
	pthread_mutex_unlock(&driver->lock);
}

bool volume_save(const struct driver *driver, const char *name, const json_t *record, struct error *err)
{
	AUTO_FREE char *path = record_path(driver, name), *text = memory_checked(json_dumps(record, JSON_COMPACT));

	return file_replace(path, text, strlen(text), 0600, err);
}

bool volume_remove(struct driver *driver, const char *name, const char *target, struct error *err)
{
	AUTO_FREE char *layers = string_format("%s/" WRITABLE_DIR "/%s", driver->process->dir, name);
	AUTO_FREE char *path = record_path(driver, name);

	if (!path_unmount(target, 0, err) || !writable_discard(layers, err))
		return false;
	if (unlink(path) != 0 && errno != ENOENT)
		return error_errno(err, "remove %s", path);
	pthread_mutex_lock(&driver->lock);
	json_object_del(driver->volumes, name);
	mounts_end_unused(driver);
	for (size_t i = 0; i < driver->mounts.count; i++)
		mounts_set_logins(driver, &driver->mounts.items[i], name, NULL);
	pthread_mutex_unlock(&driver->lock);
	return true;
}

static bool is_orphan(const json_t *record)
{
	AUTO_FREE char *target = string_copy(text_field(record, "target"));

	return access(dirname(target), F_OK) != 0 && errno == ENOENT;
}

void volumes_clear_orphans(struct driver *driver)
{
	AUTO_JSON json_t *orphans = json_object();
	const char *name;
	json_t *record;

	pthread_mutex_lock(&driver->lock);
	json_object_foreach(driver->volumes, name, record)
	{
		if (json_object_get(driver->busy_volumes, name) || !is_orphan(record))
			continue;
		json_object_set_new(driver->busy_volumes, name, json_true());
		json_object_set_new(orphans, name, json_deep_copy(record));
	}
	pthread_mutex_unlock(&driver->lock);
	json_object_foreach(orphans, name, record)
	{
		struct error err = { 0 };

		if (!volume_remove(driver, name, text_field(record, "target"), &err))
			event_error(driver->process->log, "unpublish-failed", &err);
		volume_end(driver, name);
	}
}
