/* One HTTP client under several stores, as a process with many mounts has it. The server is a thread on loopback. */
#include <arpa/inet.h>
#include <openssl/ssl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "../../src/net/net.h"
#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/oci/credentials.h"

/* What base64(1) makes of "a:1" and "b:2". */
#define BASIC_A "YTox"
#define BASIC_B "Yjoy"

static char directory[] = "/tmp/databake-test-XXXXXX";

static struct {
	SSL_CTX *tls;
	int listener;
	char *host;
	_Atomic bool down;
	_Atomic int refusal_of_a; /* the status that those credentials get, or 0 */
	_Atomic unsigned refusals;
	_Atomic unsigned connections; /* ever accepted */
} server;

/* Lists one tag: the name in the client's certificate, the credentials and any cookie. Wants credentials in /v2/. */
static char *reply_to(const char *head, const X509 *certificate)
{
	const char *basic = strstr(head, "Authorization: Basic ");
	char name[16] = "";

	if (server.down)
		return string_copy("HTTP/1.1 503 Down\r\nContent-Length: 0\r\n\r\n");
	if (!basic && strstr(head, " /v2/"))
		return string_copy("HTTP/1.1 401 Who\r\nWWW-Authenticate: Basic\r\nContent-Length: 2\r\n\r\n{}");
	if (basic && server.refusal_of_a && text_after(basic + 21, BASIC_A)) {
		server.refusals++;
		return string_format("HTTP/1.1 %d No\r\nContent-Length: 2\r\n\r\n{}", server.refusal_of_a);
	}
	if (certificate)
		X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name, sizeof(name));

	AUTO_FREE char *body = string_format("{\"tags\": [\"%s%.4s%s\"]}", name, basic ? basic + 21 : "",
					     strcasestr(head, "Cookie:") ? "cookie" : "");

	return string_format("HTTP/1.1 200 OK\r\nSet-Cookie: a=b\r\nContent-Length: %zu\r\n\r\n%s", strlen(body), body);
}

static void *serve(void *argument)
{
	SSL *connection = argument;
	AUTO_FD int fd = SSL_get_fd(connection);
	char head[4096];

	for (int got; (got = SSL_read(connection, head, sizeof(head) - 1)) > 0;) {
		head[got] = '\0';

		AUTO_FREE char *reply = reply_to(head, SSL_get0_peer_certificate(connection));

		SSL_write(connection, reply, (int)strlen(reply));
	}
	SSL_free(connection);
	return NULL;
}

static void *accept_all(void *unused)
{
	for (int fd; (fd = accept(server.listener, NULL, NULL)) >= 0;) {
		SSL *connection = SSL_new(server.tls);
		pthread_t thread;

		server.connections++;
		SSL_set_fd(connection, fd);
		SSL_set_accept_state(connection);
		pthread_create(&thread, NULL, serve, connection);
		pthread_detach(thread);
	}
	return unused;
}

static void shell(const char *command)
{
	assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

static int accept_any_client(int verified, X509_STORE_CTX *context)
{
	(void)verified;
	(void)context;
	return 1;
}

static int start_server(void **state)
{
	static pthread_t thread;
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);

	(void)state;
	signal(SIGPIPE, SIG_IGN);
	assert_int_equal(chdir(mkdtemp(directory)), 0);
	shell("for name in server alice bob; do openssl req -x509 -newkey ed25519 -nodes -subj /CN=$name -keyout "
	      "$name.key -out $name.pem -addext subjectAltName=IP:127.0.0.1 2>/dev/null || exit; done");
	server.tls = SSL_CTX_new(TLS_server_method());
	SSL_CTX_use_certificate_chain_file(server.tls, "server.pem");
	SSL_CTX_use_PrivateKey_file(server.tls, "server.key", SSL_FILETYPE_PEM);
	SSL_CTX_set_verify(server.tls, SSL_VERIFY_PEER, accept_any_client);
	SSL_CTX_set_session_id_context(server.tls, (const unsigned char *)"test", 4);
	server.listener = socket(AF_INET, SOCK_STREAM, 0);
	assert_int_equal(bind(server.listener, (struct sockaddr *)&address, size), 0);
	assert_int_equal(getsockname(server.listener, (struct sockaddr *)&address, &size), 0);
	assert_int_equal(listen(server.listener, 64), 0);
	server.host = string_format("127.0.0.1:%u", ntohs(address.sin_port));
	pthread_create(&thread, NULL, accept_all, NULL);
	*state = &thread;
	return 0;
}

static int stop_server(void **state)
{
	shutdown(server.listener, SHUT_RDWR);
	pthread_join(*(pthread_t *)*state, NULL);
	shell("rm -r .docker; rm server.* alice.* bob.* ca.pem");
	return rmdir(directory);
}

static struct http_client *open_client(struct http_options options)
{
	return http_client_open(&options, &(struct error){ 0 });
}

static struct http_response *ask(struct http_client *client, struct http_tls *tls, struct error *err)
{
	SCOPED(http_request) request = { .url = string_format("https://%s/", server.host), .tls = tls };

	return http_send(client, &request, err);
}

/* NULL expects that the server is not trusted. */
static void assert_seen_as(struct http_client *client, struct http_tls *tls, const char *name)
{
	struct error err;
	AUTO(http_response) *response = ask(client, tls, &err);
	AUTO_FREE char *body = string_format("{\"tags\": [\"%s\"]}", name ? name : "");

	if (name) {
		assert_non_null(response);
		assert_string_equal(http_text(response), body);
	} else {
		assert_null(response);
		assert_non_null(strstr(err.hint, "--ca-file"));
	}
}

static struct store *open_store(struct http_client *client, struct store_credentials *credentials,
				const struct environment *environment)
{
	return store_open(
		&(struct reference){ .host = server.host, .repository = (char *)"x" },
		&(struct store_options){ .http = client, .credentials = credentials, .environment = environment },
		&(struct error){ 0 });
}

/* NULL expects a failure. */
static void assert_store_seen_as(struct store *store, const char *name)
{
	SCOPED(strings) tags = { 0 };
	struct error err;

	assert_int_equal(store_list_tags(store, &tags, &err), name != NULL);
	if (name)
		assert_string_equal(tags.items[0], name);
}

static void stores_share_a_client_but_no_credentials_or_cookies(void **state)
{
	AUTO_FREE char *config = string_format("{\"auths\": {\"%s\": {\"auth\": \"" BASIC_B "\"}}}", server.host);
	AUTO(http_client) *client = open_client((struct http_options){ "server.pem" });
	AUTO(store_credentials) *first = store_credentials_open(), *second = store_credentials_open();
	AUTO(store) *a = open_store(client, first, NULL), *b = open_store(client, second, NULL);
	struct error err;

	(void)state;
	store_credentials_set_password(first, "a", "1");
	assert_store_seen_as(a, BASIC_A);
	assert_store_seen_as(b, NULL);
	assert_true(store_credentials_set_configs(second, (const char *[]){ config }, 1, &err));
	assert_false(store_credentials_set_configs(second, (const char *[]){ "{" }, 1, &err));
	assert_store_seen_as(b, BASIC_B);
	assert_store_seen_as(a, BASIC_A);
	store_credentials_set_password(first, "b", "2");
	assert_store_seen_as(a, BASIC_B);
}

static void set_secrets(struct store_credentials *credentials, const char *first, const char *second)
{
	AUTO_FREE char *a = string_format("{\"auths\": {\"%s\": {\"auth\": \"%s\"}}}", server.host, first);
	AUTO_FREE char *b = string_format("{\"%s\": {\"auth\": \"%s\"}}", server.host, second);

	assert_true(store_credentials_set_configs(credentials, (const char *[]){ a, b }, 2, &(struct error){ 0 }));
}

static bool list_as_b(void *store, size_t index, struct error *err)
{
	SCOPED(strings) tags = { 0 };

	(void)index;
	return store_list_tags(store, &tags, err) && strcmp(tags.items[0], BASIC_B) == 0;
}

static void a_refused_secret_gives_way_to_the_next_for_all_threads(void **state)
{
	AUTO(http_client) *client = open_client((struct http_options){ "server.pem" });

	(void)state;
	for (int status = 401; status <= 403; status += 2) {
		AUTO(store_credentials) *credentials = store_credentials_open();
		AUTO(store) *store = open_store(client, credentials, NULL);

		set_secrets(credentials, BASIC_A, BASIC_B);
		assert_store_seen_as(store, BASIC_A);
		server.refusal_of_a = status;
		assert_true(pool_each(8, 32, list_as_b, store, &(struct error){ 0 }));
		server.refusals = 0;
		set_secrets(credentials, BASIC_A, BASIC_B);
		assert_store_seen_as(store, BASIC_B);
		assert_int_equal(server.refusals, 0);
		set_secrets(credentials, BASIC_A, BASIC_A);
		assert_store_seen_as(store, NULL);
		assert_int_equal(server.refusals, 1);
		server.refusal_of_a = 0;
	}
}

static bool list_or_renew(void *context, size_t index, struct error *err)
{
	void **arguments = context;

	if (index == 0)
		return list_as_b(arguments[0], 0, err);
	for (unsigned waits = 0; server.refusals < 2 && waits < 3000; waits++)
		cancel_sleep(0.01, err);
	set_secrets(arguments[1], BASIC_B, "");
	return true;
}

static void a_store_that_was_let_in_waits_for_a_new_secret(void **state)
{
	AUTO(http_client) *client = open_client((struct http_options){ "server.pem" });

	(void)state;
	for (int status = 401; status <= 403; status += 2) {
		AUTO(store_credentials) *credentials = store_credentials_open();
		AUTO(store) *store = open_store(client, credentials, NULL);

		set_secrets(credentials, BASIC_A, "");
		credentials_expect_renewal(store);
		server.refusal_of_a = status;
		server.refusals = 0;
		assert_true(pool_each(2, 2, list_or_renew, (void *[]){ store, credentials }, &(struct error){ 0 }));
		server.refusal_of_a = 0;
	}
}

static void explicit_credentials_shut_out_those_of_the_environment(void **state)
{
	AUTO_FREE char *install = string_format("to=.docker/certs.d/%s; mkdir -p $to && cp server.pem $to/ca.crt && "
						"cp alice.pem $to/a.cert && cp alice.key $to/a.key",
						server.host);
	AUTO(environment) *environment =
		environment_open((const char *[]){ "HOME=.", "DATABAKE_USERNAME=a", "DATABAKE_PASSWORD=1", NULL });
	AUTO(http_client) *client = open_client((struct http_options){ 0 });
	AUTO(store_credentials) *credentials = store_credentials_open();
	AUTO(store) *usual = open_store(client, NULL, environment), *own = open_store(client, credentials, environment);

	(void)state;
	shell(install);
	assert_store_seen_as(usual, "alice" BASIC_A);
	assert_store_seen_as(own, NULL);
	store_credentials_set_password(credentials, "b", "2");
	assert_store_seen_as(own, BASIC_B);
}

static void a_connection_serves_only_its_own_cas_and_certificate(void **state)
{
	const struct strings cas = { (char *[]){ (char *)"server.pem" }, 1 };
	AUTO(http_client) *client = open_client((struct http_options){ 0 });
	struct http_tls *alice = http_tls_open(client, &cas, "alice.pem", "alice.key");
	struct http_tls *bob = http_tls_open(client, &cas, "bob.pem", "bob.key");
	struct http_tls *nobody = http_tls_open(client, &cas, NULL, NULL);

	(void)state;
	for (int round = 0; round < 2; round++) {
		assert_seen_as(client, alice, "alice");
		assert_seen_as(client, bob, "bob");
		assert_seen_as(client, nobody, "");
		assert_seen_as(client, NULL, NULL);
	}
	http_tls_close(alice);
	http_tls_close(bob);
	http_tls_close(nobody);
	assert_int_equal(client->idle.count, 1);
}

static void a_changed_ca_file_counts_at_once(void **state)
{
	AUTO(http_client) *client = open_client((struct http_options){ "ca.pem" });

	(void)state;
	shell("cp bob.pem ca.pem");
	assert_seen_as(client, NULL, NULL);
	shell("cat server.pem >>ca.pem");
	assert_seen_as(client, NULL, "");
	shell(": >ca.pem");
	assert_seen_as(client, NULL, "");
	shell("cp bob.pem ca.pem");
	assert_seen_as(client, NULL, NULL);
}

static void a_store_connects_once_its_registry_is_back(void **state)
{
	AUTO(environment) *environment = environment_open(
		(const char *[]){ "DATABAKE_RETRY_SECONDS=0.01", "DATABAKE_USERNAME=a", "DATABAKE_PASSWORD=1", NULL });
	AUTO(http_client) *client =
		open_client((struct http_options){ .ca_file = "server.pem", .environment = environment });
	AUTO(store) *store = open_store(client, NULL, environment);

	(void)state;
	server.down = true;
	assert_store_seen_as(store, NULL);
	server.down = false;
	assert_store_seen_as(store, BASIC_A);
}

static bool ask_once(void *client, size_t index, struct error *err)
{
	AUTO(http_response) *response = ask(client, NULL, err);

	(void)index;
	return response && *http_text(response);
}

static void many_threads_keep_within_the_bound_on_connections(void **state)
{
	AUTO(http_client) *client = open_client((struct http_options){ "server.pem", .max_connections = 6 });
	unsigned before = server.connections;
	struct error err;

	(void)state;
	assert_true(pool_each(32, 200, ask_once, client, &err));
	assert_in_range(server.connections - before, 1, 6);
}

static void the_proxy_variables_of_the_process_are_not_read(void **state)
{
	AUTO(http_client) *client = open_client((struct http_options){ "server.pem" });

	(void)state;
	setenv("https_proxy", "bad://127.0.0.1", 1);
	assert_seen_as(client, NULL, "");
}

static void only_a_single_job_retries_longer_as_it_ages(void **state)
{
	AUTO(http_client) *service = open_client((struct http_options){ 0 });
	AUTO(http_client) *build = open_client((struct http_options){ .single_job = true });
	const struct error err = { ERROR_TRANSIENT };

	(void)state;
	assert_true(retry_timeout(build, &err) == 30);
	service->opened = build->opened = clock_seconds() - 7 * 86400;
	assert_true(retry_timeout(service, &err) == 30);
	assert_true(retry_timeout(build, &err) == 900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stores_share_a_client_but_no_credentials_or_cookies),
		cmocka_unit_test(a_refused_secret_gives_way_to_the_next_for_all_threads),
		cmocka_unit_test(a_store_that_was_let_in_waits_for_a_new_secret),
		cmocka_unit_test(explicit_credentials_shut_out_those_of_the_environment),
		cmocka_unit_test(a_connection_serves_only_its_own_cas_and_certificate),
		cmocka_unit_test(a_changed_ca_file_counts_at_once),
		cmocka_unit_test(a_store_connects_once_its_registry_is_back),
		cmocka_unit_test(many_threads_keep_within_the_bound_on_connections),
		cmocka_unit_test(the_proxy_variables_of_the_process_are_not_read),
		cmocka_unit_test(only_a_single_job_retries_longer_as_it_ages),
	};

	return cmocka_run_group_tests(tests, start_server, stop_server);
}
