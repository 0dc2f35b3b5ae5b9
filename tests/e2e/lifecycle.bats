#!/usr/bin/env bats
# copy, tag, rm, prune and list's filters, against a real registry and its collector.
# shellcheck disable=SC2030,SC2031 # each test has its own variables

load ../lib/common
load ../lib/registry
load ../lib/proxy

setup_file() {
	common_setup
	if have docker-registry; then start_registry; fi
}

setup() {
	common_setup
	need docker-registry crane
	name=set$BATS_TEST_NUMBER repo=$REGISTRY/set$BATS_TEST_NUMBER
	mkdir data
}

# bake TAG DESTINATION...: builds new content, unless the tag starts with "same".
bake() {
	[[ $1 == same* ]] || head -c 100000 /dev/urandom >data/file
	if [[ ${2-} == -o ]]; then
		databake build -q data -t "$1" "${@:2}" >/dev/null
	else
		databake build -q data -t "$repo:$1" --push "${@:2}" >/dev/null
	fi
}

datasets() {
	databake list -q --json "$@" | jq -r 'map(.reference | sub(".*:"; "")) | join(" ")'
}

removed() {
	databake "$@" -q --json | jq -r '[.removed[].tag] | sort | join(" ")'
}

# A manifest of a registry has a link under its digest, whether or not a tag names it.
stored_manifests() {
	find "$REGISTRY_ROOT/docker/registry/v2/repositories/$name/_manifests/revisions" -name link | sort
}

# Runs the collector, and prints the blobs that are left.
collect() {
	env -i "$(command -v docker-registry)" garbage-collect "$REGISTRY_ROOT/../config.yml" >/dev/null 2>&1
	find "$REGISTRY_ROOT" -name data -type f -path '*/blobs/*' | sort
}

# put_checkpoint TAG [ACTIVE_UNTIL]
put_checkpoint() {
	echo "$1" >layer
	oras push --plain-http "$repo:$1" layer -a "io.databake.checkpoint=$1" ${2:+-a "io.databake.active-until=$2"} >/dev/null
}

# hold_in_background RULE COMMAND...: starts databake through PROXY, and returns once the rule holds a request.
hold_in_background() {
	start_proxy "$REGISTRY" --rule "$1 do=hold"
	databake "$2" "$PROXY/$3" "${@:4}" >held.out 2>&1 3>&- &
	held=$!
	wait_until 30 test -e "$PROXY_LOG.held"
}

@test "copy mounts blobs within a registry, and takes the sibling and the record to another" {
	bake v1
	local first=$REGISTRY digest
	digest=$(crane digest "$repo:v1")
	start_proxy "$REGISTRY"
	assert_equal "$(databake copy -q "$PROXY/$name:v1" "$PROXY/$name-b")" "$PROXY/$name-b:v1@$digest"
	assert_proxy_saw 'mount=.* 201'
	assert_equal "$(proxy_count '^PATCH')" 0
	start_registry second
	TMPDIR=/nonexistent databake copy -q "$first/$name-b:v1" "$REGISTRY/far:v2"
	assert_equal "$(crane digest "$REGISTRY/far:v2-erofs")" "$(crane digest "$repo:v1-erofs")"
	assert_equal "$(databake inspect --json "$REGISTRY/far:v2" | jq .provenance)" "$(databake inspect --json "$repo:v1" | jq .provenance)"
	databake verify -q "$REGISTRY/far:v2"
	assert_equal "$(databake copy -q --json "$repo:v1" "$REGISTRY/far:v2" | jq -c '[.copied_bytes, .blobs - .reused_blobs]')" '[0,0]'
}

@test "a copy of damaged bytes gets no tag" {
	bake v1
	start_proxy "$REGISTRY" --rule "method=GET path=/$name/blobs/ do=corrupt"
	run databake copy "$PROXY/$name:v1" "$repo-b"
	assert_error 1 damaged
	assert_equal "$(registry_tags "$name-b")" ""
}

@test "signatures in both of cosign's forms come along in a copy, and go in a removal" {
	need cosign ip
	need_root
	bake v1 -o img
	start_registry signing
	stop_server signing
	# With only loopback, cosign cannot reach the public services that it would use by default.
	COSIGN_PASSWORD='' unshare --net --pid --fork --mount-proc bash -eu <<-'SCRIPT'
		ip link set lo up
		env -i "$(command -v docker-registry)" serve ../signing/config.yml >/dev/null 2>&1 &
		curl -sf --retry 20 --retry-delay 1 --retry-connrefused "http://$REGISTRY/v2/"
		cosign generate-key-pair
		for bundle in true false; do
			image=$(databake copy oci:img "$REGISTRY/signed-$bundle")
			if databake copy --key cosign.pub "$image" oci:refused; then exit 1; fi
			cosign sign --key cosign.key --use-signing-config=false --tlog-upload=false --new-bundle-format=$bundle "$image"
			databake copy --key cosign.pub "$image" "oci:$bundle"
			databake copy "oci:$bundle" "$REGISTRY/copied-$bundle"
			cosign verify --key cosign.pub --insecure-ignore-tlog --new-bundle-format=$bundle "$REGISTRY/copied-$bundle:v1"
			databake rm "$image" "$REGISTRY/copied-$bundle:v1" "oci:$bundle:v1"
		done
	SCRIPT
	assert_equal "$(collect; find true/blobs false/blobs -type f)" ""
	refute test -e refused
}

@test "tag rolls both tags back, and mends what crane left out or behind" {
	bake v1
	bake prod
	databake tag -q "$repo:v1" prod
	assert_equal "$(crane digest "$repo:prod-erofs")" "$(crane digest "$repo:v1-erofs")"
	bake v2
	crane tag "$repo:v2" prod
	databake tag -q "$repo:prod" prod
	assert_equal "$(crane digest "$repo:prod-erofs")" "$(crane digest "$repo:v2-erofs")"
	crane copy "$repo:v1" "$repo-b:v1"
	databake tag -q "$repo-b:v1" v1
	assert_equal "$(crane digest "$repo-b:v1-erofs")" "$(crane digest "$repo:v1-erofs")"
}

@test "one layout holds the same tag of two repositories, and prune counts each by itself" {
	bake v1
	repo=$repo-b bake v1
	repo=$repo-b bake v2
	for image in "$repo:v1" "$repo-b:v1" "$repo-b:v2"; do databake copy -q "$image" oci:site; done
	assert_equal "$(datasets oci:site)" "$name-b--v1 v1 v2"
	assert_equal "$(databake copy -q "oci:site:$name-b--v1" "$repo-c")" "$repo-c:v1@$(crane digest "$repo-b:v1")"
	assert_equal "$(removed prune oci:site --keep 1 --yes)" "$name-b--v1"
}

@test "after rm and prune, the collector leaves exactly the blobs of what was kept" {
	start_registry own
	repo=$REGISTRY/$name
	bake kept
	local before
	before=$(collect)
	bake n1 --format squashfs
	bake a2
	bake n3 --no-tar
	assert_equal "$(removed rm "$repo:n3")" n3
	assert_equal "$(removed prune "$repo" --keep 0 --match '??')" "a2 n1"
	assert_equal "$(datasets "$repo")" "a2 kept n1"
	assert_not_equal "$(collect)" "$before"
	assert_equal "$(removed prune "$repo" --keep 0 --match '??' --yes)" "a2 n1"
	assert_equal "$(collect)" "$before"
	databake verify -q "$repo:kept"
}

@test "prune keeps a tag that was rolled back, though the older build once wrote it" {
	mkdir good bad
	echo good >good/file
	echo bad >bad/file
	databake build -q good -t "$repo:n1" -t "$repo:prod" --push
	databake build -q bad -t "$repo:n2" -t "$repo:prod" --push
	databake tag -q "$repo:n1" prod
	assert_equal "$(removed prune "$repo" --keep 1 --yes)" n1
	assert_equal "$(databake cat "$repo:prod" file)" good
}

@test "tags that share a digest go one by one" {
	bake v1
	bake same
	databake tag -q "$repo:v1" prod
	run databake rm "$repo@$(crane digest "$repo:v1")"
	assert_error 1 "several tags"
	assert_contains "$(databake rm -q "$repo:v1")" "only the tag"
	assert_equal "$(registry_tags "$name" | grep -v '^sha256-\|^built-' | xargs)" "prod prod-erofs same same-erofs"
	run databake prune "$repo" --keep 0 --yes
	assert_error 0 "kept $repo:prod (it was set by hand" "removed $repo:same"
	databake verify -q "$repo:prod"
	databake rm -q "$repo:prod"
	assert_equal "$(registry_tags "$name"; stored_manifests)" ""
}

@test "prune goes by the time of the build, and leaves other images and running builds" {
	need oras
	bake c
	bake b
	bake a -t "$repo:latest"
	oras push --plain-http "$repo:foreign" data/file >/dev/null
	crane index append -m "$repo:c" -t "$repo:bundle"
	put_checkpoint checkpoint-stale 1
	put_checkpoint checkpoint-running $((EPOCHSECONDS + 600))
	put_checkpoint checkpoint-undated
	assert_equal "$(removed prune "$repo" --older-than 1d --keep 1)" checkpoint-stale
	assert_equal "$(removed prune "$repo" --keep 2)" "c checkpoint-stale"
	assert_equal "$(removed prune "$repo" --older-than 0s --keep 1 --yes)" "b c checkpoint-stale"
	assert_equal "$(registry_tags "$name" | grep -v '^sha256-\|^built-' | xargs)" \
		"a a-erofs bundle checkpoint-running checkpoint-undated foreign latest latest-erofs"
	databake verify -q "$repo:bundle"
}

@test "bad input is refused, and nothing is deleted or moved" {
	need oras
	bake v1
	oras push --plain-http "$repo:foreign" data/file >/dev/null
	put_checkpoint checkpoint-running $((EPOCHSECONDS + 600))
	start_proxy "$REGISTRY"
	local at=$PROXY/$name code words message
	while IFS='|' read -r code words message; do
		# shellcheck disable=SC2086 # several words
		run databake $words
		assert_error "$code" "$message"
	done <<-CASES
		2|rm $at|neither a tag nor a digest
		1|rm $at:v1 $at:absent|was not found
		1|rm $at:v1 $at:foreign|not a databake dataset
		1|rm $at:v1-erofs|sibling of v1
		1|rm $at:checkpoint-running|may still be running
		1|rm $at:v1@$(crane digest "$repo:foreign")|has moved
		1|rm oci:absent:v1|does not exist
		1|prune oci:data --yes|not an OCI layout
		2|prune $at:v1 --keep 0 --yes|without a tag
		2|prune $PROXY --keep 0 --yes|HOST/REPO
		2|prune $at --keep -1 --yes|whole number
		2|prune $at --older-than 30 --yes|with its unit
		2|prune $at --match v1 --yes|needs --keep
		2|tag $at:v1 good bad/tag|not a valid tag
		1|tag $at:foreign v1-erofs|sibling of v1
		2|copy $at:v1 v2|names no repository
		2|list $at --label =x|KEY=VALUE
	CASES
	assert_equal "$(proxy_count '^(PUT|DELETE) [^ ]*/manifests/')" 0
	assert_equal "$(echo ./* data/*)" "./data ./layer data/file"
}

@test "a registry that refuses deletion says so, and keeps every tag" {
	start_registry fixed REGISTRY_STORAGE_DELETE_ENABLED=false
	repo=$REGISTRY/$name
	bake v1
	bake same
	local before
	before=$(registry_tags "$name"; stored_manifests)
	run databake rm "$repo:v1"
	assert_error 1 "does not allow deletion" REGISTRY_STORAGE_DELETE_ENABLED
	assert_equal "$(registry_tags "$name"; stored_manifests)" "$before"
}

@test "prune finishes a removal that was killed" {
	bake v1
	hold_in_background "method=DELETE path=manifests nth=4" rm "$name:v1"
	kill -KILL "$held"
	wait "$held" || true
	assert_equal "$(datasets "$repo")" ""
	assert_not_equal "$(stored_manifests)" ""
	databake prune -q "$repo" --yes
	assert_equal "$(registry_tags "$name"; stored_manifests)" ""
}

@test "an image that gets a new tag during its removal stays whole" {
	local rule
	# Before the tags are read again, between the sibling and the root, and after the root has gone.
	for rule in "path=/tags/list nth=2" "method=DELETE path=manifests nth="{3,4}; do
		repo=$repo-x name=$name-x
		bake v1
		hold_in_background "$rule" rm "$name:v1"
		bake same
		touch "$PROXY_LOG.release"
		wait "$held" || assert_contains "$(<held.out)" "has just begun to use it"
		databake verify -q "$repo:same"
		databake verify -q "$repo:same-erofs"
		assert_equal "$(databake list --json "$repo" --match same | jq '.[0].built != null')" true
	done
}

@test "a layout's unused blobs are freed, but not while a build writes to it" {
	bake kept -o img
	local before bytes
	before=$(ls img/blobs/sha256)
	bake v1 -o img
	bake v1 -o img
	bake v2 -o img
	run flock --shared img databake rm oci:img:v2
	assert_error 0 "no blob is freed" "; 0 B freed"
	databake rm -q oci:img:v1
	bytes=$(cat img/blobs/sha256/* | wc -c)
	assert_equal "$(databake prune -q --json oci:img | jq .freed_bytes)" "$(databake prune -q --json oci:img --yes | jq .freed_bytes | tee freed)"
	assert_equal "$(cat img/blobs/sha256/* | wc -c)" $((bytes - $(<freed)))
	assert_equal "$(ls img/blobs/sha256)" "$before"
	databake verify -q oci:img:kept
}

@test "list takes a prefix, labels and a glob, and fits the terminal" {
	repo=$repo/team/a bake v1 --label kind=images --label "note=$(printf 'long%.0s' {1..30})"
	repo=$repo/team/b bake v2 --label kind=text
	repo=$repo/teams bake v3
	assert_equal "$(datasets "$repo/team/")" "v1 v2"
	assert_equal "$(datasets "$repo/team")" "v1 v2 v3"
	assert_equal "$(datasets "$repo/" --label kind)" "v1 v2"
	assert_equal "$(datasets "$repo/" --label kind=text)" v2
	assert_equal "$(datasets "$repo/" --label kind=text --label note)" ""
	assert_equal "$(datasets "$repo/" --match 'v[13]')" "v1 v3"
	for columns in 70 100; do
		script -qec "stty cols $columns; databake list -q $repo/" /dev/null </dev/null | tr -d '\r' >shown
		assert_equal "$(wc -L <shown)" "$columns"
		assert_matches "$(<shown)" "team/a:v1 .* 20[0-9-]{8}  $(crane digest "$repo/team/a:v1" | cut -c 8-19)"
	done
}
