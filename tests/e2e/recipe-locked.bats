#!/usr/bin/env bats
# --locked against remote sources that move. Every change keeps the files' names and sizes.

load ../lib/common
load ../lib/git
load ../lib/minio
load ../lib/web

setup() {
	common_setup
	need jq
	mkdir data
	echo old >data/file.txt
}

# pin SOURCE: writes the recipe and its lock file, which must hold no secret and must then pass.
pin() {
	printf 'sources:\n  - %s\n' "$1" >databake.yaml
	try_build
	assert_success
	refute grep -q hush databake.lock
	cp databake.lock pinned.lock
	try_build --locked
	assert_baked "${2:-data}"
}

# assert_moved PART...: --locked refuses and changes nothing; a plain build accepts the change.
assert_moved() {
	try_build --locked
	assert_refused 1 "do not match databake.lock" "without --locked" "$@"
	assert cmp databake.lock pinned.lock
	try_build
	refute cmp -s databake.lock pinned.lock
	try_build --locked
	assert_success
}

@test "--locked fails on a moved Git branch, and names both commits" {
	need git
	start_forge
	commit_all data
	publish data acme/pets
	old=$(git -C data rev-parse HEAD)
	pin "git+${FORGE/\/\//\/\/me:hush@}/acme/pets.git#ref=main"
	echo new >data/file.txt
	commit_all data
	publish data acme/pets
	assert_moved "git+$FORGE/acme/pets.git#ref=main moved from $old to $(git -C data rev-parse HEAD)"
}

@test "--locked fails on a replaced S3 object, but not on one uploaded again unchanged" {
	need minio rclone
	start_minio
	minio_upload data pets/v1
	pin s3://pets/v1
	touch data/file.txt
	minio_upload data pets/v1
	try_build --locked
	assert_success
	echo new >data/file.txt
	minio_upload data pets/v1
	assert_moved "s3://pets/v1 moved from 1 file of 4 bytes"
}

@test "--locked fails when a URL's content changes, but not when its signature does" {
	need nginx
	touch -d 2020-01-01 data/file.txt
	start_nginx site "$PWD/data"
	pin "${WEB/\/\//\/\/me:hush@}/file.txt?signature=hushHUSHhushHUSHhush1"
	sed -i s/hush1/hush2/ databake.yaml
	try_build --locked
	assert_success
	echo new >data/file.txt
	assert_moved "$WEB/file.txt moved from"
}

@test "--locked fails when the recipe names another URL" {
	need nginx
	cp -a data other
	start_nginx site "$PWD"
	pin "$WEB/data/file.txt"
	sed -i s/data/other/ databake.yaml
	assert_moved "$WEB/other/file.txt is not in the lock file" "$WEB/data/file.txt is no longer in the recipe"
}

@test "--locked goes by Last-Modified where a server has no ETag, and by the hash where the recipe gives one" {
	need nginx
	start_nginx site "$PWD/data" "etag off;"
	pin "$WEB/file.txt"
	echo new >data/file.txt
	touch -d 2020-01-01 data/file.txt
	assert_moved "$WEB/file.txt moved from"

	start_nginx mirror "$PWD/data"
	pin "{from: '$WEB/file.txt', sha256: $(sha256sum data/file.txt | cut -d ' ' -f 1)}"
	touch data/file.txt
	try_build --locked
	assert_success
}
