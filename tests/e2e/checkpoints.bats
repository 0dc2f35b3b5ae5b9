#!/usr/bin/env bats
# When checkpoints are written and what they leave behind, and builds that meet the registry's collector.
# shellcheck disable=SC2154 # run sets stderr

load ../lib/common
load ../lib/build
load ../lib/registry
load ../lib/proxy
load ../lib/push

setup_file() {
	common_setup
	export DATA=$PWD/data
	make_files data 12 30000
	tar -czf data.tgz -C data .
	let_files_age
}

# The descriptor cache is part of Distribution's stock configuration.
setup() {
	common_setup
	need docker-registry jq crane
	start_registry registry REGISTRY_STORAGE_CACHE_BLOBDESCRIPTOR=inmemory
	FLAGS=(--push --layer-size 64K -j1)
}

# hold_build RULE BUILD_ARGUMENT...: returns when the proxy holds a request of the build, whose id is BUILD.
hold_build() {
	start_proxy "$REGISTRY" --rule "$1 do=hold" "${MORE_RULES[@]}"
	databake build "${@:2}" -t "$PROXY/data:v1" "${FLAGS[@]}" <"${INPUT:-/dev/null}" >result 2>messages 3>&- &
	BUILD=$!
	wait_until 30 test -e "$PROXY_LOG.held"
}

release_build() {
	touch "$PROXY_LOG.release"
	wait "$BUILD"
}

stop_build() {
	kill -TERM "$BUILD"
	refute wait "$BUILD"
}

collect() {
	env -i "$(command -v docker-registry)" garbage-collect "$@" "$REGISTRY_ROOT/../config.yml" >/dev/null 2>&1
}

# How many of the repository's manifests are checkpoints, with a tag or without.
stored_checkpoints() {
	local link
	find "$REGISTRY_ROOT/docker/registry/v2/repositories/data/_manifests/revisions" -name link | while read -r link; do
		cat "$(registry_blob "$(<"$link")")" && echo
	done | grep -c io.databake.checkpoint || true
}

has_one_checkpoint() {
	(($(stored_checkpoints) == 1))
}

@test "a short build writes no checkpoint" {
	start_proxy "$REGISTRY"
	bake "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}"
	assert_equal "$(proxy_count '^PUT .*checkpoint')" 0
}

@test "checkpoints are artifacts, are written while a layer waits, and none is left" {
	MORE_RULES=(--latency 20)
	DATABAKE_CHECKPOINT_SECONDS=0.05 hold_build 'method=PATCH from=6' "$DATA"
	wait_until 30 checkpoint_holds data v1 4
	assert_equal "$(registry_manifest data checkpoint-v1 | jq -r .artifactType)" application/vnd.databake.checkpoint.v1
	wait_until 30 has_one_checkpoint
	release_build
	assert test "$(proxy_count '^PUT .*checkpoint')" -gt 1
	assert_equal "$(stored_checkpoints)" 0
}

@test "a signal or a failure leaves a checkpoint, as an image where artifacts are refused" {
	MORE_RULES=(--rule 'method=PUT path=checkpoint nth=1 do=status:400')
	hold_build 'method=PATCH nth=4' "$DATA"
	stop_build
	assert_equal "$(registry_manifest data checkpoint-v1 | jq -c '[.artifactType, (.layers | length)]')" "[null,3]"
	start_proxy "$REGISTRY" --rule "method=PATCH from=3 do=status:403 $(registry_error DENIED full)"
	run databake build "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}"
	assert_error 1 resuming DENIED
	bake "$DATA" -t "$REGISTRY/data:v1" "${FLAGS[@]}"
	assert_equal "$(field reused_layers) $(stored_checkpoints)" "5 0"
}

@test "a dataset under the checkpoint's name is kept, and the build still resumes" {
	local digest
	put mine/file
	digest=$(databake build -q mine -t "$REGISTRY/data:checkpoint-v1" --push)
	hold_build 'method=PATCH from=4' "$DATA"
	stop_build
	bake "$DATA" -t "$REGISTRY/data:v1" "${FLAGS[@]}"
	assert_contains "$stderr" resuming
	assert_equal "$(crane digest "$REGISTRY/data:checkpoint-v1") $(stored_checkpoints)" "${digest#*@} 0"
}

@test "removing a checkpoint takes no other tag with it" {
	hold_build 'method=PATCH from=8' "$DATA" --compress zstd
	stop_build
	crane tag "$REGISTRY/data:checkpoint-v1" saved
	bake "$DATA" -t "$REGISTRY/data:v1" "${FLAGS[@]}" --compress zstd
	assert_equal "$(registry_manifest data saved | jq '.layers | length > 1')" true
}

@test "a checkpoint that can be neither removed nor moved does not make later builds resume" {
	hold_build 'method=PATCH from=4' "$DATA"
	stop_build
	start_proxy "$REGISTRY" --rule 'method=DELETE path=manifests do=status:405' \
		--rule "method=PUT path=checkpoint do=status:400 $(registry_error TAG_INVALID immutable)"
	bake "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}"
	assert_contains "$stderr" resuming
	bake "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}"
	refute_contains "$stderr" resuming
	assert checkpoint_holds data v1 2
}

@test "a shard can run again where its tags are immutable" {
	bake "$DATA" -t "$REGISTRY/data:v1" "${FLAGS[@]}" --shard 0/1 --build-id job
	start_proxy "$REGISTRY" --rule 'method=DELETE path=manifests do=status:405' \
		--rule "method=PUT path=checkpoint do=status:400 $(registry_error TAG_INVALID immutable)"
	bake "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}" --shard 0/1 --build-id job
	run databake build "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}" --shard 0/1 --build-id job --exclude class1
	assert_error 1 immutable
}

@test "a build makes again what the collector takes before its manifests, from a directory or an archive" {
	local source more=()
	for source in "$DATA" "$DATA.tgz"; do
		hold_build 'method=PUT path=manifests/sha256' "$source" "${more[@]}"
		collect
		release_build
		assert_contains "$(<messages)" "making again what was lost"
		assert databake verify -q "$REGISTRY/data:v1"
		more=(--compress zstd)
	done
}

@test "a build makes again what the collector takes just before its tag moves" {
	hold_build 'method=PUT path=manifests/v1-erofs' "$DATA"
	collect --delete-untagged
	release_build
	assert databake verify -q "$REGISTRY/data:v1"
}

@test "a pipe cannot be read again, so the tag keeps its earlier image" {
	local digest
	put old/file
	digest=$(databake build -q old -t "$REGISTRY/data:v1" --push)
	INPUT=$DATA.tgz hold_build 'method=PUT path=manifests/v1$' -
	find "$REGISTRY_ROOT" -name data -type f -size +25k -delete
	refute release_build
	assert_contains "$(<messages)" "no longer served"
	assert_equal "$(crane digest "$REGISTRY/data:v1")" "${digest#*@}"
	assert databake verify -q "$REGISTRY/data:v1"
}

@test "a build and a push store again the manifests, layers and record that were collected before" {
	local command
	put other/file
	bake "$DATA" -t "$REGISTRY/data:v1" "${FLAGS[@]}" -o img
	for command in "build $DATA ${FLAGS[*]} -t" "push oci:img"; do
		bake other -t "$REGISTRY/data:v1" --push
		collect --delete-untagged
		# shellcheck disable=SC2086 # several words
		run --separate-stderr databake $command "$REGISTRY/data:v1" -q
		assert_equal "$status $stderr" "0 "
		assert databake verify -q "$REGISTRY/data:v1"
		assert_equal "$(databake inspect --json "$REGISTRY/data:v1" | jq '.sources | length')" 1
	done
}

@test "a login that may not read blobs builds, and adds nothing when it builds again" {
	start_proxy "$REGISTRY" --rule "method=GET path=blobs/sha256 do=status:403 $(registry_error DENIED no)"
	bake "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}"
	: >"$PROXY_LOG"
	bake "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}"
	assert_equal "$(proxy_count '^PUT ')" 0
}

@test "a 404 to HEAD is no proof that a blob is lost" {
	start_proxy "$REGISTRY" --rule 'method=HEAD path=blobs do=status:404'
	bake "$DATA" -t "$PROXY/data:v1" "${FLAGS[@]}" --shard 0/1 --build-id job
	databake assemble -q -t "$PROXY/data:v1" --shards 1 --build-id job
	databake verify -q "$PROXY/data:v1"
	databake pull -q "$PROXY/data:v1" --extract out
	same_tree "$DATA" out
}
