#!/usr/bin/env bats
# Web addresses and link lists, from nginx. A proxy in front of it makes the faults.

load ../lib/common
load ../lib/web

setup_file() {
	export SITE=$BATS_FILE_TMPDIR/site
	mkdir -p "$SITE"/{tree/cats,hundred,train,val,private,scripts}
	cd "$SITE" || return
	noise 5000000 1 >data.bin
	noise 40000000 2 >large.bin
	noise 3000000 3 >tree/cats/big.jpg
	echo tabby >"tree/cats/a b+c%.txt"
	: >tree/empty
	seq 20000 >table.csv
	for i in {000..099}; do echo "$i" >"hundred/part-$i.tar"; done
	echo 1 >train/labels.csv && echo 2 >val/labels.csv
	echo '<!DOCTYPE html><html><body>Please log in</body></html>' >login.html
	cp table.csv private/
	(cd tree && zip -qr ../tree.zip . && tar cf ../tree.tar . && tar czf ../tree.tar.gz .)
	find . -exec touch -d '1 hour ago' {} +
	echo 'ada:{PLAIN}hush-word' >../passwords
	if have nginx; then
		start_nginx site "$SITE" "
			location = /moved/data.bin { return 301 /data.bin; }
			location = /loop.bin { return 302 /loop.bin; }
			location = /consent.zip { return 302 /login.html; }
			location = /quota.tar { alias $SITE/login.html; }
			location = /get { alias $SITE/table.csv; default_type text/html;
				add_header Content-Disposition \"attachment; filename=x; filename*=UTF-8''..%2Fcaf%C3%A9.csv\"; }
			location /plain/ { alias $SITE/; max_ranges 0; }
			location /picky/ { alias $SITE/; if (\$http_range) { return 501; } }
			location /weak/ { alias $SITE/; etag off; }
			location /labelled/ { alias $SITE/; add_header Content-Encoding gzip; }
			location /summed/ { alias $SITE/;
				add_header Repr-Digest 'sha-256=:$(openssl sha256 -binary table.csv | base64):'; }
			location /private/ { auth_basic data; auth_basic_user_file $BATS_FILE_TMPDIR/passwords; }
			location /keyed/ { alias $SITE/; if (\$http_x_api_key != hush-key) { return 403; } }"
	fi
}

setup() {
	common_setup
	need nginx jq zip
	export DATABAKE_RETRY_SECONDS=1
}

faults() {
	start_standin web_faults "$WEB_PORT" "$@"
}

sha256_of() {
	sha256sum <"$1" | cut -d' ' -f1
}

@test "a file gives the image of its local copy: large, empty, redirected, or from a server without ranges" {
	local path
	for path in large.bin tree/empty moved/data.bin plain/large.bin picky/data.bin; do
		try_build "$WEB/$path"
		assert_baked_file "$(find "$SITE" -name "${path##*/}")"
	done
}

@test "an archive is unpacked alike with and without ranges" {
	local name
	for name in tree.zip tree.tar tree.tar.gz; do
		try_build "$WEB/$name"
		assert_baked "$SITE/$name"
		try_build "$WEB/plain/$name"
		assert_baked "$SITE/$name"
	done
}

@test "one member of a zip costs a fraction of the zip" {
	try_build "$WEB/tree.zip?few" --include '*.txt'
	assert_baked "$SITE/tree.zip" --include '*.txt'
	assert test "$(awk '/few$/ { sum += $2 } END { print sum }' "$WEB_LOG")" -lt 1500000
}

@test "Content-Disposition names the file, but not its directory" {
	mkdir want && cp "$SITE/table.csv" want/café.csv
	try_build "$WEB/get?id=7&token=hush"
	assert_baked want
}

@test "braces count and list, and what they name stays a file" {
	try_build "$WEB/hundred/part-{000..099}.tar"
	assert_baked "$SITE/hundred"
	mkdir want && cp -r "$SITE/train" "$SITE/val" want
	try_build "$WEB/{train,val}/labels.csv"
	assert_baked want
	try_build "$WEB/part-{0..99999999999}.tar"
	assert_refused 2 "more than 1,000,000"
}

@test "a gap in a brace range is named, and can be excluded" {
	try_build "$WEB/hundred/part-{000..100}.tar"
	assert_refused 1 "1 of 101" part-100.tar 404
	try_build "$WEB/hundred/part-{000..100}.tar" --exclude part-100.tar
	assert_baked "$SITE/hundred"
}

@test "--sha256 and the server's own digest are checked" {
	try_build "$WEB/large.bin" --sha256 "$(sha256_of "$SITE/large.bin")"
	assert_baked_file "$SITE/large.bin"
	try_build "$WEB/tree.zip" --sha256 "$(sha256_of "$SITE/large.bin")"
	assert_refused 1 "$(sha256_of "$SITE/tree.zip")"
	try_build "$WEB/summed/table.csv"
	assert_baked "$SITE/table.csv"
	try_build "$WEB/summed/data.bin"
	assert_refused 1 "$(sha256_of "$SITE/table.csv")"
	try_build "$WEB/data.bin" --sha256 abc
	assert_refused 2 "64 hex digits"
	try_build "$WEB/{a,b}" --sha256 "$(sha256_of "$SITE/data.bin")"
	assert_refused 2 "one file"
}

@test "a CRC of the whole file is checked across ranges, and a range's own MD5 is not taken for one" {
	need xz
	local crc
	mkdir own
	noise 9000000 4 >own/file.bin
	# OSS and xz use the same CRC.
	xz --check=crc64 --lzma2=preset=0,dict=4KiB <own/file.bin >file.xz
	crc=$(printf %u "0x$(xz --robot --list -vv file.xz | awk '$1 == "block" { print $11 }')")
	start_nginx own "$PWD/own" "
		location /crc/ { alias $PWD/own/; add_header x-oss-hash-crc64ecma $crc; }
		location /md5/ { alias $PWD/own/; add_header Content-MD5 $(head -c 1024 own/file.bin | openssl md5 -binary | base64); }"
	try_build "$WEB/crc/file.bin"
	assert_baked_file own/file.bin
	try_build "$WEB/md5/file.bin"
	assert_success
	noise 9000000 5 >own/file.bin
	try_build "$WEB/crc/file.bin"
	assert_refused 1 CRC-64
}

@test "a login comes from netrc, the address or --header" {
	try_build "$WEB/private/table.csv"
	assert_refused 1 401 .netrc
	try_build "http://ada:hush-word@127.0.0.1:$WEB_PORT/private/table.csv"
	assert_baked "$SITE/table.csv"
	echo "machine 127.0.0.1 login ada password hush-word" >~/.netrc
	try_build "$WEB/private/table.csv"
	assert_baked "$SITE/table.csv"
	try_build "$WEB/keyed/table.csv" --header "X-Api-Key: hush-key"
	assert_baked "$SITE/table.csv"
	try_build "$WEB/table.csv" --header $'X-Api-Key: hush\r\nX-Other: 1'
	assert_refused 2 "line break"
}

@test "netrc is read however it was saved, gives a named user's password, and is left alone by --anonymous" {
	printf 'machine 127.0.0.1 login bob password hush-no\r\nmachine 127.0.0.1 user ada password hush-word' |
		iconv -f UTF-8 -t UTF-16 >~/.netrc
	try_build "http://ada@127.0.0.1:$WEB_PORT/private/table.csv"
	assert_baked "$SITE/table.csv"
	printf 'machine\xc2\xa0127.0.0.1 user ada password hush-word' >pasted
	NETRC=pasted try_build "$WEB/private/table.csv"
	assert_refused 1 "pasted: it has a no-break space"
	faults
	try_build "$STANDIN/table.csv" --anonymous
	assert_success
	assert_equal "$(requests .authorization)" 0
}

@test "a proxy that is mistyped or refuses is named, without its password" {
	http_proxy="http://ada:hush#word@127.0.0.1:$WEB_PORT" try_build "$WEB/table.csv"
	assert_refused 1 "proxy's URL" %23
	https_proxy="http://ada:hush@127.0.0.1:$WEB_PORT" try_build "https://127.0.0.1:$WEB_PORT/table.csv"
	assert_refused 1 "the proxy refused"
}

@test "a header that is folded over two lines is read whole" {
	faults fold
	seq 20000 >folded.csv
	try_build "$STANDIN/table.csv"
	assert_baked folded.csv
}

@test "a signed link that expires is fetched anew, and no login follows it to the other host" {
	faults once cut=2000000
	local cdn_log=$STANDIN_LOG
	faults sign="$STANDIN_PORT"
	echo "machine 127.0.0.1 login ada password hush-word" >~/.netrc
	try_build "$STANDIN/data.bin" --header "X-Api-Key: hush-key" --header "Cookie: hush"
	assert_baked "$SITE/data.bin"
	assert_equal "$(requests '.authorization and .cookie and .["x-api-key"] | not')" 0
	assert_equal "$(requests '.authorization or .cookie or .["x-api-key"]' "$cdn_log")" 0
	assert test "$(requests true "$cdn_log")" -ge 5
}

@test "a private authority is trusted only when it is named" {
	start_tls_nginx "$SITE"
	try_build "$WEB/data.bin"
	assert_refused 1 certificate --ca-file
	try_build "$WEB/data.bin" --ca-file ca.pem
	assert_baked "$SITE/data.bin"
	SSL_CERT_FILE=ca.pem try_build "$WEB/hundred/part-{000..099}.tar"
	assert_baked "$SITE/hundred"
}

@test "http_proxy is used, unless no_proxy names the host" {
	faults
	http_proxy=$STANDIN no_proxy=127.0.0.1 try_build "$WEB/table.csv"
	assert_success
	assert_equal "$(requests true)" 0
	http_proxy=$STANDIN try_build "http://127.0.0.1:$(free_port)/table.csv"
	assert_baked "$SITE/table.csv"
}

@test "a connection that is cut every MiB is resumed" {
	faults cut=1048576
	try_build "$STANDIN/data.bin"
	assert_baked "$SITE/data.bin"
	try_build "$STANDIN/tree.tar.gz"
	assert_baked "$SITE/tree.tar.gz"
	try_build "$STANDIN/plain/data.bin"
	assert_refused 1 data.bin
}

@test "429 and 503 are waited out, with and without Retry-After" {
	faults busy=503
	try_build "$STANDIN/table.csv"
	assert_baked "$SITE/table.csv"
	faults busy=429
	try_build "$STANDIN/table.csv"
	assert_baked "$SITE/table.csv"
	faults busy=429 wait=1
	try_build "$STANDIN/table.csv"
	assert_baked "$SITE/table.csv"
	assert_error 0 "trying again in 1."
}

@test "a web page never passes for the data" {
	try_build "$WEB/quota.tar"
	assert_refused 1 "HTML page" quota.tar
	try_build "$WEB/consent.zip"
	assert_refused 1 "HTML page" consent.zip
	faults chunked page
	try_build "$STANDIN/table.csv"
	assert_refused 1 "HTML page"
	try_build "$WEB/login.html" --allow-html
	assert_baked "$SITE/login.html"
}

@test "gzip in transit is undone, and a stored .gz is left alone" {
	faults encode=gzip
	try_build "$STANDIN/table.csv"
	assert_baked "$SITE/table.csv"
	try_build "$STANDIN/tree.tar.gz" --no-unpack
	assert_baked "$SITE/tree.tar.gz" --no-unpack
	try_build "$WEB/labelled/tree.tar.gz" --no-unpack
	assert_baked "$SITE/tree.tar.gz" --no-unpack
	faults encode=br
	try_build "$STANDIN/table.csv"
	assert_refused 1 "br encoding"
}

@test "a server without lengths works, and a cut does not go unremarked" {
	faults chunked
	try_build "$STANDIN/data.bin"
	assert_baked "$SITE/data.bin"
	try_build "$STANDIN/tree.zip"
	assert_baked "$SITE/tree.zip"
	faults unframed
	try_build "$STANDIN/data.bin"
	assert_baked "$SITE/data.bin"
	assert_error 0 "gives no length"
	faults unframed cut=1048576
	try_build "$STANDIN/data.bin" --sha256 "$(sha256_of "$SITE/data.bin")"
	assert_refused 1 "hashes to"
}

@test "a body that only the connection ends gets its warning over TLS too" {
	local port
	port=$(free_port)
	start_tls_nginx "$SITE"
	echo text >plain.txt
	start_server old "$port" openssl s_server -quiet -WWW -accept "127.0.0.1:$port" -cert ca.pem -key key.pem
	try_build "https://127.0.0.1:$port/plain.txt" --ca-file ca.pem
	assert_baked plain.txt
	assert_error 0 "gives no length"
}

@test "a file without validators is resumed only if its start is the same" {
	faults chunked stumble
	try_build "$STANDIN/table.csv" --no-unpack
	assert_baked "$SITE/table.csv"
	assert_error 0 "trying again"
	faults chunked stumble=anew
	try_build "$STANDIN/table.csv" --no-unpack
	assert_refused 1 table.csv changed
}

@test "a weak ETag does not vouch for the start of a file that is sent again" {
	faults chunked weak stumble
	try_build "$STANDIN/table.csv" --no-unpack
	assert_baked "$SITE/table.csv"
	assert_error 0 "trying again"
	faults chunked weak stumble=anew
	try_build "$STANDIN/table.csv" --no-unpack
	assert_refused 1 table.csv changed
}

@test "a weak ETag shows a change where nothing else does" {
	echo old >"$SITE/weakly.txt" && touch -d '1 hour ago' "$SITE/weakly.txt"
	faults weak "then=echo new >$SITE/weakly.txt"
	try_build "$STANDIN/weakly.txt"
	assert_refused 1 weakly changed
}

@test "a file that is replaced during the build is an error, with or without an ETag" {
	local place
	for place in "" /weak; do
		echo old >"$SITE/changing.txt" && touch -d '1 hour ago' "$SITE/changing.txt"
		faults "then=echo new >$SITE/changing.txt"
		try_build "$STANDIN$place/changing.txt"
		assert_refused 1 changing changed
	done
}

@test "a rebuild sees new content behind the same size and time" {
	local place
	# However slowly this test runs, the file stays too young for its ETag to be trusted.
	touch -d '1 hour' stamp
	for place in "" /weak; do
		echo old >"$SITE/quick" && touch -r stamp "$SITE/quick"
		databake build -q -o kept "$WEB$place/quick"
		echo new >"$SITE/quick" && touch -r stamp "$SITE/quick"
		run --separate-stderr databake build -o kept "$WEB$place/quick"
		assert_baked "$SITE/quick"
	done
}

@test "a rebuild fetches only the probes of files with a settled ETag, whatever their signature" {
	databake build -q -o kept "$WEB/data.bin?Signature=0123456789abcdef0001"
	run --separate-stderr databake build -o kept --json "$WEB/data.bin?Signature=0123456789abcdef0001"
	assert_equal "$(jq -c '[.reused_layers, .fetched_bytes < 100000]' <<<"$output")" "[1,true]"
	run --separate-stderr databake build -o kept --json "$WEB/data.bin?Signature=0123456789abcdef0002"
	assert_equal "$(jq -c '[.reused_layers, .fetched_bytes < 100000]' <<<"$output")" "[1,true]"
}

@test "a lock notices a change that only a young ETag or Last-Modified shows" {
	local place
	for place in "" /weak; do
		rm -f databake.lock
		echo old >"$SITE/locked-1" && touch -d '1 hour' "$SITE/locked-1"
		echo "sources: [{from: '$WEB$place/locked-{1..1}'}]" >databake.yaml
		try_build -f databake.yaml
		try_build -f databake.yaml --locked
		assert_baked "$SITE/locked-1"
		echo new >"$SITE/locked-1"
		try_build -f databake.yaml --locked
		assert_refused 1 databake.lock
	done
}

@test "an address that leads nowhere says why" {
	try_build "$WEB/absent.zip?Signature=hush"
	assert_refused 1 absent.zip 404
	try_build "$WEB/loop.bin"
	assert_refused 1 redirect
	try_build "http://127.0.0.1:$(free_port)/data.bin"
	assert_refused 1 onnect
}

@test "a link list may be bare, or have columns as SA-1B and spreadsheets write them" {
	printf "$WEB/hundred/part-%s.tar\n" {000..099} 007 >bare.txt
	try_build urls:bare.txt
	assert_baked "$SITE/hundred"
	mkdir -p want/sub && cp "$SITE/table.csv" "want/sub/a, b.csv" && cp "$SITE/data.bin" want/sa_000000.tar
	printf 'file_name\tcdn_link\nsa_000000.tar\t%s\nsub/a, b.csv\t%s\n' "$WEB/data.bin?oe=hush" "$WEB/get" >sa1b.txt
	try_build urls:sa1b.txt
	assert_baked want
	printf 'My links\r\n\r\nURL;Size;File Name;SHA-256\r\n%s;5 MB;sa_000000.tar;%s\r\n%s;;"sub/a, b.csv"\r\n' \
		"$WEB/data.bin" "$(sha256_of "$SITE/data.bin")" "$WEB/table.csv" | iconv -t UTF-16 >sheet.csv
	try_build urls:sheet.csv
	assert_baked want
	for separator in ' ' ',' ';'; do
		echo "$WEB/table.csv?dl=1$separator$(sha256_of "$SITE/data.bin")" >wrong.txt
		try_build urls:wrong.txt
		assert_refused 1 table.csv "hashes to"
	done
	echo "$WEB/table.csv,mine.csv" >unsure.txt
	try_build urls:unsure.txt
	assert_refused 1 "line 1" "header row"
}

@test "a link that ends in a comma and a hash needs quotes, and never splits the other links" {
	local odd
	odd="$WEB/table.csv?ids=1,$(sha256_of "$SITE/data.bin")"
	printf '%s\n' url "$odd" >headed.txt
	try_build urls:headed.txt
	assert_refused 1 "line 2" "put quotes"
	printf '%s\n' url "\"$odd\"" >quoted.txt
	try_build urls:quoted.txt
	assert_baked "$SITE/table.csv"
	printf '%s\n' "$odd" "$WEB/data.bin?size=1,2" >bare.txt
	try_build urls:bare.txt
	assert_refused 1 "line 2" "header row"
}

@test "a link list in a legacy encoding is refused, so that no name is garbled" {
	printf 'name,url\ncafé.csv,%s\n' "$WEB/table.csv" | iconv -f UTF-8 -t CP1252 >links.csv
	try_build urls:links.csv
	assert_refused 1 "line 2" "save the list as UTF-8"
}

@test "every dead link is named before any data is read" {
	printf "$WEB/hundred/part-%s.tar?listed\n" {000..009} x {011..049} y {051..098} z >links.txt
	try_build urls:links.txt
	assert_refused 1 "3 of 100" "line 11" part-x.tar "line 51" part-y.tar "line 100" part-z.tar
	assert_equal "$(grep -c 'listed$' "$WEB_LOG")" 101
	printf "$WEB/gone-%s.tar\n" {10..49} >links.txt
	try_build urls:links.txt
	assert_refused 1 gone-{10..49}.tar
}

@test "listed links that expire during the build end it with advice" {
	faults expired
	echo "$STANDIN/data.bin?Expires=1&Signature=hush" >links.txt
	try_build urls:links.txt
	assert_refused 1 data.bin 403 "fresh ones"
}

@test "a list that would lose or misplace a file is refused" {
	printf '%s\n' "$WEB/train/labels.csv" "$WEB/val/labels.csv" >links.txt
	try_build urls:links.txt
	assert_refused 1 "lines 1 and 2" labels.csv
	printf '%s\n' "example.org/first.tar" "$WEB/data.bin" >links.txt
	try_build urls:links.txt
	assert_refused 1 "line 1"
	printf '%s\n' name,url "a.bin,$WEB/data.bin" b.bin, >links.txt
	try_build urls:links.txt
	assert_refused 1 "line 3"
	printf '%s\n' name,url "../a.bin,$WEB/data.bin" >links.txt
	try_build urls:links.txt
	assert_refused 1 ../a.bin
	echo "# nothing yet" >links.txt
	try_build urls:links.txt
	assert_refused 1 "no links"
}
