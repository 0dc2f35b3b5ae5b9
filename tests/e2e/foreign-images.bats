#!/usr/bin/env bats
# The reading commands on images that other tools made, friendly or not.

load ../lib/common
load ../lib/forge

# assert_reads IMAGE DIR
assert_reads() {
	assert_equal "$(listed_by_databake "$1")" "$(listed_by_find "$2")"
	rm -rf out
	databake pull -q "$1" --extract out
	same_tree "$2" out
	databake verify -q "$1"
}

@test "our image is read after skopeo has compressed it or made it a Docker image" {
	need skopeo
	python3 "$REPO/tests/tools/random_tree.py" 4 tree
	echo found >tree/plain.txt
	databake build -q tree -o img -t v1 --layer-size 1MiB >/dev/null
	for how in "--dest-compress-format gzip" "--dest-compress-format zstd" "--format v2s2"; do
		rm -rf mirror
		# shellcheck disable=SC2086
		skopeo --insecure-policy copy -q $how oci:img:v1 oci:mirror:v1
		assert_equal "$(databake inspect --json oci:mirror | jq '[.layers[].check_table] | any')" false
		assert_reads oci:mirror tree
		assert_equal "$(databake cat oci:mirror plain.txt)" found
		databake diff -q oci:img:v1 oci:mirror
	done
	assert_contains "$(databake inspect --json oci:mirror | jq -r '.layers[0].media_type')" vnd.docker
}

@test "GNU and pax tars are read with their hard links and sparse files" {
	python3 "$REPO/tests/tools/random_tree.py" 5 tree
	echo start >tree/sparse
	truncate -s 3M tree/sparse
	ln tree/sparse tree/twin
	for format in gnu pax; do
		tar -C tree --sparse --format="$format" -cf layer.tar . 2>/dev/null
		image_of "$format" layer.tar
		assert_reads "oci:img:$format" tree
		databake cat "oci:img:$format" twin | cmp - tree/sparse
	done
}

@test "what mkfs.erofs writes is read, and its LZMA files are refused" {
	need mkfs.erofs
	python3 "$REPO/tests/tools/random_tree.py" 6 tree
	seq 9000 >tree/numbers
	for options in "-b 4096" "-b 512 -Eforce-inode-extended" "-Enoinline_data -T0"; do
		# shellcheck disable=SC2086
		mkfs.erofs --quiet $options layer.erofs tree
		image_of v1 layer.erofs
		assert_reads oci:img:v1 tree
		databake cat oci:img:v1 numbers | cmp - tree/numbers
	done
	mkfs.erofs --quiet -zlzma layer.erofs tree
	image_of v1 layer.erofs
	run databake cat oci:img:v1 numbers
	assert_error 1 "not with lzma"
}

@test "whiteouts and replaced directories give what the kernel's overlay shows" {
	need mkfs.erofs
	need_root
	forge tar 1.tar file:gone=1 file:kept=1 file:opaque/old=1 file:was-folder/x=1 file:was-file=1 file:tree/a/b=1 file:back/x=1
	forge tar 2.tar file:.wh.gone file:opaque/.wh..wh..opq file:opaque/new=2 symlink:was-folder=opaque file:was-file/y=2 \
		file:tree/.wh.a file:.wh.back
	forge tar 3.tar file:back/y=3 file:opaque/newer=3 file:kept=2 file:kept=3
	for layer in 1 2 3; do
		mkfs.erofs --quiet --tar=f --aufs "$layer.erofs" "$layer.tar"
	done
	mkdir 1 2 3 merged
	# shellcheck disable=SC2016
	unshare --mount bash -ec 'for n in 1 2 3; do mount -o ro,loop $n.erofs $n; done
		mount -t overlay -o lowerdir=3:2:1 none merged; cp -a merged expected'
	image_of tar 1.tar 2.tar 3.tar
	image_of erofs 1.erofs 2.erofs 3.erofs
	for image in oci:img:tar oci:img:erofs; do
		assert_reads "$image" expected
		assert_equal "$(databake ls "$image" opaque)" $'new\nnewer'
		assert_equal "$(databake cat "$image" was-folder/new)" 2
		for path in gone opaque/old was-folder/x tree/a/b back/x; do
			run databake cat "$image" "$path"
			assert_error 1 "has no $path"
		done
	done
}

@test "an opaque root in an EROFS layer hides nothing, as under the kernel's overlay" {
	need mkfs.erofs
	need_root
	mkdir 1 2 merged
	touch 1/old 2/new
	python3 -c 'import os; os.setxattr("2", "trusted.overlay.opaque", b"y")'
	mkfs.erofs --quiet 1.erofs 1
	mkfs.erofs --quiet 2.erofs 2
	assert grep -q overlay.opaque 2.erofs
	unshare --mount bash -ec 'mount -o ro,loop 1.erofs 1; mount -o ro,loop 2.erofs 2
		mount -t overlay -o lowerdir=2:1 none merged; cp -a merged expected'
	image_of v1 1.erofs 2.erofs
	assert_reads oci:img:v1 expected
}

@test "a compressed layer that does not match its digest gives nothing" {
	forge tar layer.tar.gz file:a=1
	image_of v1 layer.tar.gz
	flip_bit "$(layer_file v1)" 5 # gzip's timestamp, which no decoder checks
	run --separate-stderr databake cat oci:img a
	assert_error 1 "does not match its digest"
	assert_output ""
	run databake verify oci:img
	assert_status 3
}

@test "no member is written outside the directory" {
	mkdir outside
	echo secret >outside/secret
	while read -ra members; do
		forge tar layer.tar "${members[@]}"
		image_of v1 layer.tar
		run databake pull oci:img --extract box/out
		assert_status 1
		assert_equal "$(ls -A box)" ""
	done <<-MEMBERS
		file:../../../../outside/new=x
		symlink:link=$PWD/outside file:link/new=x
		hardlink:link=$PWD/outside/secret
		hardlink:link=../../../outside/secret
		symlink:.=$PWD/outside file:new=x
		file:a/.wh...
	MEMBERS
	forge tar 1.tar "symlink:folder=$PWD/outside" "symlink:file=$PWD/outside/secret" "symlink:kept=$PWD/outside/secret"
	forge tar 2.tar file:folder/new=x file:file=x "file:$PWD/outside/absolute=x" device:null
	image_of v1 1.tar 2.tar
	run databake pull oci:img --extract box/out
	assert_error 0 "skipped null"
	assert_equal "$(cat box/out/folder/new box/out/file "box/out$PWD/outside/absolute")" xxx
	assert_equal "$(ls outside) $(cat outside/secret)" "secret secret"
	run databake cat oci:img kept
	assert_error 1 dangles
}

@test "a small layer that lists an enormous tree is refused" {
	deep=$(printf '/d%.0s' {1..2000})
	members=()
	for top in {1..80}; do
		members+=("file:$top$deep")
	done
	forge tar layer.tar.gz "${members[@]}"
	image_of v1 layer.tar.gz
	run databake ls oci:img
	assert_error 1 "far more names"
}

@test "symlinks stay inside the image, and loops end" {
	forge tar layer.tar file:etc/hostname=inside symlink:a/absolute=/etc/hostname symlink:a/up=../../../etc symlink:x=y symlink:y=x
	image_of v1 layer.tar
	assert_equal "$(databake cat oci:img a/absolute)" inside
	assert_equal "$(databake cat oci:img a/up/hostname)" inside
	run databake cat oci:img x
	assert_error 1 "loop of symlinks"
}

@test "an EROFS directory that contains itself, or a name with a slash, is refused" {
	need mkfs.erofs
	mkdir -p tree/folder
	mkfs.erofs --quiet -Enosbcrc sound.erofs tree
	python3 - <<-'PYTHON'
		image = bytearray(open("sound.erofs", "rb").read())
		open("slash.erofs", "wb").write(image.replace(b"folder", b"../../"))
		names = image.index(b"...folder")
		image[names - 12 : names - 4] = image[names - 36 : names - 28]
		open("cycle.erofs", "wb").write(image)
	PYTHON
	image_of cycle cycle.erofs
	image_of slash slash.erofs
	run databake ls -R oci:img:cycle
	assert_error 1 "contains itself"
	run databake pull oci:img:slash --extract out
	assert_error 1 slash
	run databake verify oci:img:cycle
	assert_status 3
}
