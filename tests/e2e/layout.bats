#!/usr/bin/env bats
# OCI layouts, as other tools read and write them.

load ../lib/common

setup() {
	common_setup
	need jq
	mkdir data
	echo one >data/file
}

tags_of() {
	jq -r '[.manifests[].annotations["org.opencontainers.image.ref.name"] // empty] | sort | join(" ")' "$1/index.json"
}

@test "builds that write to one layout at once lose no tag" {
	local i job jobs=()
	for i in 1 2 3 4 5 6 7 8; do
		databake build data --label "n=$i" -o out -t "example.test/data:v$i" --no-tar -q 3>&- &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do
		wait "$job"
	done
	assert_equal "$(tags_of out)" 'v1 v2 v3 v4 v5 v6 v7 v8'
}

@test "a layout that oras made keeps its content, and oras finds our referrers in it" {
	need oras
	echo notes >notes.txt
	oras push --oci-layout out:notes notes.txt
	databake build data -o out -t example.test/data:v1
	echo two >data/file
	databake build data -o out -t example.test/data:v1
	assert_equal "$(tags_of out)" 'notes v1 v1-erofs'
	oras pull --oci-layout out:notes -o back
	cmp back/notes.txt notes.txt
	run oras discover --oci-layout --format json out:v1
	assert_contains "$output" application/vnd.in-toto+json
}

@test "a directory with other files is not made a layout, but a fresh volume is" {
	mkdir -p busy volume/lost+found
	touch busy/thesis.tex
	run databake build data -o busy
	assert_error 1 'neither empty nor an OCI layout'
	assert_equal "$(ls -A busy)" thesis.tex
	databake build data -o volume
}

@test "a build that fails leaves no empty layout" {
	run databake build data --exclude '*' -o out
	assert_status 1
	refute test -e out
}

@test "a damaged index is reported and left as it is" {
	databake build data -o out
	truncate -s 20 out/index.json
	run databake build data -o out
	assert_error 1 'index.json is damaged'
	assert_equal "$(stat -c %s out/index.json)" 20
}

@test "a missing tag is answered with those that exist" {
	databake build data -o out -t example.test/data:v1
	run databake inspect oci:out:v2
	assert_error 1 'no tag "v2"' v1
}
