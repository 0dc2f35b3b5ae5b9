#!/usr/bin/env bats
# Ranges of a blob, blocking and in the background, from nginx laid out as a registry. The proxy injects the faults.
# shellcheck disable=SC2016 # nginx expands its own variables

load ../lib/common
load ../lib/web
load ../lib/proxy

setup() {
	common_setup
	need nginx python3
	head -c 12000000 /dev/urandom >blob
	DIGEST=sha256:$(sha256sum <blob | cut -d ' ' -f 1)
	mkdir -p site/v2/x/blobs
	touch site/v2/index.html
	ln blob "site/v2/x/blobs/$DIGEST"
}

# fetch_ranges HOST RANGE_SIZE THREADS: `output` is the number that arrived in the background.
fetch_ranges() {
	run --separate-stderr timeout 50 "${DATABAKE%/*}/tests/tools/fetch_ranges" "${1#*://}/x" "$DIGEST" 12000000 "$2" "$3" copy
}

assert_copied() {
	assert_success
	cmp blob copy
	assert_equal "$output" "$1"
}

start_faults() {
	start_nginx web "$PWD/site"
	start_proxy "127.0.0.1:$WEB_PORT" "$@"
}

@test "small background ranges share HTTP/2 connections, and large ones have their own" {
	start_tls_nginx "$PWD/site" 'if ($server_protocol = HTTP/2.0) { set $h2 1; } access_log '"$PWD"'/h2 combined if=$h2;'
	fetch_ranges "$WEB" 1000000 0
	assert_copied 11
	assert_equal "$(wc -l <h2)" 0
	fetch_ranges "$WEB" 20000 0
	assert_copied 599
	assert_equal "$(wc -l <h2)" 599
}

@test "background ranges go straight to where the registry has redirected" {
	start_nginx web "$PWD/site"
	start_proxy "127.0.0.1:$WEB_PORT" --rule "path=blobs do=redirect:$WEB"
	fetch_ranges "$PROXY" 100000 0
	assert_copied 119
	assert_equal "$(proxy_count blobs)" 1
}

@test "a background range that fails says so, and harms no other" {
	start_faults --rule 'path=blobs nth=3 do=status:500' --rule 'path=blobs nth=4 do=cut-reply:1000' \
		--rule 'path=blobs nth=5 strip=Range'
	fetch_ranges "$PROXY" 1000000 0
	assert_copied 8
}

@test "a straggler is asked for again, long before it would count as silent" {
	for threads in 0 4; do
		start_faults --rule 'path=blobs nth=30 do=hold'
		DATABAKE_STALL_SECONDS=15 DATABAKE_RETRY_SECONDS=14 fetch_ranges "$PROXY" 300000 "$threads"
		assert_copied $((threads ? 0 : 39))
		assert test -e "$PROXY_LOG.held"
		stop_servers
	done
}

@test "a reply that drips ends the read at its deadline" {
	start_nginx web "$PWD/site" 'location /v2/x { limit_rate 800; }'
	DATABAKE_RETRY_SECONDS=2 fetch_ranges "$WEB" 1000000 1
	assert_equal "$status" 1
	assert_contains "${stderr-}" "sent only"
}

@test "a cache that ignores Range until it has the blob is read whole once" {
	start_faults --rule 'path=blobs times=3 strip=Range'
	fetch_ranges "$PROXY" 1000000 4
	assert_copied 0
	assert_equal "$(proxy_count 'blobs.* 206 ')" 12
	assert_proxy_saw ' 200 0 12000000 '
}

@test "after a 429 the process slows down, so that few requests are refused" {
	for threads in 0 32; do
		HTTP_DIRECTIVES='limit_req_zone $server_port zone=all:1m rate=500r/s;' \
			start_nginx "web$threads" "$PWD/site" 'limit_req zone=all burst=50 nodelay; limit_req_status 429;'
		fetch_ranges "$WEB" 10000 "$threads"
		assert_success
		cmp blob copy
		refused=$(grep -c ^429 "$WEB_LOG")
		((refused > 0 && refused < 60)) || fail "$refused of 1,200 requests were refused"
	done
}
