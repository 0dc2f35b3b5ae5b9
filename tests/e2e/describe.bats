#!/usr/bin/env bats
# What the reading commands say of a dataset, a directory or a filesystem file.

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/mount

setup() {
	common_setup
	need jq
	mkdir -p data/{train,test}
	head -c 3000000 /dev/urandom >data/train/a.jpg
	head -c 1000000 /dev/urandom >data/test/b.jpg
	echo a,b >data/train/labels.csv
	printf -- '---\r\npretty_name: Pets\r\ndescription: >\r\n  Cats and\r\n  dogs\r\nlicense: [cc-by-4.0, mit]\r\n---\r\n# Pets\r\n' >data/README.md
}

@test "inspect leads with the card, and gives sizes by directory and type without downloading data" {
	need docker-registry
	start_registry
	start_proxy "$REGISTRY"
	databake build -q data -t "$REGISTRY/pets:v1" --push
	run databake inspect "$PROXY/pets:v1"
	assert_matches "$(head -n 6 <<<"$output")" 'Cats and dogs.*cc-by-4.0 AND mit'
	assert_matches "$output" '3\.0 MB +2 +train/.*1\.0 MB +1 +test/.*4\.0 MB +2 +\.jpg'
	assert [ "$(proxy_received /blobs/)" -lt 200000 ]
}

@test "--annotation overrides the card, and a broken card is only a warning" {
	databake build -q data -o one --annotation org.opencontainers.image.licenses=Apache-2.0
	assert_equal "$(databake inspect --json oci:one | jq -r '.annotations | .["org.opencontainers.image.licenses", "org.opencontainers.image.title"]' | xargs)" \
		"Apache-2.0 Pets"
	printf -- '---\nlicense: [\n---\n' >data/README.md
	run databake build data -o two
	assert_error 0 "dataset card"
}

@test "diff compares an image with a directory, and ends with a summary" {
	databake build -q data -o image
	databake diff oci:image data
	echo a,c >data/train/labels.csv
	rm data/test/b.jpg
	touch data/test/c.jpg
	run --separate-stderr databake diff oci:image data
	assert_status 3
	assert_output $'removed test/b.jpg\nadded   test/c.jpg\nchanged train/labels.csv'
	# shellcheck disable=SC2154 # bats sets it
	assert_matches "$stderr" '1 added.*1 removed.*1 changed'
}

@test "the reading commands and mount take the filesystem files that build writes" {
	need_fuse
	local file
	for file in data.sqfs data.erofs; do
		databake build -q data --file "$file"
		assert_equal "$(databake ls "$file" train | xargs)" "a.jpg labels.csv"
		assert cmp <(databake cat "$file" train/a.jpg) data/train/a.jpg
		assert_equal "$(databake inspect --json "$file" | jq .files)" 4
		databake diff "$file" data
		databake verify "$file"
		mount_image "$file" "at-$file"
		assert diff -r "at-$file" data
	done
	head -c 5000 /dev/zero >other.sqfs
	run databake ls other.sqfs
	assert_error 1 other.sqfs
}
