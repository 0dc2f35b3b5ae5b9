#include "databake/oci/kubelet_providers.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "auth_file.h"
#include "databake/base/cancel.h"
#include "databake/io/child.h"
#include "kubelet_config.h"
#include "kubelet_match.h"

#define RUN_SECONDS 60
#define ANSWERS_LIMIT 1024

struct answer {
	const struct kubelet_provider *provider;
	char *host, *repository; /* that it holds for; NULL: any */
	struct kubelet_keyring keyring;
	double expires;
};

struct kubelet_providers {
	struct kubelet_provider_options options;
	struct kubelet_config config;
	pthread_mutex_t lock; /* for the answers */
	struct {
		struct answer *items;
		size_t count, capacity;
	} answers;
};

static void answer_release(struct answer *answer)
{
	free(answer->host);
	free(answer->repository);
	kubelet_keyring_release(&answer->keyring);
}

struct rooted_task {
	const char *root;
	bool (*run)(void *context, struct error *err);
	void *context;
	struct error *err;
	bool succeeded;
};

static void *enter_root(void *argument)
{
	struct rooted_task *task = argument;

	if (unshare(CLONE_FS) != 0 || chroot(task->root) != 0 || chdir("/") != 0)
		error_set(task->err, "enter the host's root %s: %m", task->root);
	else
		task->succeeded = task->run(task->context, task->err);
	return NULL;
}

/* A thread can have a root of its own, which the programs that it starts inherit. */
static bool in_root(struct rooted_task task)
{
	pthread_t thread;

	if (!task.root)
		return task.run(task.context, task.err);
	if (!thread_start(&thread, enter_root, &task, task.err))
		return false;
	pthread_join(thread, NULL);
	return task.succeeded;
}

static bool read_config(void *context, struct error *err)
{
	struct kubelet_providers *self = context;

	return kubelet_config_read(&self->config, self->options.config, err);
}

struct kubelet_providers *kubelet_providers_open(const struct kubelet_provider_options *options, struct error *err)
{
	AUTO(kubelet_providers) *self = NEW(struct kubelet_providers);

	self->options = *options;
	self->options.timeout = options->timeout > 0 ? options->timeout : RUN_SECONDS;
	pthread_mutex_init(&self->lock, NULL);
	if (!in_root((struct rooted_task){ options->root, read_config, self, err }))
		return NULL;
	for (size_t i = 0; i < self->config.count; i++)
		if (self->config.items[i].wants_pod_token)
			report_warning(options->report,
				       "the credential provider %s is not used, as it has tokenAttributes: its images "
				       "need a pull secret",
				       self->config.items[i].name);
	return TAKE(self);
}

void kubelet_providers_close(struct kubelet_providers *providers)
{
	for (size_t i = 0; i < providers->answers.count; i++)
		answer_release(&providers->answers.items[i]);
	free(providers->answers.items);
	kubelet_config_release(&providers->config);
	pthread_mutex_destroy(&providers->lock);
	free(providers);
}

/* Programs disagree on which of two equal names counts, so only the last is kept. */
static void set_variable(struct strings *variables, const char *variable)
{
	for (size_t i = 0; i < variables->count; i++) {
		if (strncmp(variables->items[i], variable, strcspn(variable, "=") + 1) == 0) {
			free(variables->items[i]);
			variables->items[i] = string_copy(variable);
			return;
		}
	}
	strings_add(variables, variable);
}

struct run {
	const struct kubelet_provider_options *options;
	const struct kubelet_provider *provider;
	const struct reference *image;
	struct buffer output;
};

static void run_release(struct run *run)
{
	buffer_release(&run->output);
}

static bool run_program(void *context, struct error *err)
{
	struct run *run = context;
	const struct kubelet_provider *provider = run->provider;
	AUTO_FREE char *image = reference_format(run->image, NULL, NULL);
	AUTO_JSON json_t *request = json_pack("{s:s, s:s, s:s}", "kind", "CredentialProviderRequest", "apiVersion",
					      provider->api_version, "image", image);
	AUTO_FREE char *input = memory_checked(json_dumps(request, JSON_COMPACT));
	SCOPED(strings) arguments = { 0 }, variables = { 0 };

	LIST_PUSH(&arguments, string_format("%s/%s", run->options->dir, provider->name));
	for (size_t i = 0; i < provider->arguments.count; i++)
		strings_add(&arguments, provider->arguments.items[i]);
	LIST_PUSH(&arguments, NULL);
	for (char *const *variable = environment_variables(run->options->environment); *variable; variable++)
		strings_add(&variables, *variable);
	for (size_t i = 0; i < provider->variables.count; i++)
		set_variable(&variables, provider->variables.items[i]);
	LIST_PUSH(&variables, NULL);

	AUTO(environment) *environment = environment_open((const char *const *)variables.items);
	const struct child_options options = { "it", run->options->timeout, .environment = environment };
	AUTO(child) *child = child_start((const char *const *)arguments.items, &options, err);

	/* Some providers read their request up to a line end, as the kubelet sends one. */
	return child && child_write(child, input, strlen(input), err) && child_write(child, "\n", 1, err) &&
	       child_collect(child, &run->output, err);
}

/* A child's own timeout counts only silence. */
static bool run_in_time(struct run *run, struct error *err)
{
	struct cancel_scope scope = { cancel_current(), clock_seconds() + run->options->timeout };
	struct cancel_scope *outer = cancel_enter(&scope);
	bool answered = in_root((struct rooted_task){ run->options->root, run_program, run, err });

	cancel_enter(outer);
	if (!answered && err->kind == ERROR_CANCELLED && !cancel_requested())
		return error_of_kind(err, ERROR_TRANSIENT, "no answer for %g seconds", run->options->timeout);
	return answered;
}

/* No error quotes the output, which holds passwords. */
static bool read_answer(const struct run *run, struct answer *answer, struct error *err)
{
	AUTO_JSON json_t *reply = json_loadb(buffer_text(&run->output), run->output.size, 0, NULL);
	const char *key = auth_text_member(reply, "cacheKeyType"), *duration = auth_text_member(reply, "cacheDuration");
	double seconds = run->provider->cache_seconds;

	if (!auth_same_text(auth_text_member(reply, "kind"), "CredentialProviderResponse") ||
	    !auth_same_text(auth_text_member(reply, "apiVersion"), run->provider->api_version))
		return error_set(err, "its answer is not a CredentialProviderResponse of %s",
				 run->provider->api_version);
	if (!key || (strcmp(key, "Image") != 0 && strcmp(key, "Registry") != 0 && strcmp(key, "Global") != 0))
		return error_set(err, "its cacheKeyType is not Image, Registry or Global");
	if (duration && !kubelet_parse_duration(duration, &seconds))
		return error_set(err, "its cacheDuration is not a duration such as 10m");
	answer->host = strcmp(key, "Global") != 0 ? string_copy(run->image->host) : NULL;
	answer->repository = strcmp(key, "Image") == 0 ? string_copy(run->image->repository) : NULL;
	answer->expires = clock_seconds() + seconds;
	return kubelet_keyring_add(&answer->keyring, json_object_get(reply, "auth"), err);
}

/* The best login so far. As in the kubelet, that is the one whose key sorts last, and then the earliest provider's. */
struct choice {
	char *pattern;
	struct credentials credentials;
	double expires;
};

static void choice_release(struct choice *choice)
{
	free(choice->pattern);
	credentials_release(&choice->credentials);
}

static void consider(struct choice *choice, const struct answer *answer, const struct reference *image)
{
	size_t after = 0;
	const struct credentials *login = kubelet_keyring_next(&answer->keyring, image, &after);

	if (!login || !login->password || !answer->keyring.items)
		return;
	const char *pattern = answer->keyring.items[after - 1].pattern;

	if (choice->pattern && strcmp(pattern, choice->pattern) <= 0)
		return;
	choice_release(choice);
	*choice = (struct choice){ string_copy(pattern), credentials_copy(login), answer->expires };
}

static bool consider_kept(struct kubelet_providers *self, const struct kubelet_provider *provider,
			  const struct reference *image, struct choice *choice)
{
	bool found = false;

	pthread_mutex_lock(&self->lock);
	for (size_t i = self->answers.count; i-- > 0 && !found;) {
		struct answer *answer = &self->answers.items[i];

		if (answer->expires <= clock_seconds()) {
			answer_release(answer);
			*answer = self->answers.items[--self->answers.count];
		} else if (answer->provider == provider && (!answer->host || strcmp(answer->host, image->host) == 0) &&
			   (!answer->repository || strcmp(answer->repository, image->repository) == 0)) {
			consider(choice, answer, image);
			found = true;
		}
	}
	pthread_mutex_unlock(&self->lock);
	return found;
}

static bool consider_new(struct kubelet_providers *self, const struct kubelet_provider *provider,
			 const struct reference *image, struct choice *choice, struct error *err)
{
	SCOPED(run) run = { &self->options, provider, image };
	SCOPED(answer) answer = { provider };

	if (!run_in_time(&run, err) || !read_answer(&run, &answer, err))
		return error_wrap(err, "the credential provider %s", provider->name);
	consider(choice, &answer, image);
	pthread_mutex_lock(&self->lock);
	if (self->answers.count < ANSWERS_LIMIT) {
		LIST_PUSH(&self->answers, answer);
		answer = (struct answer){ 0 };
	}
	pthread_mutex_unlock(&self->lock);
	return true;
}

static bool serves(const struct kubelet_provider *provider, const struct reference *image)
{
	/* Without the pod's token it would give the node's login, which the kubelet keeps from such pods. */
	for (size_t i = 0; image->host && !provider->wants_pod_token && i < provider->patterns.count; i++)
		if (kubelet_pattern_matches(provider->patterns.items[i], image))
			return true;
	return false;
}

bool kubelet_providers_get(struct kubelet_providers *providers, const struct reference *image, char **config,
			   double *seconds, struct error *err)
{
	SCOPED(choice) choice = { 0 };
	bool failed = false;

	for (size_t i = 0; i < providers->config.count; i++) {
		const struct kubelet_provider *provider = &providers->config.items[i];

		if (serves(provider, image) && !consider_kept(providers, provider, image, &choice))
			failed |= !consider_new(providers, provider, image, &choice, err);
	}
	if (seconds)
		*seconds = MAX(choice.expires - clock_seconds(), 0);
	*config = NULL;
	if (!choice.pattern)
		return !failed;

	AUTO_JSON json_t *file = json_object();

	auth_file_add(file, image->host, &choice.credentials);
	*config = memory_checked(json_dumps(file, JSON_COMPACT));
	return true;
}
