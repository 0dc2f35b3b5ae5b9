#!/usr/bin/env bats
# Archives in the forms that datasets are published in: old formats, slices, volumes and unmarked names.

load ../lib/common
load ../lib/archives

odd_archive() {
	python3 "$REPO/tests/tools/odd_archives.py" "$@"
}

@test "cpio, xar and the older compressions give the digest of a tar" {
	need bsdtar xz lz4
	make_data
	export LC_ALL=C.UTF-8
	bsdtar -cf data.tar data
	unpacks_to_data data.tar
	local want=$DIGEST file
	bsdtar -cZf data.tar.Z data
	bsdtar --lzip -cf data.tar.lz data
	xz --format=lzma <data.tar >data.tar.lzma
	lz4 -ql <data.tar >data.tar.lz4
	for file in data.tar.{Z,lz,lzma,lz4}; do
		unpack "$file"
		assert_equal "$file $DIGEST" "$file $want"
		head -c 150000 "$file" >"cut-$file"
		refused "cut-$file" "cut-$file"
	done
	bsdtar --format newc -cf data.cpio data
	bsdtar --format xar -cf data.xar data
	for file in data.cpio data.xar; do
		unpacks_to_data "$file"
	done
}

@test "a RAR is unpacked, and a damaged or cut one is refused" {
	mkdir -p in/clips
	seq 5000 >in/clips/a.avi
	echo walk >in/labels.txt
	(cd in && odd_archive rar ../set.rar)
	unpack set.rar
	same_tree in out
	unpack - <set.rar
	same_tree in out
	head -c 9000 set.rar >cut.rar
	refused cut.rar cut.rar
	sed 's/^4000$/4001/' set.rar >bad.rar
	refused CRC bad.rar
}

@test "a stored member of RAR 5 is checked, and is not taken when it is encrypted or a reference" {
	odd_archive rar5 set.rar none
	head -c 500 /dev/zero >>set.rar
	unpack set.rar
	assert_equal "$(<out/a.txt)" hello
	sed 's/hello/jello/' set.rar >bad.rar
	refused CRC bad.rar
	head -c -508 set.rar >cut.rar
	refused "cut short" cut.rar
	odd_archive rar5 locked.rar encrypted
	refused "is encrypted" locked.rar
	odd_archive rar5 twins.rar reference
	refused "as references" twins.rar
}

@test "RAR volumes are joined, whether they end within a member or between two" {
	mkdir -p in/clips set
	seq 5000 | head -c 20000 >in/clips/a.avi
	seq 3000 >in/clips/b.avi
	echo walk >in/labels.txt
	(cd in && odd_archive volumes ../set/x.part1.rar)
	unpack set/*
	same_tree in out
	unpack set --extract
	same_tree in out/x
	refused "lacks a volume" set/x.part[12].rar
	refused "cut short" set/x.part[123].rar
	refused "lacks the part between" set/x.part[134].rar
	refused "lacks the parts before" set/x.part[34].rar
	truncate -s -7 set/x.part2.rar
	refused "cut short" set/*
	(cd in && odd_archive volumes ../set/x.part1.rar)
	sed -i 's/^1000$/1001/' set/x.part1.rar
	refused CRC set/*
}

@test "of whole archives that are only named like parts, none is dropped" {
	need 7z
	mkdir a b
	echo one >a/1.txt
	echo two >b/2.txt
	(cd a && odd_archive rar ../x.part1.rar)
	(cd b && odd_archive rar ../x.part2.rar)
	unpack x.part?.rar
	assert_equal "$(cat out/*)" $'one\ntwo'
	mv x.part1.rar y_part01
	mv x.part2.rar y_part02
	unpack y_part0?
	assert_equal "$(cat out/*)" $'one\ntwo'
	7z a -t7z z.7z.001 a >/dev/null
	7z a -t7z z.7z.002 b >/dev/null
	refused "whole archives" z.7z.00?
}

@test "slices are joined also where split counts in hex, in one character or past its width, and beside checksums" {
	make_data
	tar -czf whole data
	local spelling part size
	size=$(stat -c %s whole)
	for spelling in "-n 20 -x - set.tar.gz." "-n 95 -d - set.tar.gz." "-n 660 - set_part" "-n 4 -a 1 - set.tgz." \
		"-n 4 -d -a 1 - set_part" "-n 3 --additional-suffix=.part - x"; do
		rm -rf slices && mkdir slices
		# shellcheck disable=SC2086 # a count, and then the arguments of split
		set -- $spelling
		(cd slices && split -b $((size / $2 + 1)) "${@:3}" <../whole)
		unpacks_to_data slices/*
	done
	mkdir published
	split -n 3 whole published/set.tar.gz.part
	for part in published/*; do
		md5sum "$part" >"$part.md5"
	done
	unpack published --extract
	same_tree data out/set/data
	assert test -s out/set.tar.gz.partab.md5
}

@test "an index or dictionary that asks for gigabytes is refused at once" {
	need xz 7z
	odd_archive 7z dictionary.7z dictionary
	refused "7z data asks for more than the limit" dictionary.7z
	local claim
	for claim in files index; do
		odd_archive 7z "$claim.7z" "$claim"
		refused "index would take more than the limit" "$claim.7z"
	done
	echo text | xz --format=lzma >note.lzma
	printf '\0\0\0\xc0' | dd of=note.lzma bs=1 seek=1 conv=notrunc status=none
	refused "LZMA data asks for more than the limit" note.lzma
	seq 1000 >note.txt
	7z a -tzip -mm=LZMA note.zip note.txt >/dev/null
	python3 - <<-'PYTHON'
		data = bytearray(open("note.zip", "rb").read())
		for at in (data.index(b"\5\0\x5d") + 3, 22, data.index(b"PK\1\2") + 24):
		    data[at : at + 4] = b"\0\0\0\xc0"
		open("note.zip", "wb").write(data)
	PYTHON
	refused "LZMA data asks for more than the limit" note.zip
}

@test "slices are joined under each of split's spellings, and a gap is an error" {
	make_data
	tar -czf whole data
	local spelling
	for spelling in "set_part" "set.tar.gz." "set.tar.gz_" "set.tar.gz-part-" "-d set.tar.gz." "-d -a 3 set.tgz.part"; do
		rm -rf slices && mkdir slices
		# shellcheck disable=SC2086 # flags, then the prefix
		(cd slices && split -b 100000 - $spelling <../whole)
		unpacks_to_data slices/*
		set -- slices/*
		rm "$2"
		refused "" slices/*
	done
}

@test "a zip in volumes is one archive, in any order, and a missing volume is named" {
	need zip
	make_data
	zip -qry -s 100k set.zip data
	unpacks_to_data set.z*
	unpacks_to_data set.zip set.z0*
	rm set.z02
	refused "between set.z01 and set.z03" set.z*
}

@test "a zip whose offsets wrap at 4 GiB gives its last member" {
	odd_archive wrapped mac.zip
	unpack mac.zip --exclude 'gap*'
	assert_files first.txt=1 last.txt=2
}

@test "one charset serves all of a zip's unmarked names" {
	odd_archive gbk set.zip
	unpack set.zip
	assert_contains "$SAID" --charset
	refute test -e "out/ͼƬ"
	unpack set.zip --charset GBK
	assert_files 图片/1.jpg=x 标签/1.txt=x
}

@test "an image of nothing but inner archives gets a hint, and what --extract cannot open stays a file" {
	mkdir in
	make_archive in/a.tar x=1
	make_archive in/b.tar y=2
	tar -C in -cf outer.tar .
	unpack outer.tar
	assert_contains "$SAID" --extract
	printf '\x89LZO\0\r\n\x1a\n%100s' "" >in/c.lzo
	tar -C in -cf outer.tar .
	unpack outer.tar --extract
	assert_contains "$SAID" c.lzo
	assert cmp in/c.lzo out/c.lzo
	assert_equal "$(<out/a/x)" 1
}

@test "very deep paths are refused before they take much memory" {
	odd_archive deep deep.tgz
	refused "nested too deep" deep.tgz
}

@test "running out of memory is an error with a hint" {
	seq -f 'http://127.0.0.1:1/%0300g.jpg' 600000 >links.txt
	if is_sanitized; then
		local scarce=allocator_may_return_null=1:max_allocation_size_mb=64:log_path=/dev/null
		ASAN_OPTIONS=$scarce TSAN_OPTIONS=$scarce run databake build urls:links.txt -o layout
	else
		run bash -c 'ulimit -c 0 -d 150000 && exec "$0" build urls:links.txt -o layout' "$DATABAKE"
	fi
	assert_error 1 "out of memory" "--jobs"
}
