#!/usr/bin/env bats
# Downloads that set their room aside and did not finish, and the sound archives that look most like them.

load ../lib/common
load ../lib/archives
load ../lib/web

# make_six BYTES: the directory `data`, with six files of that size.
make_six() {
	rm -rf data
	mkdir data
	for i in 1 2 3 4 5 6; do
		noise "$1" "$i" >"data/f$i"
	done
}

# unfinished WHOLE BYTES CUT: CUT has the size of WHOLE, and zeros after its first BYTES.
unfinished() {
	head -c "$2" "$1" >"$3"
	truncate -r "$1" "$3"
}

@test "a tar whose rest is zeros is refused, whatever its size and wherever they start" {
	local size writer
	need bsdtar
	for size in 20480 1024000; do
		make_six $size
		for writer in tar bsdtar; do
			"$writer" -cf whole.tar data/f?
			unfinished whole.tar $((size * 5 / 2)) cut.tar
			refused "unfinished download" cut.tar
			unfinished whole.tar $((2 * (size + 512))) cut.tar
			refused "unfinished download" cut.tar
			refused "unfinished download" - < <(cat cut.tar)
		done
	done
}

@test "a tar whose rest is zeros is refused however it arrives" {
	need nginx zip
	make_six 100000
	mkdir -p www outer
	tar -cf whole.tar data
	unfinished whole.tar 250000 www/cut.tar
	start_nginx web "$PWD/www"
	refused "unfinished download" "$WEB/cut.tar"
	refused "unfinished download" - < <(gzip -c www/cut.tar)
	refused "unfinished download" - < <(cat www/cut.tar whole.tar)
	refused "unfinished download" www --extract
	split -b 200K www/cut.tar cut.tar.part
	refused "unfinished download" cut.tar.part*
	zip -qr outer.zip www
	refused "unfinished download" outer.zip --extract
	truncate -s 1M outer/unstarted.tar
	echo text >outer/README
	refused "unfinished download" outer --extract
}

@test "sound tars bake, with any blocking factor, joined, and with zeros as their last member" {
	local factor
	make_six 10000
	for factor in 37 100 1000; do
		tar -b $factor -cf data.tar data
		unpacks_to_data data.tar
	done
	tar -cf data.tar data/f[1-3]
	tar -cf more.tar data/f[4-6]
	tar -Af data.tar more.tar
	unpacks_to_data - <data.tar
	truncate -s 1M data/zeros
	for factor in 1 7 20 126 128 2048; do
		tar -b $factor -cf one.tar data/f[1-3] data/zeros
		tar -b $factor -cf two.tar data/f[4-6] data/zeros
		unpacks_to_data - < <(cat one.tar two.tar)
		refute_contains "$SAID" warning
	done
}

@test "joined compressed streams whose rest is zeros are refused, but padding is not" {
	local codec
	need zstd xz bzip2 lz4 bsdtar
	make_six 100000
	for codec in gzip zstd xz bzip2 lz4; do
		"$codec" -c <data/f1 >rows.gz
		truncate -s 200001 rows.gz
		refused "unfinished download" rows.gz
	done
	unpacks_to_data - < <(bsdtar -czf - data)
	unpacks_to_data - < <(bsdtar -b 256 -czf - data)
}

@test "a zip or 7z whose rest is zeros is refused" {
	need zip 7z
	make_six 10000
	zip -qr whole.zip data
	7z a whole.7z data >/dev/null
	unfinished whole.zip 25000 cut.zip
	refused "cut short" cut.zip
	unfinished whole.7z 25000 cut.7z
	refused damaged cut.7z
}
