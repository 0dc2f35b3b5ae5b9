#!/usr/bin/env bats
# Which tags a build or a copy may touch, and that TAG and its sibling stay together.
# shellcheck disable=SC2154 # run sets stderr

load ../lib/common
load ../lib/build
load ../lib/registry
load ../lib/proxy
load ../lib/push

setup_file() {
	common_setup
	if have docker-registry; then start_registry; fi
}

setup() {
	common_setup
	need docker-registry jq crane
	NAME=test$BATS_TEST_NUMBER
	REPO_NAME=$REGISTRY/$NAME
	local word
	for word in mine new third; do put $word/file $word; done
}

# build_to SOURCE IMAGE [FLAG...]: IMAGE may be oci:DIR:TAG.
build_to() {
	databake build -q "$1" -t "$2" --push "${@:3}"
}

# holds IMAGE...: the text of each one's file.
holds() {
	local image
	for image; do databake cat -q "$image" file; done | xargs
}

listed() {
	databake list -q --json "$1" | jq -r 'map(.reference | sub(".*:"; "")) | join(" ")'
}

@test "a dataset under a sibling's name is not replaced, by build, shard, assemble or push" {
	local place flags
	build_to new oci:img:v1
	for flags in --no-tar --format=tar --format=erofs; do
		for place in "$REPO_NAME-${flags//[-=]/}" "oci:${flags//[-=]/}"; do
			build_to new "$place:other" --shard 0/1 --build-id job
			build_to mine "$place:v1-erofs" $flags
			run build_to new "$place:v1"
			assert_error 1 "v1-erofs names an image that is not the sibling of v1" "choose another tag"
			run build_to new "$place:v1" --shard 0/1 --build-id late
			assert_error 1 "not the sibling"
			run databake assemble -t "$place:other" -t "$place:v1" --shards 1 --build-id job
			assert_error 1 "not the sibling"
			run databake push oci:img "$place:v1"
			assert_error 1 "not the sibling"
			build_to new "$place:v1" --format tar
			assert_equal "$(holds "$place:v1" "$place:v1-erofs") $(listed "$place")" "new mine v1 v1-erofs"
			assert databake verify -q "$place:v1"
		done
	done
}

@test "a --no-tar dataset is told from a sibling also without its record, and one of the first release by its record" {
	build_to mine "$REPO_NAME-source:v1" --no-tar
	crane copy "$REPO_NAME-source:v1" "$REPO_NAME:v1-erofs"
	run build_to new "$REPO_NAME:v1"
	assert_error 1 "not the sibling"
	tar -xf "$REPO/tests/fixtures/images-v1.tar.xz"
	databake push -q oci:images:sqfs-lz4 "$REPO_NAME:v2-squashfs"
	run build_to new "$REPO_NAME:v2" --format squashfs
	assert_error 1 "not the sibling"
}

@test "a sibling whose tag is absent is kept, unless the new image has that very sibling" {
	put same/file mind
	build_to mine "$REPO_NAME:v1"
	crane tag "$REPO_NAME:v1-erofs" prod-erofs
	start_proxy "$REGISTRY"
	run build_to new "$PROXY/$NAME:prod"
	assert_error 1 "prod-erofs names an image that is not the sibling of prod"
	assert_equal "$(proxy_count '^(PATCH|PUT) ')" 0
	run build_to same "$REPO_NAME:prod"
	assert_error 1 "not the sibling"
	build_to mine "$REPO_NAME:prod"
	assert_equal "$(holds "$REPO_NAME":prod{,-erofs})" "mine mine"
}

@test "a first build whose tag is refused leaves no sibling in the way of the next" {
	start_proxy "$REGISTRY" --rule 'method=PUT path=manifests/v1$ do=status:400'
	run build_to mine "$PROXY/$NAME:v1"
	assert_equal "$status $(proxy_count '^PUT .*/manifests/v1-erofs 201')" "1 1"
	build_to new "$REPO_NAME:v1"
	assert_equal "$(holds "$REPO_NAME":v1{,-erofs})" "new new"
}

@test "one build cannot name both a tag and its sibling" {
	run databake build new -o lay -t v1 -t v1-erofs
	assert_error 2 "also that of the sibling"
}

@test "a shard does not replace a dataset under its tag, and list shows that dataset" {
	build_to mine oci:lay:checkpoint-shard-job-0
	run build_to new oci:lay:v1 --shard 0/1 --build-id job
	assert_error 1 "not a shard" "another --build-id"
	assert_equal "$(holds oci:lay) $(listed oci:lay)" "mine checkpoint-shard-job-0"
}

@test "a dataset under the name of a list of referrers is left as it is" {
	local tag digest
	tag=$(build_to new oci:img:v1 | sed 's/.*@sha256:/sha256-/')
	digest=$(build_to mine "$REPO_NAME:$tag" --format tar)
	run build_to new "$REPO_NAME:v1"
	assert_error 0 "names an image"
	assert_equal "$(crane digest "$REPO_NAME:$tag") $(listed "$REPO_NAME")" "${digest#*@} $tag v1"
}

@test "a sibling that a build does not write stops serving the earlier data" {
	local place
	for place in "$REPO_NAME" oci:lay; do
		build_to mine "$place:v1"
		build_to new "$place:v1" --format tar
		assert_equal "$(holds "$place:v1-erofs")" new
		build_to third "$place:v1" --format squashfs
		assert_equal "$(holds "$place:v1-erofs") $(listed "$place")" "third v1"
		assert databake verify -q "$place:v1"
		build_to mine "$place:v1"
		assert_equal "$(holds "$place:v1-erofs" "$place:v1-squashfs")" "mine mine"
	done
}

@test "the build that moves TAG last also gets the sibling" {
	put old/file old
	build_to old "$REPO_NAME:v1"
	start_proxy "$REGISTRY" --rule 'method=PUT path=manifests/v1$ do=hold'
	build_to mine "$PROXY/$NAME:v1" 3>&- &
	local slow=$!
	wait_until 30 test -e "$PROXY_LOG.held"
	build_to new "$REPO_NAME:v1"
	touch "$PROXY_LOG.release"
	wait $slow
	assert_equal "$(holds "$REPO_NAME:v1" "$REPO_NAME:v1-erofs")" "mine mine"
}

@test "a build waits for the TAG of a racing first build that has written its sibling" {
	start_proxy "$REGISTRY" --rule 'method=PUT path=manifests/v1$ do=hold'
	build_to mine "$PROXY/$NAME:v1" 3>&- &
	local slow=$! held=$PROXY_LOG
	wait_until 30 test -e "$held.held"
	start_proxy "$REGISTRY"
	build_to new "$PROXY/$NAME:v1" 3>&- &
	local fast=$!
	wait_until 30 grep -q '^GET .*/manifests/v1-erofs 200' "$PROXY_LOG"
	touch "$held.release"
	wait $slow
	wait $fast
	assert databake verify -q "$REPO_NAME:v1"
}

@test "verify reports a tag and a sibling of two builds, under either name, and a build mends them" {
	build_to mine "$REPO_NAME:v1"
	build_to new "$REPO_NAME:v2"
	crane tag "$REPO_NAME:v2-erofs" v1-erofs
	run databake verify "$REPO_NAME:v1"
	assert_error 3 "v1 and v1-erofs disagree"
	run databake verify "$REPO_NAME:v1-erofs"
	assert_error 3 "v1 and v1-erofs disagree"
	build_to mine "$REPO_NAME:v1"
	assert databake verify -q "$REPO_NAME:v1"
}

@test "when one tag is refused, those that had moved go back" {
	build_to mine "$REPO_NAME:a" -t "$REPO_NAME:b"
	start_proxy "$REGISTRY" --rule "method=PUT path=manifests/b$ do=status:400 $(registry_error TAG_INVALID immutable)"
	run build_to new "$PROXY/$NAME:a" -t "$PROXY/$NAME:b"
	assert_error 1 immutable
	assert_equal "$(holds "$REPO_NAME":{a,b}{,-erofs})" "mine mine mine mine"
}

@test "a tag that does not read back fails the build" {
	start_proxy "$REGISTRY" --rule 'method=PUT path=manifests/v1$ do=status:201'
	run build_to new "$PROXY/$NAME:v1"
	assert_error 1 "does not read back"
}

@test "what a registry has already is not written again, by build, push or assemble" {
	let_files_age
	build_to mine "$REPO_NAME:v1" -o img
	start_proxy "$REGISTRY" --rule "method=PUT path=manifests/(v1|sha256-) do=status:400 $(registry_error TAG_INVALID immutable)"
	build_to mine "$PROXY/$NAME:v1"
	build_to mine "$PROXY/$NAME:v1" --no-cache
	assert_equal "$(proxy_count '^PUT .*manifests')" 0
	databake push -q oci:img "$PROXY/$NAME:v1"
	build_to mine "$PROXY/$NAME:v1" --shard 0/1 --build-id job
	databake assemble -q -t "$PROXY/$NAME:v1" --shards 1 --build-id job
	assert_equal "$(proxy_count '^PUT .*manifests/v1')" 0
	cp -r mine copy
	: >"$PROXY_LOG"
	run --separate-stderr build_to copy "$PROXY/$NAME:v1"
	assert_equal "$status $stderr" "0 "
	assert_equal "$(proxy_count '^DELETE .*manifests.* 202 ')" "$(proxy_count '^PUT .*manifests.* 201 ')"
}

@test "a first build works where a missing manifest gives 403" {
	start_proxy "$REGISTRY" --rule 'method=GET path=manifests/(checkpoint|latest|.*squashfs) do=status:403' \
		--rule 'method=GET path=manifests/v1$ times=3 do=status:403' \
		--rule 'method=GET path=manifests/v1-erofs times=2 do=status:403'
	build_to new "$PROXY/$NAME:v1" --max-shrink 10
	assert_equal "$(holds "$REPO_NAME:v1")" new
	start_proxy "$REGISTRY" --rule 'method=GET path=manifests/v1-erofs do=status:403'
	run build_to mine "$PROXY/$NAME:v1"
	assert_error 1 "find out whether v1-erofs may be replaced" 403
}

@test "pull -o takes a newer image of one repository, and drops none of another" {
	build_to mine "$REPO_NAME-a:v1"
	build_to third "$REPO_NAME-b:v1"
	databake pull -q "$REPO_NAME-a:v1" -o lay
	run databake pull "$REPO_NAME-b:v1" -o lay
	assert_error 1 "already has the tag v1, for an image of $REPO_NAME-a" oci:lay:TAG
	build_to new "$REPO_NAME-a:v1"
	databake pull -q "$REPO_NAME-a:v1" -o lay
	assert_equal "$(holds oci:lay:v1 oci:lay:v1-erofs) $(listed oci:lay)" "new new v1"
	run databake pull -q "$REPO_NAME-b:v1" -o oci:lay:v1
	assert_error 0 "is kept under the tag v1-"
	assert_equal "$(holds oci:lay:v1 "oci:lay:$(listed oci:lay | cut -d ' ' -f 2)"{,-erofs})" "third new new"
}

@test "an image whose origin a layout does not know is replaced only by a repository that has it" {
	build_to mine oci:lay:v1
	build_to third "$REPO_NAME:v1"
	run databake pull "$REPO_NAME:v1" -o lay
	assert_error 1 "an image that is not in $REPO_NAME"
	databake push -q oci:lay "$REPO_NAME:v1"
	build_to new "$REPO_NAME:v1"
	databake pull -q "$REPO_NAME:v1" -o lay
	assert_equal "$(holds oci:lay)" new
}

@test "builds of two repositories into one layout keep both images" {
	databake build -q mine -t example.test/a:v1 -o lay
	databake build -q new -t example.test/b:v1 -o lay
	assert_equal "$(holds oci:lay:v1 "oci:lay:$(listed oci:lay | cut -d ' ' -f 2)")" "new mine"
}

@test "replacing a dataset with under a tenth of its files or bytes is said for each tag, also with -q" {
	make_files many 20 1
	make_files large 1 1000
	make_files smaller 2 100
	build_to many oci:lay:a -t "$REPO_NAME:a"
	build_to large oci:lay:b -t oci:lay:c -t oci:lay:d
	run --separate-stderr build_to new oci:lay:a -t oci:lay:b
	assert_error 0 "oci:lay:a shrank to under a tenth: from 20 files" "oci:lay:b shrank to under a tenth"
	run databake push -q oci:lay:a "$REPO_NAME:a"
	assert_error 0 "$REPO_NAME:a shrank"
	build_to new oci:lay:c --shard 0/1 --build-id job
	run databake assemble -q -o lay -t c --shards 1 --build-id job
	assert_error 0 "oci:lay:c shrank"
	run --separate-stderr build_to smaller oci:lay:d
	assert_equal "$status $stderr" "0 "
}
