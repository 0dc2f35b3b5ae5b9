#!/usr/bin/env bats
# What the reading commands ask of a real registry, seen in a proxy's log.

load ../lib/common
load ../lib/forge
load ../lib/registry
load ../lib/proxy

setup_file() {
	common_setup
	have docker-registry || return 0
	export DATA=$PWD/data
	start_registry
	for folder in a b c d; do
		mkdir -p "data/$folder"
		head -c 6000000 /dev/urandom | split -d -a3 -b 20000 - "data/$folder/"
	done
	head -c 40000000 /dev/urandom >data/large
	databake build -q data -t "$REGISTRY/set:v1" --push --layer-size 2MiB >/dev/null
}

setup() {
	common_setup
	need docker-registry
}

BLOB='^GET [^ ]*/blobs/'

layers_asked() {
	grep -E "$BLOB" "$PROXY_LOG" | cut -d' ' -f2 | sort -u | wc -l
}

@test "cat fetches a few ranges of one layer" {
	start_proxy "$REGISTRY"
	for tag in v1 v1-erofs; do
		: >"$PROXY_LOG"
		databake cat "$PROXY/set:$tag" c/150 | cmp - "$DATA/c/150"
		assert_equal "$(layers_asked)" 1
		assert_equal "$(proxy_count "${BLOB}[^ ]* 206")" "$(proxy_count "$BLOB")"
		assert test "$(proxy_count "$BLOB")" -le 4
		assert test "$(proxy_received "$BLOB")" -lt 200000
	done
}

@test "cat streams a large file in one request" {
	start_proxy "$REGISTRY"
	databake cat "$PROXY/set:v1" large | cmp - "$DATA/large"
	assert_equal "$(awk '$5 > 100000 { print int($5 / 1000000) }' "$PROXY_LOG")" 40
}

@test "ls fetches only metadata, from the layers that can hold the directory" {
	start_proxy "$REGISTRY"
	layers=$(databake inspect --json "$REGISTRY/set:v1" | jq '.layers | length')
	assert_equal "$(databake ls "$PROXY/set:v1")" "$(ls "$DATA")"
	assert test "$(layers_asked)" -le 4
	: >"$PROXY_LOG"
	assert_equal "$(databake ls "$PROXY/set:v1" b)" "$(ls "$DATA/b")"
	assert test "$(layers_asked)" -lt $((layers / 2))
	: >"$PROXY_LOG"
	assert_equal "$(listed_by_databake "$PROXY/set:v1")" "$(listed_by_find "$DATA")"
	assert test "$(proxy_received "$BLOB")" -lt $((layers * 110000))
}

@test "the path index leads to one layer of a shuffled archive" {
	(cd "$DATA" && find a b -type f | shuf --random-source=large | tar -cf "$OLDPWD/shuffled.tar" -T -)
	databake build -q shuffled.tar -t "$REGISTRY/shuffled" --push --layer-size 1MiB >/dev/null
	assert test "$(databake inspect --json "$REGISTRY/shuffled" | jq '.layers | length')" -gt 10
	start_proxy "$REGISTRY"
	databake cat "$PROXY/shuffled" a/250 | cmp - "$DATA/a/250"
	assert_equal "$(layers_asked)" 2
	assert_equal "$(databake ls "$REGISTRY/shuffled" b)" "$(ls "$DATA/b")"
	databake verify -q "$REGISTRY/shuffled"
}

@test "diff reads only the layers that differ" {
	cp -r "$DATA" data
	flip_bit data/b/100 7
	databake build -q data -t "$REGISTRY/set:v2" --push --layer-size 2MiB >/dev/null
	start_proxy "$REGISTRY"
	run --separate-stderr databake diff "$PROXY/set:v1" "$PROXY/set:v2"
	assert_status 3
	assert_output "changed b/100"
	assert_equal "$(layers_asked)" 2
}

@test "pull --extract reads each byte about once, through a cut connection" {
	start_proxy "$REGISTRY" --rule 'method=GET header=Range:.bytes=0- nth=3 do=cut-reply:1000'
	databake pull -q "$PROXY/set:v1" --extract out
	same_tree "$DATA" out
	assert_proxy_saw cut-reply
	assert test "$(proxy_received "$BLOB")" -lt $((64000000 * 106 / 100))
}

@test "bytes that a proxy corrupts are never given out" {
	start_proxy "$REGISTRY" --rule 'method=GET path=/blobs/ from=4 do=corrupt'
	run --separate-stderr databake cat "$PROXY/set:v1" c/150
	assert_error 1 damaged
	assert_output ""
}

@test "verify tells a registry that refuses from an image that is damaged" {
	start_proxy "$REGISTRY" --rule 'method=GET path=/blobs/ do=status:403'
	run databake verify "$PROXY/set:v1"
	assert_error 1 403
	start_proxy "$REGISTRY" --rule 'path=/blobs/ do=status:404'
	run databake verify "$PROXY/set:v1"
	assert_error 3 missing
}

@test "an interrupted extraction leaves nothing" {
	start_proxy "$REGISTRY" --rate 300000
	mkdir parent
	databake pull -q "$PROXY/set:v1" --extract parent/out 3>&- &
	pid=$!
	wait_until 30 compgen -G 'parent/.databake-partial-*/*/tree/a/0*'
	kill -TERM "$pid"
	refute wait "$pid"
	assert_equal "$(ls -A parent)" ""
}
