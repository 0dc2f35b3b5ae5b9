#!/usr/bin/env bats
# Pushes and pulls through a proxy that breaks things, in front of a real registry.

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/push

# The PUT that closes the layer's upload is the only one without a body.
CLOSING="method=PUT path=digest= 'header=^Content-Length: 0$'"

setup_file() {
	common_setup
	if have docker-registry jq; then
		start_registry
		make_dataset
	fi
}

setup() {
	common_setup
	need docker-registry skopeo jq
}

@test "without faults, a layer takes one POST, one PATCH and one PUT" {
	push_through
	assert_arrived
	assert_equal "$(proxy_count '^PATCH ')" 1
	assert_equal "$(proxy_count '^PUT .*digest=.* 201 0 ')" 1
	refute_contains "${stderr-}" trying
}

@test "a connection dropped once at each kind of request" {
	# libcurl itself repeats a request once on a kept connection, so each is dropped twice.
	local kind rules=() kinds=('GET path=^/v2/$' POST PATCH HEAD 'GET path=manifests' 'GET path=referrers'
		'PUT path=digest=' 'PUT path=manifests/sha256:' 'PUT path=manifests/v1$' DELETE)
	for kind in "${kinds[@]}"; do
		rules+=("method=$kind times=2 do=drop")
	done
	push_through "${rules[@]}"
	assert_arrived
	for kind in 'GET /v2/ ' POST PATCH HEAD 'GET .*manifests' 'PUT .*digest=' 'PUT .*manifests/v1 '; do
		assert_proxy_saw "^$kind.* drop$"
	done
}

@test "a reply lost once at each kind of request that changes something" {
	push_through 'method=POST nth=2 do=lose-reply' 'method=PATCH nth=1 do=lose-reply' "$CLOSING nth=1 do=lose-reply" \
		'method=PUT path=digest= over=0 nth=1 do=lose-reply' 'method=PUT path=manifests/v1$ nth=1 do=lose-reply'
	assert_arrived
	assert_equal "$(proxy_count ' lose-reply$')" 5
}

@test "a stream cut halfway is made again" {
	push_through 'method=PATCH nth=1 do=cut-request:1500000'
	assert_arrived
	assert_proxy_saw '^PATCH .* cut-request$'
	assert_equal "$(proxy_count '^PATCH ')" 2
}

@test "a chunk that was stored, but whose reply was lost" {
	push_through --chunk-size=1MiB 'method=PATCH nth=2 do=lose-reply'
	assert_arrived
	assert_proxy_saw '^PATCH .* lose-reply$'
}

@test "a chunk that never arrived is sent again alone" {
	push_through --chunk-size=1MiB 'method=PATCH nth=2 do=drop' 'method=PATCH nth=3 do=status:502'
	assert_arrived
	assert_proxy_saw '^PATCH .* drop$'
	assert_proxy_saw '^PATCH .* 502 '
	assert_equal "$(proxy_count '^PATCH .* 202 ')" 3
}

@test "an upload that the registry forgot, before its data or before its end" {
	push_through 'method=PATCH nth=1 do=forget' "$CLOSING nth=1 do=forget"
	assert_arrived
	assert_proxy_saw '^PATCH .* 404 .* forget$'
	assert_proxy_saw '^PUT .* 404 .* forget$'
}

@test "a layer that arrives changed is sent again, but only once" {
	push_through 'method=PATCH do=garble'
	assert_error 1 DIGEST_INVALID 'changed twice'
	assert_equal "$(proxy_count '^PATCH ')" 2
	push_through 'method=PATCH nth=1 do=garble'
	assert_arrived
}

@test "after a cut that came while the source was slow, the layer is made ahead" {
	local port source source_log
	port=$(free_port)
	start_server files "$port" python3 -m http.server --bind 127.0.0.1 --directory "$DATA" "$port"
	start_proxy "127.0.0.1:$port" --rate 3000000
	source=$PROXY source_log=$PROXY_LOG
	start_proxy "$REGISTRY" --rule 'method=PATCH times=3 do=cut-request:2500000'
	DATABAKE_STALL_SECONDS=1.5 databake build "http://$source/shard.bin" -t "$PROXY/slow:v1" --push
	databake cat "$REGISTRY/slow:v1" shard.bin | cmp - "$DATA/shard.bin"
	assert_equal "$(proxy_count ' cut-request$')" 3
	assert_equal "$(PROXY_LOG=$source_log proxy_count '^GET .* [23][0-9]{6} -$')" 2
}

@test "many layers, in and out through random faults of every kind" {
	local fault rules=() expected chunks
	mkdir many
	split -b 100000 "$DATA/shard.bin" many/
	expected=$(databake build many --layer-size 1MiB -o plain --json | jq -r .digest)
	for fault in drop lose-reply cut-request:50000 cut-reply:50 status:502 replace:504 hasty-status:503; do
		rules+=(--rule "chance=${FAULT_CHANCE:-0.015} do=$fault")
	done
	start_proxy "$REGISTRY" "${rules[@]}" --rule 'method=PATCH|PUT path=uploads chance=0.02 do=forget'
	for chunks in '' 200000; do
		databake build many --layer-size 1MiB -j 4 -t "$PROXY/random$chunks:v1" --push ${chunks:+--chunk-size "$chunks"}
		skopeo --insecure-policy copy -q --all --src-tls-verify=false "docker://$REGISTRY/random$chunks@$expected" dir:copy
	done
	databake pull "$PROXY/random:v1" --extract back
	same_tree many back
	assert test "$(proxy_count '[^-]$')" -ge 5
}

@test "429 is waited out for as long as Retry-After says, which is longer than other failures are borne" {
	local began=$SECONDS limited="do=status:429 'set=Retry-After: 1'"
	DATABAKE_RETRY_SECONDS=0.01 push_through "method=PATCH times=3 $limited" "method=PUT path=manifests/v1$ nth=1 $limited"
	assert_arrived
	assert_equal "$(proxy_count ' 429 ')" 4
	assert test $((SECONDS - began)) -ge 4
}

@test "429 and 503 without a wait, and a refusal that comes before the body is read" {
	push_through 'method=POST nth=1 do=status:429' 'method=PATCH nth=1 do=hasty-status:503' \
		'method=HEAD nth=1 do=status:503' "$CLOSING nth=1 do=status:429"
	assert_arrived
	assert_equal "$(proxy_count ' (429|503) ')" 4
}

@test "a wait of hours is not sat out" {
	push_through "method=POST do=status:429 'set=Retry-After: 21600' $(registry_error TOOMANYREQUESTS 'pull limit')"
	assert_error 1 'pull limit' '21600 s' later
}

@test "a 502 on the closing PUT, though the blob is there, costs no second upload" {
	push_through "$CLOSING nth=1 do=replace:502"
	assert_arrived
	assert_proxy_saw '^PUT .* 502 '
	assert_equal "$(proxy_count '^PATCH ')" 1
}

@test "a 504 on the closing PUT, and the blob appears only later" {
	push_through "$CLOSING nth=1 do=late:504"
	assert_arrived
	assert_proxy_saw '^PUT .* 504 '
	assert_equal "$(proxy_count '^PATCH ')" 1
}

@test "a closing PUT may be silent for many stall timeouts" {
	# Five timeouts, as five minutes are by default.
	DATABAKE_STALL_SECONDS=0.8 push_through "$CLOSING nth=1 do=delay:4"
	assert_arrived
	assert_contains "${stderr-}" 'to finish storing a blob'
	assert_equal "$(proxy_count '^PUT .*digest=.* [0-9]+ 0 0 ')" 1
}

@test "a closing PUT that never answers ends when the blob is seen" {
	DATABAKE_STALL_SECONDS=2 push_through "$CLOSING do=mute"
	assert_arrived
	assert_equal "$(proxy_count '^PATCH ')" 1
}

@test "a request that stalls is given up and made again" {
	DATABAKE_STALL_SECONDS=0.5 push_through 'method=POST nth=1 do=hold' 'method=PATCH nth=1 do=hold'
	assert_arrived
	assert_equal "$(proxy_count ' hold$')" 2
}

@test "a registry that stays silent or broken ends the push, and no tag moves" {
	local -x DATABAKE_RETRY_SECONDS=0.3
	DATABAKE_STALL_SECONDS=0.3 push_through 'path=uploads do=hold'
	assert_error 1 silent
	push_through "method=PATCH|PUT do=status:500 $(registry_error UNKNOWN 'storage is on fire')"
	assert_error 1 'storage is on fire' 500 tried
	push_through 'method=PATCH|PUT do=drop'
	assert_error 1 tried
	push_through 'method=PATCH|PUT do=forget'
	assert_error 1 404
	assert_equal "$(registry_tags "test$BATS_TEST_NUMBER")" ''
}

@test "a permanent refusal ends at once, with the registry's words and a hint" {
	push_through "method=PATCH do=hasty-status:403 $(registry_error DENIED 'project quota of 1 MiB exceeded')"
	assert_error 1 'DENIED: project quota of 1 MiB exceeded' 'hint: free some'
	assert_equal "$(proxy_count '^PATCH ')" 1
	push_through "method=POST do=status:404 $(registry_error NAME_UNKNOWN 'no such repository')"
	assert_error 1 'no such repository' hint:
	assert_equal "$(proxy_count '^(POST|PATCH) ')" 1
	push_through "method=PUT path=manifests do=status:400 $(registry_error MANIFEST_INVALID 'unknown media type')"
	assert_error 1 'unknown media type' hint:
}

@test "a refusal shows no upload state, and its words cannot drive the terminal" {
	push_through "method=PATCH do=status:403 $(registry_error DENIED '\u001b[2Jno')"
	assert_error 1 '[2Jno'
	refute_contains "${stderr-}" $'\e'
	refute_contains "${stderr-}" _state
}

@test "a registry that is not there is reported, and one that restarts mid-push is waited for" {
	push "127.0.0.1:$(free_port)"
	assert_error 1 connect 'hint: check the URL' '-o DIR'

	start_registry second
	start_proxy "$REGISTRY" --rule 'method=PATCH nth=1 do=hold'
	databake build "$DATA" -t "$PROXY/test$BATS_TEST_NUMBER:v1" --push >out 2>err 3>&- &
	local job=$! port=${PROXY#*:}
	wait_until 30 test -e "$PROXY_LOG.held"
	stop_server "proxy-$port"
	wait_until 30 grep -q 'trying again' err
	start_server again "$port" python3 "$REPO/tests/tools/fault_proxy.py" "$port" "$REGISTRY"
	wait "$job"
	run cat out
	assert_arrived
}

@test "an interrupted push aborts its upload" {
	start_proxy "$REGISTRY" --rule 'method=PATCH do=hold'
	databake build "$DATA" -t "$PROXY/test$BATS_TEST_NUMBER:v1" --push 3>&- &
	local job=$!
	wait_until 30 test -e "$PROXY_LOG.held"
	kill -TERM "$job"
	wait_until 10 process_has_ended "$job"
	refute wait "$job"
	assert_equal "$(proxy_count '^DELETE .* 204 ')" "$(proxy_count '^POST ')"
	assert_equal "$(find "$REGISTRY_ROOT" -path "*/test$BATS_TEST_NUMBER/_uploads/*" -name data)" ''
}

@test "an upload is aborted at its current address where a stale one gets 416, as from Distribution 3" {
	push_through 'method=DELETE nth=1 do=status:416'
	assert_arrived
	assert_equal "$(proxy_count '^DELETE .* 204 ')" 1
	assert_equal "$(find "$REGISTRY_ROOT" -path "*/test$BATS_TEST_NUMBER/_uploads/*" -name data)" ''
}

@test "blobs come from storage that a redirect names, and a cut download goes on where it stopped" {
	push "$REGISTRY"
	start_proxy "$REGISTRY" --rule 'path=blobs do=cut-reply:500000'
	local storage_log=$PROXY_LOG
	start_proxy "$REGISTRY" --rule "method=GET path=blobs/sha256 do=redirect:http://$PROXY"
	databake pull "$PROXY/test$BATS_TEST_NUMBER:v1" -o pulled
	skopeo --insecure-policy copy -q --all oci:pulled:v1 dir:checked
	PROXY_LOG=$storage_log
	assert test "$(proxy_count '^GET .* 206 ')" -ge 6
	assert test "$(proxy_received '^GET ')" -lt 3100000
}

@test "a registry that ignores Range still gives the right bytes" {
	push "$REGISTRY"
	start_proxy "$REGISTRY" --rule 'path=blobs strip=Range'
	databake cat "$PROXY/test$BATS_TEST_NUMBER:v1" shard.bin | cmp - "$DATA/shard.bin"
	assert_equal "$(proxy_count ' 206 ')" 0
}

@test "damage in transit is never stored" {
	push "$REGISTRY"
	start_proxy "$REGISTRY" --rule 'method=GET path=blobs do=corrupt'
	run databake pull "$PROXY/test$BATS_TEST_NUMBER:v1" -o pulled
	assert_error 1 damaged
	refute grep -qs v1 pulled/index.json
}
