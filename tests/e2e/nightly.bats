#!/usr/bin/env bats
# A build under a new tag finds the dataset that was built before it.
# shellcheck disable=SC2154 # bats sets stderr.

load ../lib/common
load ../lib/build
load ../lib/proxy
load ../lib/push
load ../lib/registry
load ../lib/shards

setup_file() {
	common_setup
	have docker-registry || return 0
	start_registry
	export FULL=$PWD/full SMALL=$PWD/small
	make_files full 40 2000
	make_files small 4 2000 other
	let_files_age
}

setup() {
	common_setup
	need docker-registry
	NAME=night$BATS_TEST_NUMBER
	DATA=$REGISTRY/$NAME
}

# add_tags FROM TAG...: gives an image more tags.
add_tags() {
	local tag urls=()
	registry_manifest "$NAME" "$1" >index.json
	for tag in "${@:2}"; do
		urls+=("http://$REGISTRY/v2/$NAME/manifests/$tag")
	done
	curl -fsS -X PUT -H 'Content-Type: application/vnd.oci.image.index.v1+json' --data-binary @index.json "${urls[@]}"
}

@test "a new date tag reuses the last dataset, is unchanged, and is guarded, in a registry and a layout" {
	local to digest
	for to in "$DATA" oci:layout; do
		bake "$FULL" -t "$to:2026-12-29" --push --max-shrink 10
		assert_equal "$(field changed) $(field previous_digest)" "true null"
		digest=$(field digest)
		bake "$FULL" -t "$to:2026-12-30" --push --max-shrink 10
		assert_equal "$(field changed) $(field previous_digest) $(field fetched_bytes)" "false $digest 0"
		run databake build "$SMALL" -t "$to:2026-12-31" --push --max-shrink 10
		assert_error 1 "tag 2026-12-30" "shrank from 40 to 4"
		run databake ls "$to:2026-12-31"
		assert_status 1
	done
	refute_contains "$(registry_tags "$NAME")" built-
}

@test "the last dataset is the last by its build time, also when its digest is old" {
	local first
	cp -r "$SMALL" data
	bake data -t "$DATA:zebra" --push
	first=$(field digest)
	put data/more
	bake data -t "$DATA:mole" --push
	assert_equal "$(field changed) $(field previous_digest)" "true $first"
	rm data/more
	bake data -t "$DATA:ant" --push
	assert_equal "$(field changed)" true
	bake data -t "$DATA:otter" --push
	assert_equal "$(field changed) $(field previous_digest)" "false $first"
}

@test "the splits and the other datasets of a repository are not compared" {
	cp -r "$FULL" stage
	bake stage -t "$DATA:train" --push --max-shrink 10
	bake stage --include class1 -t "$DATA:ones" --push --max-shrink 10
	assert_contains "$stderr" "no earlier version to compare ones with"
	rm -r stage/class[1-9]
	bake stage -t "$DATA:val" --push --max-shrink 10
	bake "$FULL" -t "$DATA:px224" --push --max-shrink 10
	bake "$SMALL" -t "$DATA:px32" --push --max-shrink 10
	bake "$FULL" -t "$DATA:cats-1" --push --max-shrink 10
	bake "$SMALL" -t "$DATA:dogs-1" --push --max-shrink 10
	bake "$FULL" -t "$DATA:cats-2" --push --max-shrink 10
	assert_equal "$(field changed)" false
	bake "$SMALL" -t "$DATA:dogs-2" --push --max-shrink 10
	assert_equal "$(field changed) $(field fetched_bytes)" "false 0"
	run databake build "$SMALL" -t "$DATA:cats-3" --push --max-shrink 10
	assert_error 1 "tag cats-2"
}

@test "among many commit hashes the last is found in few requests, where tags are immutable" {
	local digest few
	bake "$SMALL" -t "$DATA:fffffff" --push
	add_tags fffffff $(seq -f 'eeee%03g' 10)
	bake "$FULL" -t "$DATA:0a0a0a0" --push
	digest=$(field digest)
	start_proxy "$REGISTRY" --rule "method=PUT path=manifests/sha256- do=status:400 $(registry_error TAG_INVALID immutable)"
	bake "$FULL" -t "$PROXY/$NAME:1b1b1b1" --push
	few=$(proxy_count .)
	add_tags fffffff $(seq -f 'dddd%03g' 150)
	: >"$PROXY_LOG"
	bake "$FULL" -t "$PROXY/$NAME:2c2c2c2" --push
	assert_equal "$(field changed) $(field previous_digest) $(field fetched_bytes)" "false $digest 0"
	assert test "$(proxy_count .)" -le $((few + 5))
	run databake list "$DATA"
	assert_success
	refute_contains "$output" built-
}

@test "credentials that may read no blob still reuse every layer unread" {
	start_proxy "$REGISTRY" --rule "method=GET path=blobs/sha256 do=status:403 $(registry_error DENIED denied)" \
		--rule "method=DELETE do=status:403 $(registry_error DENIED denied)"
	bake "$FULL" -t "$PROXY/$NAME:1" --push
	bake "$FULL" -t "$PROXY/$NAME:2" --push
	assert_equal "$(field fetched_bytes) $(field changed)" "0 false"
}

@test "a refused list of tags is a warning, and an outage does not lift --max-shrink" {
	bake "$FULL" -t "$DATA:1" --push
	start_proxy "$REGISTRY" --rule 'path=tags/list do=status:503'
	DATABAKE_RETRY_SECONDS=0.2 run databake build "$SMALL" -t "$PROXY/$NAME:2" --push --max-shrink 10
	assert_error 1 "built before 2" 503
	start_proxy "$REGISTRY" --rule "path=tags/list do=status:403 $(registry_error DENIED denied)"
	bake "$FULL" -t "$PROXY/$NAME:2" --push --max-shrink 10 -q
	assert_contains "$stderr" "built before 2 is unknown"
}

@test "assemble under a new tag is compared with the last dataset" {
	bake "$FULL" -t "$DATA:v1" --push --layer-size 100K
	ID=same shards 2 "$FULL" -t "$DATA:v2" --push
	ID=same assemble 2 -t "$DATA:v2"
	assert_equal "$(field changed)" false
	ID=less shards 2 "$SMALL" -t "$DATA:v3" --push
	ID=less assemble 2 -t "$DATA:v3" --max-shrink 10
	assert_error 1 "tag v2" shrank
}

@test "a dataset of the first release is found, and its record is read" {
	mkdir old && tar -C old -xf "$REPO/tests/fixtures/images-v1.tar.xz"
	databake push -q oci:old/images:erofs "$DATA:2026-01-01"
	run databake build "$SMALL" -t "$DATA:2026-01-02" --push --max-shrink 10
	assert_error 1 "tag 2026-01-01" shrank
}

@test "the record gives the time of the build, and a build that moves no tag adds none" {
	local before time
	before=$(date +%s)
	bake "$FULL" -o layout -t v1
	time=$(databake inspect --json oci:layout:v1 | jq -r .provenance.predicate.runDetails.metadata.finishedOn)
	assert test "$(date -d "$time" +%s)" -ge "$before"
	cp layout/index.json index.json
	bake "$FULL" -o layout -t v1
	cmp layout/index.json index.json
}
