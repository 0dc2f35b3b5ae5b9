/* Docker's credential helper protocol: an action as the argument, a request on stdin, the answer on stdout. */
#include <string.h>

#include "auth_file.h"
#include "databake/base/text.h"
#include "databake/io/child.h"

/* Long enough to unlock a keychain by hand. */
#define HELPER_SECONDS 120

/* A helper that knows no such credentials leaves `answer` empty. */
static bool run_helper(const char *name, const char *action, const char *request, struct buffer *answer,
		       const struct environment *environment, struct error *err)
{
	AUTO_FREE char *program = string_format("docker-credential-%s", name);
	const struct child_options options = { program, HELPER_SECONDS, .attended = true, .environment = environment };
	AUTO(child) *helper = NULL;

	if (strchr(name, '/'))
		return error_set(err, "\"%s\" is not the name of a credential helper", name);
	if (!(helper = child_start((const char *[]){ program, action, NULL }, &options, err)))
		return error_hint(err, "put it on the PATH, or take it out of \"credsStore\" and \"credHelpers\"");
	if (child_write(helper, request, strlen(request), err) && child_collect(helper, answer, err))
		return true;
	if (child_status(helper) <= 0)
		return false;
	if (strstr(buffer_text(answer), "credentials not found")) {
		buffer_truncate(answer, 0);
		return true;
	}
	/* What looks like JSON may hold the secret. */
	if (!answer->size || strchr(answer->data, '{'))
		return error_set(err, "%s %s failed", program, action);
	return error_set(err, "%s %s failed: %.300s", program, action, text_trim(answer->data));
}

bool helper_get(const char *name, const char *host, struct credentials *credentials,
		const struct environment *environment, struct error *err)
{
	SCOPED(buffer) answer = { 0 };
	AUTO_JSON json_t *reply = NULL;
	const char *secret;

	if (!run_helper(name, "get", auth_server_name(host), &answer, environment, err))
		return false;
	if (!answer.size)
		return true;
	/* Docker reads one value, and so overlooks whatever a helper prints after it. */
	reply = json_loadb(answer.data, answer.size, JSON_DISABLE_EOF_CHECK, NULL);
	if (!json_is_object(reply))
		return error_set(err, "docker-credential-%s did not answer with a JSON object", name);
	if ((secret = auth_text_member(reply, "Secret")))
		credentials_set(credentials, auth_text_member(reply, "Username"), secret);
	return true;
}

bool helper_store(const char *name, const char *host, const struct credentials *credentials,
		  const struct environment *environment, struct error *err)
{
	const char *token = credentials->identity_token;
	AUTO_JSON json_t *request =
		json_pack("{s:s, s:s, s:s}", "ServerURL", auth_server_name(host), "Username",
			  token ? "<token>" : credentials->user, "Secret", token ? token : credentials->password);
	AUTO_FREE char *text = json_dumps(request, JSON_COMPACT);
	SCOPED(buffer) answer = { 0 };

	if (!text)
		return error_set(err, "a credential helper takes only credentials that are valid UTF-8");
	return run_helper(name, "store", text, &answer, environment, err);
}

bool helper_erase(const char *name, const char *host, const struct environment *environment, struct error *err)
{
	SCOPED(buffer) answer = { 0 };

	return run_helper(name, "erase", auth_server_name(host), &answer, environment, err);
}
