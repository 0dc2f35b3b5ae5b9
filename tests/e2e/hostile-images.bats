#!/usr/bin/env bats
# Small images that stand for very much, read under a cap on memory and processor time.

load ../lib/common
load ../lib/forge
load ../lib/mount

bomb() {
	python3 -B "$REPO/tests/tools/bombs.py" "$@"
}

# squashfs_image KIND [ARGUMENT]
squashfs_image() {
	python3 -B "$REPO/tests/tools/squashfs_bombs.py" "$1" layer.sqfs "${@:2}"
	image_of v1 layer.sqfs
}

# assert_refused_by WORDS COMMAND...: each command fails on oci:img:v1 with these words, and leaves no file.
assert_refused_by() {
	local command
	for command in "${@:2}"; do
		case $command in
		ls) run capped ls -R oci:img:v1 ;;
		cat) run capped cat oci:img:v1 a ;;
		diff) run capped diff oci:img:v1 oci:other ;;
		extract) run capped pull oci:img:v1 --extract box/out ;;
		file) run capped pull oci:img:v1 --file box/out.erofs ;;
		copy) run capped pull oci:img:v1 -o copy ;;
		*) run capped "$command" oci:img:v1 ;;
		esac
		((status >= 1 && status <= 3)) || fail "$command ended with status $status: $output"
		assert_contains "$output" "$1"
		assert_equal "$(ls -A box)" ""
	done
}

setup() {
	common_setup
	need jq
	mkdir box data
	echo 2 >data/a
	databake build -q data -o other >/dev/null
}

# The diff_id is given, because working it out would set the bomb off.
bomb_image() {
	forge layers img "$@" | forge tag img v1 "sha256:$(printf %064d 0)"
}

@test "a layer is decompressed once, as runtimes do" {
	forge tar once.tar.gz file:a=1
	gzip <once.tar.gz >twice.tar.gz
	bomb_image twice.tar.gz
	assert_refused_by "tar archive is damaged" ls cat diff verify extract
}

@test "a compressed layer that is cut does not pass for an empty one" {
	need zstd
	forge tar whole.tar file:a=1
	gzip <whole.tar | head -c 30 >cut.tar.gz
	zstd <whole.tar | head -c 30 >cut.tar.zst
	head -c 4 cut.tar.gz >header.tar.gz
	for layer in cut.tar.gz cut.tar.zst header.tar.gz; do
		bomb_image "$layer"
		assert_refused_by "tar archive is damaged" ls
	done
	gzip </dev/null >empty.tar.gz
	image_of v1 empty.tar.gz
	databake verify -q oci:img:v1
}

@test "a member's header cannot fill the memory" {
	bomb sparse-map layer.tar.gz
	bomb_image layer.tar.gz
	assert_refused_by "header of more than" ls verify
	run capped build layer.tar.gz -o built
	assert_error 1 "header of more than"
}

@test "layers that each stay within the limit on names cannot add up" {
	bomb deep-names layer 16
	bomb_image layer*.tar.gz
	assert_refused_by "far more names" ls verify
}

@test "a layer cannot be repeated without end" {
	forge tar layer.tar.gz file:a=1
	forge layers img layer.tar.gz | jq '.layers |= [range(20000) as $_ | .[0]]' |
		forge tag img v1 "sha256:$(printf %064d 0)"
	assert_refused_by "more than 128 times" ls cat diff verify inspect extract
}

@test "a hole of a pebibyte is listed, but not read" {
	bomb holes layer.erofs
	image_of v1 layer.erofs
	run capped ls -l oci:img:v1
	assert_contains "$output" $((2 ** 50))
	assert_refused_by "far more content" diff verify extract
}

@test "manifests and configs that would fill the memory are refused" {
	forge tar layer.tar file:a=1
	image_of v1 layer.tar
	bomb config img v1 1500000
	assert_refused_by "too many values" inspect verify extract
	bomb index img v1 1 0 1500000
	assert_refused_by "too many values" ls inspect copy
	image_of v1 layer.tar
	bomb index img v1 900 1 150000
	assert_refused_by "too many manifests" copy
}

@test "indexes that fan out, or nest deeply, end" {
	forge tar layer.tar file:a=1
	image_of v1 layer.tar
	bomb index img v1 200 4
	assert_refused_by "too many manifests" verify copy
	bomb index img v1 1 4
	assert_refused_by "leads to no image" ls inspect
}

@test "an EROFS with one name twice, or a directory named .., writes nothing outside" {
	mkdir outside
	bomb twins layer.erofs "$PWD/outside"
	image_of v1 layer.erofs
	assert_refused_by "names are repeated" extract
	bomb parent layer.erofs
	image_of v1 layer.erofs
	capped pull -q oci:img:v1 --extract box/out
	assert_equal "$(find box outside -type f)" box/out/a
}

@test "a compressed cluster cannot copy the reader's memory into a file" {
	bomb lz4-echo layer.erofs
	image_of v1 layer.erofs
	# glibc then fills all new memory with a pattern.
	MALLOC_PERTURB_=1 databake pull -q oci:img:v1 --extract one
	MALLOC_PERTURB_=2 databake pull -q oci:img:v1 --extract two
	cmp one/a two/a
}

@test "SquashFS directories that loop, fan out or nest deeply end" {
	squashfs_image cycle
	assert_refused_by "contains itself" ls diff verify extract file
	squashfs_image fan
	assert_refused_by "more names than the layer can hold" ls diff verify extract file
	squashfs_image deep
	assert_refused_by "path is longer than" ls extract
}

@test "a SquashFS cannot fill the memory with symlinks, blocks, tables or counts" {
	squashfs_image links
	assert_refused_by "far more names" ls extract
	squashfs_image long-link
	assert_refused_by "no valid target" ls cat verify extract
	squashfs_image holes
	assert_refused_by "far more content" diff verify extract file
	squashfs_image fat-block
	assert_refused_by "block is malformed" cat verify extract file
	squashfs_image fat-table
	assert_refused_by "block is malformed" ls cat
	squashfs_image counts
	assert_equal "$(capped cat oci:img:v1 a)" x
}

@test "no name in a SquashFS leads outside the directory" {
	mkdir outside
	for name in .. ../../../outside "$PWD/outside"; do
		squashfs_image named "$name"
		assert_refused_by "holds a slash" extract
	done
	squashfs_image twins "$PWD/outside"
	assert_refused_by "names are repeated" extract
	squashfs_image root "$PWD/outside"
	assert_refused_by "root is not a directory" extract
	assert_equal "$(ls -A outside)" ""
}

@test "thousands of tiny SquashFS layers take little memory" {
	python3 -B "$REPO/tests/tools/squashfs_bombs.py" many layer 30
	forge layers img layer*.sqfs | jq '.layers |= [range(100) as $_ | .[]]' | forge tag img v1
	assert_equal "$(capped ls -R oci:img:v1)" a
	capped verify -q oci:img:v1
}

@test "a mount of a malformed SquashFS gives errors, and goes on" {
	need_fuse
	squashfs_image fat-block
	mount_image oci:img:v1 mnt --lazy
	run cat mnt/a
	assert_error 1 "Input/output error"
	databake umount mnt
	squashfs_image cycle
	mount_image oci:img:v1 mnt --lazy
	assert_equal "$(find mnt -printf '%d\n' | tail -n 1)" 683
	databake mount --check mnt
}

@test "diff pairs up thousands of layers without comparing each with each" {
	bomb ranges img v1 0
	bomb ranges img v2 1
	run capped diff oci:img:v1 oci:img:v2
	assert_error 1 "blobs/sha256"
}

@test "a layout's index cannot fill the memory" {
	mkdir img
	python3 -c 'print(end="{\"manifests\": [" + "{}," * 10_000_000 + "{}]}")' >img/index.json
	assert_refused_by "too many values" inspect copy
}

@test "a manifest that is an index too is refused" {
	forge tar shown.tar file:a=1
	forge tar hidden.tar file:a=2
	image_of shown shown.tar
	forge layers img hidden.tar | jq --slurpfile index img/index.json '.manifests = $index[0].manifests' | forge tag img v1
	assert_refused_by "both manifests and layers" ls verify copy
}
