#!/usr/bin/env bats
# Archives as GNU tar, bsdtar, Info-ZIP, 7-Zip and Python write them.

load ../lib/common
load ../lib/archives

@test "a tar gives one digest in every compression, from a file and from stdin" {
	need zstd xz bzip2 lz4 pzstd
	make_data
	tar -cf data.tar data
	unpacks_to_data data.tar --layer-size 200K
	local want=$DIGEST codec
	assert [ "$LAYER_COUNT" -gt 1 ]
	for codec in cat gzip zstd pzstd xz bzip2 lz4; do
		"$codec" <data.tar >packed.tar 2>/dev/null
		unpack packed.tar --layer-size 200K --jobs 1
		assert_equal "$DIGEST" "$want"
		unpack - --layer-size 200K --jobs 5 < <(cat packed.tar)
		assert_equal "$DIGEST" "$want"
	done
}

@test "zip and 7z give one digest from a file and from stdin" {
	need zip 7z bsdtar
	make_data
	zip -qry data.zip data
	zip -qry -fz zip64.zip data
	bsdtar --format zip -cf - data | cat >streamed.zip
	7z a -snl data.7z data >/dev/null
	for file in data.zip zip64.zip streamed.zip data.7z; do
		unpacks_to_data "$file" --layer-size 200K
		local want=$DIGEST
		unpack - --layer-size 200K < <(cat "$file")
		assert_equal "$DIGEST" "$want"
	done
	# Debian 12's first zip cannot write a symlink to a pipe.
	rm data/link
	zip -qr - data | cat >streamed.zip
	unpacks_to_data streamed.zip
}

@test "every zip method that 7-Zip writes is read" {
	need 7z
	make_data
	# Matches that only Deflate64's window reaches.
	head -c 50000 /dev/urandom >block
	cat block block block >data/far.bin
	for method in Copy Deflate Deflate64 BZip2 LZMA PPMd xz; do
		7z a -tzip -snl -mm="$method" "$method.zip" data >/dev/null
		unpacks_to_data "$method.zip"
	done
	assert [ "$(stat -c %s Deflate64.zip)" -lt "$(($(stat -c %s Deflate.zip) - 90000))" ]
}

@test "a 7z method that is not read gets a way round, and is not called damage" {
	need 7z
	seq 1000 >data
	7z a -m0=Deflate64 data.7z data >/dev/null
	refused "7z x" data.7z
	refute_contains "$output" damaged
}

@test "zstd inside a zip is read, as bsdtar reads it" {
	need zstd bsdtar
	seq 30000 >long.txt
	zstd -q long.txt
	python3 - <<-'EOF'
		import struct, zlib
		data, packed = open("long.txt", "rb").read(), open("long.txt.zst", "rb").read()
		fields = struct.pack("<HHHIIIIHH", 63, 0, 93, 0x210000, zlib.crc32(data), len(packed), len(data), 1, 0)
		member = b"PK\3\4" + fields + b"a" + packed
		directory = b"PK\1\2\x3f\0" + fields + bytes(14) + b"a"
		end = b"PK\5\6" + struct.pack("<IHHIIH", 0, 1, 1, len(directory), len(member), 0)
		open("data.zip", "wb").write(member + directory + end)
	EOF
	assert cmp long.txt <(bsdtar -xOf data.zip)
	unpack data.zip
	assert cmp long.txt out/a
}

@test "Deflate64's longest matches read as Info-ZIP reads them" {
	need unzip
	python3 - <<-'EOF'
		import struct, zlib
		def code(value, width): return format(value, f"0{width}b")
		def extra(value, width): return code(value, width)[::-1]
		# A block of fixed codes: "a", "b", a match of 65,538 at distance 2, one of 3 at distance 65,536.
		bits = "110" + code(0x30 + 97, 8) + code(0x30 + 98, 8) + code(0xC5, 8) + extra(65535, 16) + code(1, 5)
		bits += code(1, 7) + code(31, 5) + extra(16383, 14) + code(0, 7)
		packed = int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")
		plain = b"ab" * 32771 + b"a"
		fields = struct.pack("<5H3I2H", 21, 0, 9, 0, 33, zlib.crc32(plain), len(packed), len(plain), 1, 0)
		local, central = b"PK\3\4" + fields + b"f" + packed, b"PK\1\2\25\0" + fields + bytes(14) + b"f"
		end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(central), len(local), 0)
		open("long.zip", "wb").write(local + central + end)
	EOF
	unzip -q long.zip -d want
	unpack long.zip
	same_tree want out
}

@test "a zip of more than 65,535 members is read whole" {
	python3 -c 'import zipfile
with zipfile.ZipFile("many.zip", "w") as archive:
    for i in range(66000): archive.writestr(f"{i % 50}/{i}", str(i))'
	run --separate-stderr databake build many.zip -o layout --json
	assert_success
	assert_equal "$(jq .files <<<"$output")" 66000
}

@test "a zip's sizes and offsets may pass 4 GiB" {
	python3 - <<-'EOF'
		import io, zipfile
		zeros = bytes(1 << 24)
		class Holey(io.FileIO):
		    def write(self, data):
		        return self.seek(len(data), io.SEEK_CUR) if data is zeros else super().write(data)
		with zipfile.ZipFile(Holey("big.zip", "w"), "w") as archive:
		    with archive.open("big", "w", force_zip64=True) as member:
		        for _ in range(257): member.write(zeros)
		    archive.writestr("far", "1")
	EOF
	unpack big.zip --exclude big
	assert_files far=1
	run --separate-stderr databake build big.zip --dry-run --json -o layout
	assert_equal "$(jq .bytes <<<"$output")" $((257 * 2 ** 24 + 1))
}

@test "a zip is found behind a program, and before a comment" {
	need zip
	make_data
	zip -qry plain.zip data
	zip -qz plain.zip <<<"a comment"
	cat /bin/true plain.zip >setup.zip
	unpacks_to_data setup.zip
}

@test "odd names and links survive every tar dialect, whatever the locale" {
	need bsdtar
	python3 "$REPO/tests/tools/random_tree.py" 7 data
	echo decomposed >data/$'cafe\xcc\x81'
	echo latin >data/$'caf\xe9'
	echo slash >'data/back\slash'
	tar --format=gnu -cf gnu.tar data
	tar --format=pax --pax-option=comment=global -czf pax.tgz data
	bsdtar -cf bsd.tar data 2>/dev/null
	for file in gnu.tar pax.tgz bsd.tar; do
		unpacks_to_data "$file"
		local want=$DIGEST
		LC_ALL=C unpack "$file"
		assert_equal "$DIGEST" "$want"
	done
}

@test "sparse members get their holes back" {
	need bsdtar
	mkdir data
	truncate -s 1M data/all-hole data/holes
	echo middle | dd of=data/holes bs=1 seek=500000 conv=notrunc status=none
	echo end | dd of=data/ends-in-data bs=1 seek=700000 status=none
	echo plain >data/plain
	tar --sparse --format=gnu -cf gnu.tar data
	for version in 0.0 0.1 1.0; do
		tar --sparse --format=pax --sparse-version="$version" -cf "pax$version.tar" data
	done
	bsdtar -cf bsd.tar data
	for file in *.tar; do
		assert [ "$(stat -c %s "$file")" -lt 100000 ]
		unpacks_to_data "$file"
		unpacks_to_data - <"$file"
	done
}

@test "joined tars are read through, and databake's own layer is a tar too" {
	make_archive one.tar a=1
	make_archive two.tar mustard=2
	cat one.tar two.tar >joined.tar
	gzip -c one.tar two.tar >joined.tgz
	for file in joined.tar joined.tgz; do
		unpack "$file"
		assert_files a=1 mustard=2
		assert_contains "$SAID" "2 tar archives joined"
	done
	refused "cut short" - < <(cat one.tar && head -c 400 two.tar)
	refused "another kind follows" - < <(cat one.tar joined.tgz)
	refused "other bytes follow" - < <(cat joined.tgz one.tar)
	unpack joined.tar
	cp "$(layers_of_layout "$DIGEST")" layer
	unpack layer
	assert_files a=1 mustard=2
}

@test "a zip that was to be split, but fits one volume, is read" {
	need zip
	make_data
	zip -qry -s 100m data.zip data
	unpacks_to_data data.zip
}

@test "split parts are joined in their order, and a missing one is an error" {
	need zip 7z bsdtar
	make_data
	tar -czf - data | split -b 100K - data.tar.gz.part
	unpacks_to_data data.tar.gz.part* --unpack
	7z a -snl -v100k data.7z data >/dev/null
	unpacks_to_data data.7z.*
	bsdtar --format zip -cf - data | split -b 100K --numeric-suffixes=1 -a 3 - data.zip.
	unpacks_to_data data.zip.004 data.zip.00[1-3]
	tar -cf - data | split -b 41000 --numeric-suffixes=1 - data.tar.part
	for part in data.tar.part0?; do mv "$part" "${part/part0/part}"; done
	unpacks_to_data data.tar.part*

	refused "lacks the part between data.zip.001 and data.zip.003" data.zip.00[134] --unpack
	refused "name every part" data.tar.gz.parta[a-c] --unpack
	refused "name every part" data.zip.001
}

@test "zip names are UTF-8, CP437 or what --charset says" {
	make_archive utf8.zip 猫=1
	unpack utf8.zip
	assert_files 猫=1
	make_archive dos.zip $'caf\x82=1'
	unpack dos.zip
	assert_files café=1
	assert_contains "$SAID" --charset
	# The second byte of 表 in Shift JIS is a backslash.
	make_archive japanese.zip "$(iconv -t CP932 <<<'表\猫=1')"
	unpack japanese.zip --charset CP932
	assert_files 表/猫=1
	make_archive chinese.tar "$(iconv -t GBK <<<'数据=1')"
	unpack chinese.tar --charset GBK
	assert_files 数据=1
	run databake build dos.zip --charset klingon -o layout
	assert_error 2 klingon "iconv -l"
}

@test "a zip's Unicode path counts while its CRC fits the name, as for Info-ZIP" {
	need unzip
	python3 - <<-'EOF'
		import struct, zipfile, zlib
		with zipfile.ZipFile("in.zip", "w") as archive:
		    for name, made_for, wide in ("a", b"a", "猫"), ("renamed", b"b", "犬"):
		        info, field = zipfile.ZipInfo(name), struct.pack("<BI", 1, zlib.crc32(made_for)) + wide.encode()
		        info.extra = struct.pack("<HH", 0x7075, len(field)) + field
		        archive.writestr(info, "1")
	EOF
	unpack in.zip --charset GBK
	assert_files renamed=1 猫=1
	LC_ALL=C.UTF-8 unzip -q in.zip -d want || (($? == 1))
	assert_equal "$(ls want)" "$(ls out)"
}

@test "a signature may end a zip's directory" {
	need zip unzip
	make_data
	zip -qry plain.zip data
	local size
	for size in 0 256; do
		python3 - "$size" <<-'EOF'
			import struct, sys
			plain, size = open("plain.zip", "rb").read(), int(sys.argv[1])
			record, end = b"PK\5\5" + struct.pack("<H", size) + b"s" * size, bytearray(plain[-22:])
			struct.pack_into("<I", end, 12, struct.unpack_from("<I", end, 12)[0] + len(record))
			open("signed.zip", "wb").write(plain[:-22] + record + end)
		EOF
		assert_equal "$(unzip -p signed.zip data/run.sh)" "$(<data/run.sh)"
		unpacks_to_data signed.zip
	done
}

@test "backslashes part the directories of a zip" {
	make_archive windows.zip "a\\b\\" 'a\b\c=1'
	unpack windows.zip
	assert_files a/b/c=1
	make_archive escape.zip '..\up=1'
	refused ".." escape.zip
}

@test "macOS clutter is dropped and counted" {
	for file in mac.zip mac.tar; do
		make_archive "$file" d/a=1 d/._a=x __MACOSX/ __MACOSX/d/._a=x d/not__MACOSX/b=2
		unpack "$file"
		assert_files d/a=1 d/not__MACOSX/b=2
		assert_contains "$SAID" "2 files of macOS clutter"
		assert_equal "$(ls out)" d
	done
}

@test "devices and FIFOs are skipped with a warning" {
	mkfifo pipe
	echo 1 >a
	tar -cf special.tar a pipe -C /dev null
	unpack special.tar -q
	assert_equal "$(ls out)" a
	assert_contains "$SAID" "skipped pipe"
	assert_contains "$SAID" "skipped null"
}

@test "a damaged checksum fails in every compression" {
	need zstd xz bzip2 lz4
	make_data
	tar -cf data.tar data
	for case in gzip:-8 gzip:-2 zstd:-1 xz:-40 bzip2:-3 lz4:-1; do
		"${case%:*}" <data.tar >bad
		flip_bit bad "${case#*:}"
		refused "${case%:*} data is damaged" bad
		refused "${case%:*} data is damaged" - <bad
	done
}

@test "a cut or damaged archive fails" {
	need zip 7z
	make_archive whole.tar a=1 b=2
	for size in 600 1024 2048 2560; do
		head -c "$size" whole.tar >cut.tar
		refused "cut short" cut.tar
		refused "cut short" - < <(gzip <cut.tar)
	done
	flip_bit whole.tar 1030
	refused damaged whole.tar
	flip_bit whole.tar 10
	refused "its start is damaged" whole.tar

	head -c 100000 /dev/urandom >noise
	zip -q0 noise.zip noise
	7z a noise.7z noise >/dev/null
	for file in noise.zip noise.7z; do
		refused "cut short" - < <(head -c 90000 "$file")
		flip_bit "$file" 50000
		refused damaged "$file"
		refused damaged - <"$file"
	done
}

@test "what cannot be read is refused with a way round" {
	need zip 7z
	head -c 200000 /dev/urandom >noise
	zip -q -P secret locked.zip noise
	7z a -psecret locked.7z noise >/dev/null
	7z a -psecret -mhe=on hidden.7z noise >/dev/null
	for file in locked.zip locked.7z hidden.7z; do
		refused "it is encrypted" "$file"
	done
	zip -q -s 64k spanned.zip noise
	refused volume spanned.zip
	refused "lacks its last volume" spanned.z01
	printf 'Rar!\x1a\x07\x01\x00' >data.rar
	refused data.rar data.rar
	echo '<!DOCTYPE html><title>Sign in</title>' >data.zip
	refused "a web page" data.zip
}

@test "stdin must hold an archive" {
	refused "it is empty" - </dev/null
	refused "an empty tar" - < <(tar -cf - -T /dev/null)
	refused "not a tar, zip, 7z or RAR" - <<<"some text"
	refused "not a tar, zip, 7z or RAR" - < <(gzip <<<"some text")
}

@test "a file that is compressed five times over is refused" {
	echo text | gzip | gzip | gzip | gzip | gzip >deep.gz
	refused "more than 4 times over" deep.gz
}

@test "a decompression bomb is refused before it expands" {
	truncate -s 1T huge
	tar --sparse -cf bomb.tar huge
	refused "expand past the limit" bomb.tar
	refused "expand past the limit" - <bomb.tar

	make_archive 0.tar a=1
	for level in {1..9}; do
		tar -cf "$level.tar" "$((level - 1)).tar"
	done
	unpack 8.tar --extract=8
	assert_files 7/6/5/4/3/2/1/0/a=1
	run databake build 9.tar --extract=9 -o layout
	assert_error 2 --extract "0 to 8"
}
