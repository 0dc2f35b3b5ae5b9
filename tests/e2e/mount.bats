#!/usr/bin/env bats
# What a mount shows, compared with the source, in each format and each way.

load ../lib/common
load ../lib/build
load ../lib/forge
load ../lib/registry
load ../lib/proxy
load ../lib/mount

setup() {
	common_setup
	need_fuse
}

FORMATS=(erofs:none erofs:lz4 erofs:zstd squashfs:zstd squashfs:none)

# shows IMAGE DIR [OPTION...]
shows() {
	mount_image "$1" mnt "${@:3}"
	same_tree "$2" mnt
	databake umount mnt
}

@test "FUSE gives back random trees in every format, in place and through the cache" {
	for seed in ${SEEDS:-1}; do
		rm -rf tree img
		python3 "$REPO/tests/tools/random_tree.py" "$seed" tree
		for format in "${FORMATS[@]}"; do
			echo "seed $seed, format $format"
			databake build -q tree -o img --format "${format%:*}" --compress "${format#*:}" --layer-size 1MiB >/dev/null
			shows oci:img tree --lazy
			shows oci:img tree --lazy --cache-dir cache
		done
	done
}

@test "the kernel gives back a random tree in every format, as one layer and as many" {
	need_kernel_mounts
	python3 "$REPO/tests/tools/random_tree.py" 2 tree
	for format in erofs:none erofs:lz4 erofs:zstd squashfs:zstd; do
		for size in 1GiB 1MiB; do
			databake build -q tree -o img --format "${format%:*}" --compress "${format#*:}" --layer-size "$size" >/dev/null
			mount_image oci:img mnt --unchecked
			assert_equal "$(mount_type mnt)" "$([[ $size == 1GiB ]] && echo "${format%:*}" || echo overlay)"
			same_tree tree mnt
			databake umount mnt
		done
	done
}

@test "the layers of a shuffled archive are stacked, with a path index and without" {
	make_files tree 600 9000
	(cd tree && find . -type f | shuf --random-source=class0/00000.bin | tar -cf ../shuffled.tar -T -)
	for size in 1MiB 4MiB; do
		databake build -q shuffled.tar -o img --layer-size "$size" >/dev/null
		assert_equal "$(layout_manifest img | grep -c index.offset)" "$([[ $size == 1MiB ]] && echo 1 || echo 0)"
		shows oci:img tree --lazy
		shows oci:img tree --unchecked
	done
}

@test "files that are added to an image replace those of its base" {
	make_files tree 300 9000
	put added/class3/00003.bin replaced
	put added/class3/new
	put added/other/new
	databake build -q tree -o img -t v1 --layer-size 1MiB >/dev/null
	databake build -q image:oci:img:v1 added --on-conflict last -o img -t v2 >/dev/null
	cp -r added/. tree
	shows oci:img:v2 tree --lazy
	shows oci:img:v2 tree --unchecked
}

@test "FUSE obeys whiteouts and opaque directories as the kernel's overlay does" {
	need mkfs.erofs
	need_kernel_mounts
	forge tar 1.tar file:gone=1 file:kept=1 file:opaque/old=1 file:opaque/deep/old=1 file:was-folder/x=1 file:was-file=1 \
		file:tree/a/b=1 file:back/x=1
	forge tar 2.tar file:.wh.gone file:opaque/.wh..wh..opq file:opaque/new=2 symlink:was-folder=opaque file:was-file/y=2 \
		file:tree/.wh.a file:.wh.back
	forge tar 3.tar file:back/y=3 file:opaque/deep/new=3 file:kept=3
	for layer in 1 2 3; do
		mkfs.erofs --quiet --tar=f --aufs "$layer.erofs" "$layer.tar"
	done
	image_of v1 1.erofs 2.erofs 3.erofs
	mount_image oci:img kernel --unchecked
	assert_equal "$(mount_type kernel)" overlay
	mount_image oci:img mnt --lazy
	for path in gone opaque/old opaque/deep/old was-folder/x tree/a back/x; do
		refute test -e "mnt/$path"
	done
	same_tree kernel mnt
}

@test "inode numbers are distinct, and the same in every mount of an image" {
	make_files tree 300 9000
	databake build -q tree -o img --layer-size 1MiB >/dev/null
	for way in --lazy --unchecked; do
		mount_image oci:img first "$way"
		mount_image oci:img second "$way"
		stat second/class9/00299.bin second/class4 >/dev/null
		numbers=$(find first -mindepth 1 -type f -printf '%i %P\n' | sort)
		assert_equal "$(find second -mindepth 1 -type f -printf '%i %P\n' | sort)" "$numbers"
		assert_equal "$(find first -printf '%D %i\n' | sort -u | wc -l)" 311
		[[ $way != --lazy ]] || assert_equal "$(stat -c %i first/class*)" "$(stat -c %i second/class*)"
		unmount_all
	done
}

@test "files can be mapped and run, but not changed" {
	mkdir tree
	head -c 3000001 /dev/urandom >tree/large
	printf '#!/bin/sh\necho ran\n' >tree/tool
	chmod +x tree/tool
	databake build -q tree -o img >/dev/null
	mount_image oci:img mnt --lazy
	python3 - <<-'PYTHON'
		import mmap, random
		expected, file = open("tree/large", "rb").read(), open("mnt/large", "rb")
		mapped = mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED, mmap.PROT_READ)
		for start in random.Random(1).sample(range(len(expected)), 200) + [len(expected) - 1]:
		    assert mapped[start : start + 5000] == expected[start : start + 5000]
	PYTHON
	dd if=mnt/large iflag=direct bs=1M status=none | cmp - tree/large
	assert_equal "$(mnt/tool)" ran
	refute test -x mnt/large
	assert_equal "$(stat -c '%a %u' mnt mnt/large mnt/tool | xargs)" "755 0 644 0 755 0"
	assert_equal "$(stat -f -c '%c %a %b' mnt)" "2 0 733"
	run touch mnt/new
	assert_error 1 "Read-only file system"
}

@test "what was read once is answered by the kernel alone" {
	make_files tree 50 3000
	ln -s class0/00000.bin tree/link
	databake build -q tree -o img >/dev/null
	mount_image oci:img mnt --lazy
	same_tree tree mnt
	refute test -e mnt/absent
	kill -STOP "$MOUNT_PID"
	run timeout -s KILL 20 bash -c 'cat mnt/class*/* mnt/link | wc -c; test ! -e mnt/absent'
	kill -CONT "$MOUNT_PID"
	assert_success
	assert_output 153000
}

@test "a long directory is listed once, in order, and from any position" {
	python3 - <<-'PYTHON'
		import tarfile
		with tarfile.open("flat.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
		    for number in range(5000):
		        archive.addfile(tarfile.TarInfo(f"{number:05}" + "x" * (number % 50)))
	PYTHON
	for format in erofs squashfs; do
		databake build -q flat.tar -o img --format "$format" --layer-size 8MiB >/dev/null
		mount_image oci:img mnt --lazy
		# Perl has telldir and seekdir.
		perl -e 'opendir D, "mnt"; readdir D for 1 .. 3000; $at = telldir D; $name = readdir D;
			opendir E, "mnt"; seekdir E, $at; exit(readdir E ne $name)'
		assert_equal "$(find mnt -type f -printf '%P\n')" "$(tar -tf flat.tar)"
		databake umount mnt
	done
}

@test "a damaged file in a layout gives an I/O error, and the log says why" {
	make_files tree 20 100000
	databake build -q tree -o img -t v1 >/dev/null
	flip_bit "$(layer_file v1)" 70000
	mount_image oci:img mnt
	run cat mnt/class0/00000.bin
	assert_error 1 "Input/output error"
	cmp mnt/class9/00019.bin tree/class9/00019.bin
	databake umount mnt
	assert_matches "$(<"$HOME/.local/state/databake/mount.log")" "^[0-9TZ:-]+ $PWD/mnt: warning: .*do not match their checksum"
}

@test "damage that comes after a file was first read is not served either" {
	make_files tree 2 300000
	databake build -q tree -o img -t v1 >/dev/null
	mount_image oci:img mnt
	same_tree tree mnt
	flip_bit "$(layer_file v1)" 70000
	# The mount may still have the good bytes in memory.
	if dd if=mnt/class0/00000.bin of=copy iflag=direct bs=1M; then
		cmp copy tree/class0/00000.bin
	fi
}

@test "a layer without a check table is compared with its digest before it is mounted" {
	need mkfs.erofs
	make_files tree 2 300000
	mkfs.erofs --quiet layer.erofs tree
	image_of v1 layer.erofs
	shows oci:img tree
	flip_bit "$(layer_file v1)" 70000
	for way in --lazy --verbose; do
		run databake mount oci:img mnt "$way"
		assert_error 1 "does not match its digest"
	done
}

@test "without FUSE, root verifies a whole layout before the kernel gets it" {
	need_kernel_mounts
	make_files tree 2 300000
	databake build -q tree -o img -t v1 >/dev/null
	# A device on a nodev mount cannot be opened.
	without_fuse() { unshare --mount sh -ec "mount --bind -o nodev /dev/fuse /dev/fuse; $1"; }
	run without_fuse 'databake mount oci:img mnt; diff -r tree mnt; databake umount mnt'
	assert_error 0 "verifying the whole image first" "through the kernel"
	flip_bit "$(layer_file v1)" 70000
	run without_fuse 'databake mount oci:img mnt'
	assert_error 1 "does not match its digest"
}

@test "the kernel reads a layout in place only when asked, and the mount warns even with --quiet" {
	need_kernel_mounts
	make_files tree 2 3000
	databake build -q tree -o img >/dev/null
	mount_image oci:img checked
	assert_equal "$(field method)" fuse
	mount_image oci:img mnt --unchecked --quiet
	assert_equal "$(field method)" kernel
	assert_contains "${stderr-}" "nothing is verified"
}

@test "a cached blob that was damaged after its pull is mended before the next mount" {
	make_files tree 2 300000
	databake build -q tree -o img >/dev/null
	shows oci:img tree --cache-dir cache
	flip_bit cache/*.blob 70000
	shows oci:img tree --cache-dir cache
}

@test "readers of tiny files soon find the others in the kernel's cache, and a few reads fetch no more" {
	need fincore
	make_files tree 3000 300
	databake build -q tree -o img --layer-size 4MiB >/dev/null
	mount_image oci:img mnt --lazy
	cat mnt/class9/000* >/dev/null
	# The kernel tells only a file's owner which of its pages are in memory.
	((EUID)) || assert_equal "$(fincore -bno RES mnt/class0/00000.bin | xargs)" 0
	cat mnt/class9/* >/dev/null
	kill -STOP "$MOUNT_PID"
	run timeout -s KILL 20 cmp mnt/class0/00010.bin tree/class0/00010.bin
	kill -CONT "$MOUNT_PID"
	assert_success
	same_tree tree mnt
}

@test "kill -9 ends the process and its readers while tiny files are handed to the kernel" {
	make_files tree 3000 300
	databake build -q tree -o img >/dev/null
	(cd tree && find . -type f | sort) >names
	for bytes in 20000 24000 28000 32000; do
		mount_image oci:img mnt --lazy
		(cd mnt && xargs -P 8 -n 375 cat 2>/dev/null) <names 3>&- |
			{ head -c "$bytes" >/dev/null && kill -9 "$MOUNT_PID" && cat >/dev/null; } 3>&- &
		threads_have_ended() { ! grep -qs 'State:.[^Z]' "/proc/$MOUNT_PID"/task/*/status; }
		wait_until 15 threads_have_ended || { umount -f mnt || true; fail "it hangs"; }
		wait $! || true
	done
}

@test "a lookup opens one of a hundred layers, and the first byte takes few requests" {
	need docker-registry
	start_registry
	make_files tree 100 600000
	databake build -q tree -t "$REGISTRY/set:v1" --push --layer-size 1MiB >/dev/null
	start_proxy "$REGISTRY"
	mount_image "$PROXY/set:v1" mnt --lazy
	assert_equal "$(ls mnt)" "$(ls tree)"
	cmp -n 1 mnt/class4/00064.bin tree/class4/00064.bin
	# The mount itself tries the last layer.
	assert_equal "$(grep /blobs/ "$PROXY_LOG" | cut -d ' ' -f 2 | sort -u | wc -l)" 2
	assert test "$(proxy_count /blobs/)" -le 10
	assert test "$(proxy_received /blobs/)" -le $((100 * 600000 / 50))
}
