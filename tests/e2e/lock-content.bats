#!/usr/bin/env bats
# A lock file pins the content of local sources.

load ../lib/common
load ../lib/build

setup() {
	common_setup
	put project/data/labels.csv cat
	echo 'sources: [data]' >project/databake.yaml
	RECIPE=(-f project/databake.yaml -o out)
}

@test "--locked fails on a local edit of the same size, and holds for a fresh copy" {
	put project/data/other.csv dog
	bake "${RECIPE[@]}"
	cp -r project copy
	bake -f copy/databake.yaml -o out --locked
	put project/data/labels.csv dog
	put project/data/other.csv cat
	run databake build "${RECIPE[@]}" --locked
	assert_error 1 "data has the same names and sizes, but other content"
}

@test "the lock costs a rebuild no second read of what is unchanged, and still sees an edit" {
	need strace
	head -c 9M /dev/zero >project/data/large
	let_files_age
	bake "${RECIPE[@]}"
	put project/data/labels.csv dog
	LSAN_OPTIONS=detect_leaks=0 run strace -f -o trace -e trace=openat databake build "${RECIPE[@]}" --locked
	assert_error 1 "other content"
	assert_contains "$(<trace)" labels.csv
	refute_contains "$(<trace)" '"large"'
	put project/data/labels.csv cat
	bake "${RECIPE[@]}" --locked
	rm -r "$HOME/.cache"
	bake "${RECIPE[@]}" --locked
}

@test "shards write the lock of a build on one machine, and check it" {
	make_files project/data 20 100
	bake "${RECIPE[@]}"
	mv project/databake.lock whole.lock
	for shard in 0/2 1/2; do
		bake "${RECIPE[@]}" --shard $shard --build-id first
	done
	databake assemble "${RECIPE[@]}" --shards 2 --build-id first
	assert cmp project/databake.lock whole.lock
	put project/data/labels.csv dog
	run databake build "${RECIPE[@]}" --shard 0/2 --build-id second --locked
	assert_error 1 "other content"
}

@test "a lock of version 1 passes with a warning, and becomes the released lock of version 2" {
	cp -r "$REPO/tests/fixtures/recipe-v1" copy
	bake -f copy/databake.yaml -o out --locked
	assert_contains "${stderr-}" "by name and size only"
	bake -f copy/databake.yaml -o out
	assert cmp copy/databake.lock "$REPO/tests/fixtures/recipe-v2.lock"
	bake -f copy/databake.yaml -o out --locked
	refute_contains "${stderr-}" "by name and size only"
}

@test "no secret part of an address in a lock of version 1 is printed or kept" {
	jq -n '{"databake-lock": 1, sources: [{from: "https://host/a;key=hunter2#token=hunter2", files: 1, bytes: 1,
		listing: ""}]}' >project/databake.lock
	run databake build "${RECIPE[@]}" --locked
	assert_error 1 "https://host/a"
	refute_contains "$output" hunter2
	bake "${RECIPE[@]}"
	refute_contains "$(<project/databake.lock)" hunter2
}
