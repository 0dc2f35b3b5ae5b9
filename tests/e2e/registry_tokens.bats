#!/usr/bin/env bats
# Bearer tokens, which a real registry checks. tests/tools/token_service.py issues them.

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/push

setup_file() {
	common_setup
	have docker-registry openssl jq || return 0
	export CERTS=$BATS_FILE_TMPDIR TOKEN_PORT
	TOKEN_PORT=$(free_port)
	make_certificate signer
	start_token_registry registry
	make_dataset
}

setup() {
	common_setup
	need docker-registry openssl skopeo jq
	TOKEN_LOG=$PWD/tokens.log
	export DATABAKE_USERNAME=alice DATABAKE_PASSWORD=wonder:land
	mkdir "$HOME/.docker"
}

# start_token_registry NAME [SETTING...]
start_token_registry() {
	start_registry "$1" "REGISTRY_AUTH_TOKEN_REALM=http://127.0.0.1:$TOKEN_PORT/token?own=1" \
		REGISTRY_AUTH_TOKEN_SERVICE=registry REGISTRY_AUTH_TOKEN_ISSUER=test \
		"REGISTRY_AUTH_TOKEN_ROOTCERTBUNDLE=$CERTS/signer.pem" "${@:2}"
}

start_tokens() {
	start_server tokens "$TOKEN_PORT" python3 "$REPO/tests/tools/token_service.py" "$TOKEN_PORT" \
		"$CERTS/signer.pem" "$CERTS/signer.key" "$TOKEN_LOG" "$@"
}

# save_entry HOST JSON
save_entry() {
	unset DATABAKE_USERNAME DATABAKE_PASSWORD
	echo "{\"auths\": {\"$1\": $2}}" >"$HOME/.docker/config.json"
}

# skopeo gets tokens of the usual length.
assert_arrived_for_bob() {
	stop_server tokens
	TOKEN_LOG=$PWD/skopeo.log start_tokens
	assert_arrived --src-creds bob:builder
}

@test "one token serves a whole push" {
	start_tokens
	push_through
	assert_equal "$(grep -v :delete "$TOKEN_LOG" | grep -c pull,push)" 1
	assert_equal "$(proxy_count '^(POST|PATCH|PUT|HEAD) .* 401 ')" 0
	# The upload that proved the right to push is closed, which takes a scope of its own.
	assert_proxy_saw '^DELETE .*uploads.* 204 '
	assert_arrived_for_bob
}

@test "anyone reads a public image, and only those who may read a private one" {
	start_tokens
	databake build "$DATA" -t "$REGISTRY/public/set:v1" -t "$REGISTRY/private:v1" --push
	assert grep -q 'repository:private:pull,push repository:public/set:pull$' "$TOKEN_LOG"
	run databake list "$REGISTRY"
	assert_contains "$output" private:v1
	unset DATABAKE_USERNAME DATABAKE_PASSWORD
	run databake cat "$REGISTRY/public/set:v1" labels.txt
	assert_output labels
	run databake cat "$REGISTRY/private:v1" labels.txt
	assert_error 1 'wants credentials'
}

@test "a login that may only pull is found out before any data is sent" {
	start_tokens
	DATABAKE_USERNAME=bob DATABAKE_PASSWORD=builder push_through
	assert_error 1 'refused the credentials' 'may push to this repository'
	assert_equal "$(proxy_count '^(PATCH|PUT) ')" 0
}

@test "login checks the password with the token service" {
	start_tokens
	run databake login "$REGISTRY" -u alice --password-stdin <<<guess
	assert_error 1 'incorrect username or password'
	databake login "$REGISTRY" -u bob --password-stdin <<<builder
	assert grep -q '^GET 200 bob$' "$TOKEN_LOG"
}

@test "tokens that last two seconds are renewed before they run out" {
	start_tokens --lifetime 2
	start_proxy "$REGISTRY" --rate 1000000
	push "$PROXY" --chunk-size 256KiB
	assert test "$(grep -c pull,push "$TOKEN_LOG")" -ge 3
	assert_arrived_for_bob
}

@test "a token that runs out unannounced during the stream costs no second upload" {
	start_tokens --lifetime 3 --hide-lifetime
	start_proxy "$REGISTRY" --rate 800000
	push "$PROXY"
	assert_proxy_saw '^PUT .*digest=.* 401 '
	assert_equal "$(proxy_count '^PATCH .* 202 ')" 1
	assert_arrived_for_bob
}

@test "behind a proxy that holds a request for longer than a token lasts, chunks get through" {
	start_tokens --lifetime 2
	start_proxy "$REGISTRY" --rate 1400000 --rule 'method=PATCH do=delay:0'
	push "$PROXY"
	assert_proxy_saw '^PATCH .* (401|0) 3[0-9]{6} '
	assert_arrived_for_bob
}

@test "a token that is refused at the start of the stream is replaced" {
	start_tokens
	push_through 'method=PATCH nth=1 strip=Authorization'
	assert_proxy_saw '^PATCH .* (401|0) '
	assert_arrived_for_bob
}

@test "an identity token is exchanged, and replaced when the service sends a new one" {
	start_tokens
	start_proxy "$REGISTRY" --rule 'method=PUT nth=1 strip=Authorization'
	save_entry "$PROXY" '{"auth": "MDAwMDAwMDA6", "identitytoken": "refresh-0"}'
	push "$PROXY"
	assert test "$(grep -c '^POST 200 alice' "$TOKEN_LOG")" -ge 2
	assert_equal "$(grep -vc '^POST 200 alice' "$TOKEN_LOG")" 0
	assert_arrived_for_bob
}

@test "an identity token goes by GET to a service without OAuth" {
	start_tokens --no-oauth
	save_entry "$REGISTRY" '{"identitytoken": "refresh-0"}'
	push "$REGISTRY"
	assert grep -q '^POST 404' "$TOKEN_LOG"
	assert_arrived_for_bob
}

@test "a ready token is sent as it is" {
	start_tokens
	local scope=repository:test$BATS_TEST_NUMBER:pull,push
	save_entry "$REGISTRY" "$(curl -sS -u alice:wonder:land "http://127.0.0.1:$TOKEN_PORT/?service=registry&scope=$scope" |
		jq '{registrytoken: .token}')"
	push "$REGISTRY"
	assert_equal "$(wc -l <"$TOKEN_LOG")" 1
	assert_arrived_for_bob
}

@test "a password that is replaced during a push is read again" {
	start_tokens
	start_proxy "$REGISTRY" --rule 'method=PATCH nth=1 do=hold' --rule 'method=PUT nth=1 strip=Authorization'
	save_entry "$PROXY" '{"username": "alice", "password": "wonder:land"}'
	databake build "$DATA" -t "$PROXY/test$BATS_TEST_NUMBER:v1" --push >out 3>&- &
	local job=$!
	wait_until 30 test -e "$PROXY_LOG.held"
	echo rotated >"$TOKEN_LOG.password"
	save_entry "$PROXY" '{"username": "alice", "password": "rotated"}'
	touch "$PROXY_LOG.release"
	wait "$job"
	assert grep -q '^GET 401' "$TOKEN_LOG"
	run cat out
	assert_arrived_for_bob
}

@test "a registry with TLS cannot send the password to a token service without" {
	start_tokens
	start_token_registry secure "REGISTRY_HTTP_TLS_CERTIFICATE=$CERTS/signer.pem" "REGISTRY_HTTP_TLS_KEY=$CERTS/signer.key"
	push "$REGISTRY" --ca-file "$CERTS/signer.pem"
	assert_error 1 'no credentials are sent there'
	refute test -s "$TOKEN_LOG"
}
