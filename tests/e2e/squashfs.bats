#!/usr/bin/env bats
# SquashFS: the kernel, unsquashfs and squashfuse read what we write, and we read what mksquashfs writes.

load ../lib/common
load ../lib/forge
load ../lib/readers
load ../lib/squashfs

# make_tree SEED
make_tree() {
	work_in_memory
	python3 "$REPO/tests/tools/random_tree.py" "$1" tree
	python3 "$REPO/tests/tools/mixed_files.py" "$1" tree/mixed
}

# Enough names for an index, of every length, with directories among them.
make_wide_folder() {
	python3 - "$1" <<-'PYTHON'
		import os, sys
		os.makedirs(sys.argv[1])
		for number in range(2500):
		    path = f"{sys.argv[1]}/{number}" + "n" * (number % 250 if number % 3 == 0 else 0)
		    os.mkdir(path) if number % 97 == 0 else open(path, "w").write(str(number))
	PYTHON
}

# round_trip SEED CODEC
round_trip() {
	make_tree "$1"
	squash tree "$2"
	others_give tree data.sqfs
	we_give tree data.sqfs
	squash_layers tree "$2" --layer-size 8MiB
	assert test "${#LAYERS[@]}" -gt 1
	others_give tree "${LAYERS[@]}"
	databake verify -q oci:layout
}

@test "zstd gives back every byte, as one file and as layers" {
	round_trip 1 zstd
}

@test "gzip gives back every byte, as one file and as layers" {
	round_trip 2 gzip
}

@test "lz4 gives back every byte, as one file and as layers" {
	round_trip 3 lz4
}

@test "no compression gives back every byte, as one file and as layers" {
	round_trip 4 none
}

@test "the highest levels give back every byte" {
	mkdir tree
	seq 30000 >tree/numbers
	seq 300 >tree/few
	for codec in zstd:19 gzip:12 lz4:12; do
		squash tree "$codec"
		others_give tree data.sqfs
	done
}

@test "an image with no content, or with only holes, mounts" {
	mkdir -p tree/folder
	touch tree/empty
	squash tree zstd
	others_give tree data.sqfs
	truncate -s 1000000 tree/holes
	squash tree zstd
	others_give tree data.sqfs
	assert_equal "$(stat -c %s data.sqfs)" 4096
}

@test "every name of an indexed directory is found" {
	work_in_memory
	make_wide_folder tree/wide
	squash tree zstd
	others_give tree data.sqfs
}

@test "everything belongs to root, and directories have the fixed time" {
	need unsquashfs
	mkdir -p tree/folder
	echo text >tree/file
	install -m 700 tree/file tree/tool
	squash tree zstd
	assert_equal "$(TZ=UTC unsquashfs -lln data.sqfs | awk '{ print $1, $2, /^d/ ? $4 : "" }' | xargs)" \
		"drwxr-xr-x 0/0 1980-01-02 -rw-r--r-- 0/0 drwxr-xr-x 0/0 1980-01-02 -rwxr-xr-x 0/0"
}

@test "duplicates are stored once, and stay separate files" {
	mkdir tree
	head -c 200000 /dev/urandom >tree/large
	head -c 9000 /dev/urandom >tree/small
	for copy in {1..20}; do
		cp tree/large "tree/$copy-large"
		cp tree/small "tree/$copy-small"
	done
	squash tree zstd
	assert test "$(stat -c %s data.sqfs)" -lt 216000
	others_give tree data.sqfs
	unsquashfs -quiet -no-progress -dest out data.sqfs
	assert_equal "$(find out -type f -links 1 | wc -l)" 42
}

@test "the number of jobs does not change a byte" {
	make_tree 5
	squash tree zstd --jobs 1
	mv data.sqfs one.sqfs
	squash tree zstd --jobs 7
	cmp one.sqfs data.sqfs
}

@test "text takes at most 3% more room than mksquashfs needs with the same settings" {
	need mksquashfs
	mkdir tree
	cp -RL /usr/include/linux /usr/include/openssl tree
	squash tree zstd:3
	mksquashfs tree theirs.sqfs -quiet -no-progress -b 32K -comp zstd -Xcompression-level 3
	assert test "$(stat -c %s data.sqfs)" -le "$(($(stat -c %s theirs.sqfs) * 103 / 100))"
}

@test "we read mksquashfs: each codec, small and large blocks, with and without fragments" {
	need mksquashfs
	make_tree 6
	find tree/mixed -size +1100k -delete
	for options in "-comp gzip -Xcompression-level 1" "-comp lz4 -b 4K -tailends" \
		"-comp zstd -Xcompression-level 1 -b 1M -tailends" "-noI -noD -no-fragments -no-exports -nopad"; do
		echo "mksquashfs $options"
		# shellcheck disable=SC2086
		mksquashfs tree theirs.sqfs -quiet -no-progress -noappend $options
		we_give tree theirs.sqfs
	done
}

@test "we search the indexes of mksquashfs, and read inodes of every type" {
	need mksquashfs
	work_in_memory
	make_wide_folder tree/wide
	ln tree/wide/1 tree/hard
	ln -s hard tree/link
	specials=(-p 'block b 644 0 0 8 1' -p 'character c 644 0 0 1 3' -p 'pipe i 644 0 0 f' -p 'socket i 644 0 0 s')
	for attributes in -no-xattrs "-xattrs-add trusted.note=text"; do
		# shellcheck disable=SC2086
		mksquashfs tree theirs.sqfs -quiet -no-progress -noappend $attributes "${specials[@]}"
		we_give tree theirs.sqfs
		assert_equal "$(databake ls oci:img:v1 | tr -d / | xargs)" "block character hard link pipe socket wide"
		for number in 1 10 1201 1999 2498 998; do
			assert_equal "$(databake cat oci:img:v1 "wide/$number")" "$number"
		done
	done
}

@test "another codec is refused by its name" {
	need mksquashfs
	mkdir tree
	mksquashfs tree theirs.sqfs -quiet -no-progress -comp xz
	squashfs_image_of theirs.sqfs
	run databake ls oci:img:v1
	assert_error 1 "compressed with xz" unsquashfs
}
