#include "snapshot.h"

#include <ftw.h>
#include <git2/sys/repository.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "refs.h"

#define SETTINGS_LIMIT (16 * MiB)

static int remove_item(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	(void)remove(path);
	return 0;
}

static void remove_tree(void *path)
{
	nftw(path, remove_item, 8, FTW_DEPTH | FTW_PHYS);
}

/* NFS keeps a directory while a file of it is open; it is then removed again at the end. */
static void remove_scratch(struct git_snapshot *snapshot)
{
	if (!snapshot->scratch)
		return;
	memory_remove_last_act(&snapshot->removal);
	remove_tree(snapshot->scratch);
	if (access(snapshot->scratch, F_OK) != 0)
		free(TAKE(snapshot->scratch));
}

static void close_repository(struct git_snapshot *snapshot)
{
	git_odb_free(TAKE(snapshot->objects));
	git_repository_free(TAKE(snapshot->repository));
	remove_scratch(snapshot);
	free(TAKE(snapshot->scratch));
}

/* core.autocrlf and its like would make the image depend on who builds it. */
static bool hide_user_settings(git_repository *repository, const char *dir)
{
	AUTO_FREE char *path = path_join(dir, "config");
	git_config *config = NULL, *frozen = NULL;
	bool ok = git_config_open_ondisk(&config, path) == 0 &&
		  git_config_set_string(config, "core.attributesfile", "/dev/null/none") == 0 &&
		  git_config_snapshot(&frozen, config) == 0 && git_repository_set_config(repository, frozen) == 0;

	git_config_free(frozen);
	git_config_free(config);
	return ok;
}

bool snapshot_start_over(struct git_snapshot *snapshot, struct error *err)
{
	const char *parent = scratch_dir(snapshot->session->context->scratch);
	AUTO_FREE char *dir = path_join(parent, "databake-git-XXXXXX");

	close_repository(snapshot);
	if (!mkdtemp(dir))
		return error_errno(err, "make a scratch directory in %s", parent);
	snapshot->scratch = TAKE(dir);
	snapshot->removal = (struct last_act){ remove_tree, snapshot->scratch };
	memory_add_last_act(&snapshot->removal);
	if (git_repository_init(&snapshot->repository, snapshot->scratch, true) != 0 ||
	    !hide_user_settings(snapshot->repository, snapshot->scratch))
		return libgit2_error(err);
	return true;
}

bool snapshot_settle(struct git_snapshot *snapshot, const struct choice *choice, struct error *err)
{
	git_object *named = NULL, *commit = NULL;
	int result =
		git_object_lookup_prefix(&named, snapshot->repository, &choice->id, choice->digits, GIT_OBJECT_ANY);
	bool ok = result == 0 && git_object_peel(&commit, named, GIT_OBJECT_COMMIT) == 0;

	if (ok) {
		snapshot->commit = *git_object_id(commit);
		snapshot->tree = *git_commit_tree_id((git_commit *)commit);
		snapshot->ref = string_copy(choice->ref);
		snapshot->path = string_copy(choice->path);
	} else if (result == GIT_ENOTFOUND) {
		error_of_kind(err, ERROR_MISSING, "there is no branch, tag or commit named %.*s", (int)choice->digits,
			      git_oid_tostr_s(&choice->id));
	} else if (result == 0) {
		error_set(err, "%s is not a commit", choice->ref ? choice->ref : git_oid_tostr_s(&choice->id));
	} else {
		libgit2_error(err);
	}
	git_object_free(commit);
	git_object_free(named);
	return ok;
}

static void list_local_refs(git_repository *local, struct refs *refs)
{
	git_strarray names = { 0 };
	git_oid id;

	if (git_reference_name_to_id(&id, local, "HEAD") == 0)
		refs_add(refs, "HEAD", &id);
	git_reference_list(&names, local);
	for (size_t i = 0; i < names.count; i++)
		if (git_reference_name_to_id(&id, local, names.strings[i]) == 0)
			refs_add(refs, names.strings[i], &id);
	git_strarray_dispose(&names);
}

/* The objects are read where they lie. Nothing is copied, and the work tree is not looked at. */
static bool borrow_objects(struct git_snapshot *snapshot, struct refs *refs, struct error *err)
{
	const char *path = snapshot->location.path;
	AUTO_FREE char *suffixed = string_format("%s.git", path);
	git_repository *local = NULL;
	git_odb *objects = NULL;
	int result = git_repository_open_ext(&local, access(path, F_OK) == 0 ? path : suffixed,
					     GIT_REPOSITORY_OPEN_NO_SEARCH, NULL);
	bool ok = result == 0 && git_repository_odb(&objects, local) == 0 &&
		  git_repository_set_odb(snapshot->repository, objects) == 0;

	if (ok) {
		snapshot->git_dir = string_copy(git_repository_commondir(local));
		list_local_refs(local, refs);
	} else if (result == GIT_ENOTFOUND) {
		error_of_kind(err, ERROR_MISSING, "%s is not a Git repository", path);
		error_hint(err, "name the repository's top directory, and a directory within it as #path=DIR");
	} else {
		libgit2_error(err);
		if (result == GIT_EOWNER)
			error_hint(err, "if you trust it, run `git config --global --add safe.directory %s`", path);
	}
	git_odb_free(objects);
	git_repository_free(local);
	return ok;
}

static bool open_local(struct git_snapshot *snapshot, const struct snapshot_request *request, struct error *err)
{
	SCOPED(refs) refs = { 0 };
	struct choice choice;

	if (!snapshot_start_over(snapshot, err) || !borrow_objects(snapshot, &refs, err))
		return false;

	AUTO_FREE char *config = string_format("%sconfig", snapshot->git_dir);

	return git_settings_add_file(&snapshot->config, config, err) &&
	       refs_choose(&refs, request->ref, request->page, &choice, err) && snapshot_settle(snapshot, &choice, err);
}

static bool load_settings(struct git_snapshot *snapshot, const char *name, struct git_settings *settings,
			  struct error *err)
{
	AUTO_FREE char *path = path_join(snapshot->scratch, name);
	git_tree *tree = NULL;
	git_blob *blob = NULL;
	bool ok = git_tree_lookup(&tree, snapshot->repository, &snapshot->tree) == 0 || libgit2_error(err);
	const git_tree_entry *entry = ok ? git_tree_entry_byname(tree, name) : NULL;

	if (entry && git_tree_entry_type(entry) == GIT_OBJECT_BLOB &&
	    git_tree_entry_filemode(entry) != GIT_FILEMODE_LINK) {
		if (git_blob_lookup(&blob, snapshot->repository, git_tree_entry_id(entry)) != 0)
			ok = libgit2_error(err);
		else if (git_blob_rawsize(blob) > SETTINGS_LIMIT)
			ok = error_set(err, "it is larger than %s", text_of_size(SETTINGS_LIMIT).text);
		else
			ok = git_settings_add_untrusted(settings, git_blob_rawcontent(blob), git_blob_rawsize(blob),
							path, err);
	}
	git_blob_free(blob);
	git_tree_free(tree);
	return ok || error_wrap(err, "read %s", name);
}

/* A checkout on this machine stands for the repository that it was cloned from. */
static void set_local_home(const struct git_snapshot *snapshot)
{
	const char *origin = git_settings_get(&snapshot->config, "remote.origin.url");
	AUTO_FREE char *url = origin ? git_settings_rewrite(&snapshot->session->settings, origin) : NULL;
	SCOPED(git_location) location = { 0 };
	struct error ignored;

	if (url && git_location_parse(&location, url, &ignored))
		keyring_set_home(snapshot->session->keyring, &location);
}

static bool obtain(struct git_snapshot *snapshot, const struct snapshot_request *request, struct error *err)
{
	const struct git_session *session = snapshot->session;
	AUTO_FREE char *url = git_settings_rewrite(&session->settings, request->url);

	if (!git_location_parse(&snapshot->location, url, err))
		return false;
	if (snapshot->location.protocol == PROTOCOL_LOCAL) {
		if (!open_local(snapshot, request, err))
			return false;
		if (request->named_by_user)
			set_local_home(snapshot);
		return true;
	}
	AUTO_FREE char *shown = git_url_redact(url);

	report_detail(session->context->report, "git: fetching %s", shown);
	if (request->named_by_user)
		keyring_set_home(session->keyring, &snapshot->location);
	keyring_add(session->keyring, &snapshot->location);
	return snapshot_fetch(snapshot, request, err);
}

struct git_snapshot *git_snapshot_open(const struct git_session *session, const struct snapshot_request *request,
				       struct error *err)
{
	AUTO(git_snapshot) *snapshot = NEW(struct git_snapshot);

	snapshot->session = session;
	if (!obtain(snapshot, request, err) || !load_settings(snapshot, ".gitmodules", &snapshot->gitmodules, err) ||
	    !load_settings(snapshot, ".lfsconfig", &snapshot->lfsconfig, err))
		return NULL;
	if (git_repository_odb(&snapshot->objects, snapshot->repository) != 0) {
		libgit2_error(err);
		return NULL;
	}
	const char *origin = git_settings_get(&snapshot->config, "remote.origin.url");

	snapshot->url = string_copy(origin && git_url_is_local(request->url) ? origin : request->url);
	/* libgit2 keeps the one pack open from here on, so not even a killed build leaves it behind. */
	remove_scratch(snapshot);
	return TAKE(snapshot);
}

static const char *submodule_setting(const struct git_settings *settings, const char *name, const char *variable)
{
	AUTO_FREE char *key = string_format("submodule.%s.%s", name, variable);

	return git_settings_get(settings, key);
}

/* The copy that `git submodule update` has left beside a repository on this machine, if it has the commit. */
static struct git_snapshot *open_checked_out(const struct git_snapshot *parent, const char *name, const char *commit)
{
	AUTO_FREE char *clean = string_copy(name);
	struct error ignored;

	if (!parent->git_dir || !path_clean(clean, &ignored))
		return NULL;
	AUTO_FREE char *dir = string_format("%smodules/%s", parent->git_dir, clean);

	return git_snapshot_open(parent->session, &(struct snapshot_request){ .url = dir, .ref = commit }, &ignored);
}

bool snapshot_open_submodule(struct git_snapshot *parent, const char *path, const git_oid *commit,
			     struct git_snapshot **submodule, struct error *err)
{
	AUTO_FREE char *hex = string_copy(git_oid_tostr_s(commit));
	AUTO_FREE char *name = git_settings_find(&parent->gitmodules, "submodule", "path", path);
	const char *written = name ? submodule_setting(&parent->gitmodules, name, "url") : NULL;
	const char *update = name ? submodule_setting(&parent->gitmodules, name, "update") : NULL;

	*submodule = NULL;
	if (!written)
		return error_set(err, ".gitmodules gives no URL for it");
	if (update && strcmp(update, "none") == 0)
		return true;
	*submodule = open_checked_out(parent, name, hex);
	if (*submodule)
		return true;

	AUTO_FREE char *url = git_url_of_submodule(parent->url, written, err);

	if (!url)
		return false;
	AUTO_FREE char *shown = git_url_redact(url);

	*submodule = git_snapshot_open(parent->session, &(struct snapshot_request){ .url = url, .ref = hex }, err);
	return *submodule || error_wrap(err, "%s", shown);
}

void git_snapshot_close(struct git_snapshot *snapshot)
{
	close_repository(snapshot);
	git_settings_release(&snapshot->gitmodules);
	git_settings_release(&snapshot->lfsconfig);
	git_settings_release(&snapshot->config);
	git_location_release(&snapshot->location);
	free(snapshot->url);
	free(snapshot->ref);
	free(snapshot->path);
	free(snapshot->git_dir);
	free(snapshot);
}
