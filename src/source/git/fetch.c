#include <string.h>

#include "refs.h"
#include "snapshot.h"

#define CAN_FETCH_SHALLOW (LIBGIT2_VER_MAJOR > 1 || LIBGIT2_VER_MINOR >= 7)
/* libgit2 keeps the text of errno, not its number. */
#define DISK_FULL "No space left"

/* Each asks less of the server than the one before, and costs more. */
enum reach {
	REACH_COMMIT,
	REACH_HISTORY,
	REACH_ALL_REFS,
};

struct attempt {
	struct git_peer peer;
	git_remote *remote;
	struct refs refs;
	struct choice choice;
	bool chosen;
};

static void attempt_release(struct attempt *attempt)
{
	git_remote_free(attempt->remote);
	refs_release(&attempt->refs);
}

static bool list_refs(struct attempt *attempt, git_repository *repository, struct error *err)
{
	git_remote_callbacks callbacks = GIT_REMOTE_CALLBACKS_INIT;
	const git_remote_head **heads;
	size_t count;

	git_peer_set_callbacks(&attempt->peer, &callbacks);
	/* The peer knows the URL, so libgit2 is given none that could end up in a message. */
	if (git_remote_create_anonymous(&attempt->remote, repository, "databake://peer") != 0 ||
	    git_remote_connect(attempt->remote, GIT_DIRECTION_FETCH, &callbacks, NULL, NULL) != 0 ||
	    git_remote_ls(&heads, &count, attempt->remote) != 0)
		return git_peer_error(&attempt->peer, err);
	for (size_t i = 0; i < count; i++)
		refs_add(&attempt->refs, heads[i]->name, &heads[i]->oid);
	return true;
}

static bool download(struct attempt *attempt, enum reach reach, struct error *err)
{
	git_fetch_options options = GIT_FETCH_OPTIONS_INIT;
	const struct choice *choice = &attempt->choice;
	struct report *report = attempt->peer.session->context->report;
	const char *phase = report ? report->phase : NULL;
	SCOPED(strings) wanted = { 0 };

	if (reach == REACH_ALL_REFS) {
		strings_add(&wanted, "refs/heads/*:refs/heads/*");
		strings_add(&wanted, "refs/tags/*:refs/tags/*");
	} else {
		strings_add(&wanted, choice->ref ? choice->ref : git_oid_tostr_s(&choice->id));
	}
	git_peer_set_callbacks(&attempt->peer, &options.callbacks);
	options.download_tags = GIT_REMOTE_DOWNLOAD_TAGS_NONE;
#if CAN_FETCH_SHALLOW
	options.depth = reach == REACH_COMMIT;
#endif
	report_phase(report, "fetching from Git", 0);
	int result = git_remote_download(attempt->remote, &(git_strarray){ wanted.items, wanted.count }, &options);

	report_phase(report, phase, 0);
	if (result == 0)
		return true;
	git_peer_error(&attempt->peer, err);
	if (strstr(err->message, DISK_FULL))
		error_hint(err, "the repository's pack is kept in scratch: choose a larger disk with --scratch");
	return false;
}

/* Whether asking in a plainer way could help: the server took the connection, but not the request. */
static bool may_reach_further(const struct attempt *attempt, enum reach reach, unsigned retries,
			      const struct error *err)
{
	enum reach furthest = attempt->choice.ref ? REACH_HISTORY : REACH_ALL_REFS;

	if (!attempt->chosen || reach >= furthest || err->kind == ERROR_CANCELLED || strstr(err->message, DISK_FULL))
		return false;
	/* Some servers refuse by hanging up, which looks like a fault until it has happened again. */
	return err->kind != ERROR_TRANSIENT || (retries >= 2 && !attempt->peer.received);
}

bool snapshot_fetch(struct git_snapshot *snapshot, const struct snapshot_request *request, struct error *err)
{
	const struct source_context *context = snapshot->session->context;
	struct http_retry retry = { .client = context->http };
	enum reach reach = CAN_FETCH_SHALLOW ? REACH_COMMIT : REACH_HISTORY;

	for (;;) {
		if (!snapshot_start_over(snapshot, err))
			return false;

		SCOPED(attempt)
		attempt = { .peer = { .session = snapshot->session,
				      .location = &snapshot->location,
				      .moved = &snapshot->moved } };

		attempt.chosen = list_refs(&attempt, snapshot->repository, err) &&
				 refs_choose(&attempt.refs, request->ref, request->page, &attempt.choice, err);
		if (attempt.chosen && attempt.choice.digits < COMMIT_HEX_LENGTH)
			reach = REACH_ALL_REFS;
		if (attempt.chosen && download(&attempt, reach, err) && snapshot_settle(snapshot, &attempt.choice, err))
			return true;
		if (may_reach_further(&attempt, reach, retry.failures, err)) {
			report_detail(context->report, "git: %s; fetching more history", err->message);
			reach++;
		} else if (!http_retry_wait(&retry, NULL, err)) {
			return false;
		}
	}
}
