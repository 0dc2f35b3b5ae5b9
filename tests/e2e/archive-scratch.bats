#!/usr/bin/env bats
# How much scratch and how many requests an archive costs.

load ../lib/common
load ../lib/archives
load ../lib/proxy
load ../lib/web

# with_scratch SIZE ARGUMENT...: a build whose scratch is a filesystem of that size.
with_scratch() {
	mkdir -p scratch
	# shellcheck disable=SC2016
	unshare --mount bash -c 'mount -t tmpfs -o "size=$1" none scratch && exec "${@:2}"' - "$1" \
		databake build -q --scratch scratch -o layout "${@:2}"
}

make_site() {
	mkdir data site
	python3 -c 'import random
random.seed(1)
for i in range(3000): open(f"data/{i}.jpg", "wb").write(random.randbytes(3000 if i % 1000 else 3000000))'
	tar -cf site/data.tar data
	zip -qr site/data.zip data
}

@test "plain tar and zip need no scratch and few requests, from a file or from nginx" {
	need_root
	need zip nginx
	make_site
	start_nginx web "$PWD/site"
	for file in data.tar data.zip; do
		unpacks_to_data "site/$file" --layer-size 8M
		: >"$WEB_LOG"
		for source in "site/$file" "$WEB/$file"; do
			rm -rf layout
			run with_scratch 4k "$source" --layer-size 8M
			assert_success
			assert_equal "${output##*:}" "$DIGEST"
		done
		assert [ "$(wc -l <"$WEB_LOG")" -lt 60 ]
	done
}

@test "a server without ranges gives the same image through scratch" {
	need_root
	need zip nginx
	make_site
	start_nginx web "$PWD/site" "max_ranges 0;"
	for file in data.tar data.zip; do
		unpack "site/$file" --layer-size 8M
		local want=$DIGEST
		unpack "$WEB/$file" --layer-size 8M
		assert_equal "$DIGEST" "$want"
	done
	rm -rf layout
	run with_scratch 4k "$WEB/data.zip"
	assert_error 1 --scratch
}

@test "a 7z on a server, whole or in volumes, is read with and without ranges" {
	need 7z nginx
	make_data
	7z a -snl -v200k site/data.7z data >/dev/null
	cat site/data.7z.* >site/data.7z
	start_nginx web "$PWD/site" "location /plain/ { alias $PWD/site/; max_ranges 0; }"
	for folder in "$WEB" "$WEB/plain"; do
		unpacks_to_data "$folder/data.7z"
		unpacks_to_data "$folder/data.7z.001" "$folder/data.7z.002"
	done
}

@test "--sha256 covers an archive that is read by ranges" {
	need nginx
	mkdir site
	start_nginx web "$PWD/site"
	for file in in.tar in.zip in.tgz; do
		make_archive "site/$file" a=1
		unpack "$WEB/$file" --sha256 "$(sha256sum <"site/$file" | cut -c-64)"
		assert_files a=1
		refused "hashes to" "$WEB/$file" --sha256 "$(sha256sum </dev/null | cut -c-64)"
	done
}

@test "a tar that is replaced after --sha256 has passed it is an error, with or without an ETag" {
	need nginx
	mkdir site
	noise 2000000 1 >data
	tar -cf site/data.tar data
	touch -d '1 hour ago' site/data.tar
	start_nginx web "$PWD/site" "location /weak/ { alias $PWD/site/; etag off; }"
	# The pass that hashes starts at byte 0. The member is fetched after it.
	local later='header=^Range:.bytes=[1-9] do=corrupt'
	start_proxy "127.0.0.1:$WEB_PORT" --rule "path=weak $later 'set=Last-Modified: Fri, 01 Jan 2100 00:00:00 GMT'" \
		--rule "$later 'set=ETag: \"new\"'"
	for path in data.tar weak/data.tar; do
		refused changed "http://$PROXY/$path" --sha256 "$(sha256sum <site/data.tar | cut -c 1-64)"
	done
}

@test "a 2 GB stream is baked with 200 MB of scratch" {
	need_root
	run with_scratch 200000000 - --jobs 4 --json < <(python3 -c 'import sys, tarfile
content = bytes(1000 * 1024)
for i in range(2000):
    info = tarfile.TarInfo(f"{i}.bin")
    info.size = len(content)
    sys.stdout.buffer.writelines([info.tobuf(), content])
sys.stdout.buffer.write(bytes(1024))')
	rm -rf layout
	assert_success
	assert_equal "$(jq -c '[.files, .bytes]' <<<"$output")" "[2000,2048000000]"
}
