#!/usr/bin/env bats
# What a web server's replies are trusted for: reuse, locks, and being the file that was asked for.

load ../lib/common
load ../lib/web

# The twins have one size and time, so nginx gives them one ETag. They differ only in the middle.
setup_file() {
	export SITE=$BATS_FILE_TMPDIR/site
	mkdir -p "$SITE/labelled"
	cd "$SITE" || return
	for i in 1 2; do { noise 50000 1 && echo "$i" && noise 50000 2; } >"$i.bin"; done
	seq 2000 >t.csv
	find . -exec touch -d 2024-01-01 {} +
	# shellcheck disable=SC2016
	! have nginx || start_nginx site "$SITE" '
		location = /id/data.bin { try_files /$arg_id.bin =404; }
		location = /token/data.bin { try_files /$arg_token.bin =404; }
		location = /header/data.bin { try_files /$http_x_split.bin =404; }
		location = /latest/data.bin {
			if (-f $document_root/flip) { return 302 /id/data.bin?id=2; }
			return 302 /id/data.bin?id=1;
		}
		location = /signing/data.bin { return 302 /1.bin?X-Amz-Date=$msec&X-Amz-Signature=$request_id; }
		location = /ticket/data.bin { return 302 /1.bin?t=$request_id; }
		location = /model.pt { return 302 /wrapped/model.pt.zip; }
		location /html/ { alias '"$SITE"'/labelled/; default_type text/html; }
		location /plain/ { alias '"$SITE"'/labelled/; types { } }'
}

setup() {
	common_setup
	need nginx jq zip
	export DATABAKE_RETRY_SECONDS=1
	rm -f "$SITE/flip"
}

# rebuild ARGUMENT...: builds into ./kept, and prints how many layers were reused without being fetched.
rebuild() {
	databake build -q -o kept --json "$@" | jq 'if .fetched_bytes < 50000 then .reused_layers else 0 end'
}

assert_holds() {
	databake cat oci:kept data.bin | assert cmp - "$SITE/$1.bin"
}

@test "a rebuild tells files apart by query, token, header and redirect, though they share an ETag" {
	local i
	for i in 1 2; do
		rebuild "$WEB/id/data.bin?id=$i&token=t&X-Amz-Signature=s"
		assert_holds "$i"
	done
	for i in 1 2; do
		rebuild "$WEB/token/data.bin?token=$i"
		assert_holds "$i"
	done
	for i in 1 2; do
		rebuild "$WEB/header/data.bin" --header "X-Split: $i"
		assert_holds "$i"
	done
	for i in 1 2; do
		rebuild "$WEB/latest/data.bin"
		assert_holds "$i"
		touch "$SITE/flip"
	done
}

@test "a link that is signed anew is reused, also behind a redirect" {
	local query
	rebuild "$WEB/id/data.bin?id=1"
	for query in 'X-Amz-Credential=a&X-Amz-Date=b&X-Amz-Security-Token=c&X-Amz-Signature=d' \
		'Policy=a&Signature=b&Key-Pair-Id=c' 'sv=a&se=b&sp=r&sig=c' 'OSSAccessKeyId=a&Expires=1&Signature=b'; do
		assert_equal "$(rebuild "$WEB/id/data.bin?id=1&$query")" 1
	done
	rebuild "$WEB/signing/data.bin"
	assert_equal "$(rebuild "$WEB/signing/data.bin")" 1
}

@test "a redirect that moves on during the build does not swap the file" {
	start_standin web_faults "$WEB_PORT" "then=touch $SITE/flip"
	# As a proxy, it also sees the requests that follow the redirect.
	http_proxy=$STANDIN rebuild "$WEB/latest/data.bin"
	assert test -e "$SITE/flip"
	assert_holds 1
}

@test "a lock notices another query, header or redirect, but not a new signature, ticket or login" {
	# shellcheck disable=SC2016
	printf '%s\n' sources: "- {from: '$WEB"'/id/data.bin?id=${ID}&Signature=${SIGNATURE}'"', into: a}" \
		"- {from: '$WEB/header/data.bin', header: {X-Split: '"'${SPLIT}'"', Cookie: '"'${SIGNATURE}'"'}, into: b}" \
		"- {from: '$WEB/latest/data.bin', into: c}" "- {from: '$WEB/ticket/data.bin', into: d}" >databake.yaml
	export ID=1 SPLIT=1 SIGNATURE=hushHUSHhushHUSHhush1
	try_build
	SIGNATURE=hushHUSHhushHUSHhush2 try_build --locked
	assert_success
	ID=2 try_build --locked
	assert_refused 1 /id/data.bin
	SPLIT=2 try_build --locked
	assert_refused 1 /header/data.bin
	touch "$SITE/flip"
	try_build --locked
	assert_refused 1 /latest/data.bin
}

@test "--locked does not vouch for a file that its server says nothing of" {
	start_standin web_faults "$WEB_PORT" chunked
	echo "sources: ['$STANDIN/1.bin']" >databake.yaml
	try_build
	assert_success
	try_build --locked
	assert_refused 1 1.bin sha256
	echo "sources: [{from: '$STANDIN/1.bin', sha256: $(sha256sum <"$SITE/1.bin" | cut -c-64)}]" >databake.yaml
	try_build
	try_build --locked
	assert_success
}

@test "an empty file that is filled after the listing is an error" {
	: >"$SITE/late"
	# The empty file is listed first. Reading the start of the second, to tell an archive, then fills it.
	start_standin web_faults "$WEB_PORT" "then=echo text >$SITE/late"
	try_build "$WEB/late" "$STANDIN/t.csv"
	assert_refused 1 late changed
}

@test "a web page is refused under any name and type, alone or in a list, unless it is asked for" {
	local name page place
	page='<!DOCTYPE html><html><body>Sign in</body></html>'
	for name in a.xhtml a.php a.aspx a.html a a.xml; do echo "$page" >"$SITE/labelled/$name"; done
	printf '<?xml version="1.0"?>\n<html xmlns="http://www.w3.org/1999/xhtml"></html>' >"$SITE/labelled/b.xhtml"
	printf '%3000s<!-- %3000s -->%s' "" "" "$page" >"$SITE/labelled/c.jsp"
	iconv -t UTF-16 <<<"$page" >"$SITE/labelled/d.csv"
	echo '<script>location = "/login"</script>' >"$SITE/labelled/e.bin"
	echo '<h1>Quota exceeded</h1>' >"$SITE/labelled/f.csv"
	for place in html plain; do
		for name in a.xhtml a.php a.aspx a.html a a.xml b.xhtml c.jsp d.csv e.bin f.csv; do
			try_build "$WEB/$place/$name"
			assert_refused 1 "HTML page" --allow-html
		done
	done
	printf "$WEB/%s\n" t.csv html/a.html >links.txt
	try_build urls:links.txt
	assert_refused 1 "line 2" "HTML page" --allow-html
	mkdir want && cp "$SITE/t.csv" "$SITE/labelled/a.html" want
	try_build urls:links.txt --allow-html
	assert_baked want
}

@test "XML, SVG, Markdown and tagged text are data, even when they are labelled as HTML" {
	mkdir want
	printf '<?xml version="1.0"?>\n<!-- <html> %3000s -->\n<table><tr/></table>' "" >want/export.php
	echo '<svg xmlns="http://www.w3.org/2000/svg"><title>x</title></svg>' >want/drawing
	echo '<!DOCTYPE svg PUBLIC "-//W3C//DTD SVG 1.1//EN" "svg11.dtd"><svg/>' >want/a.svg
	echo '<div align="center">A dataset</div>' >want/README.md
	echo '<s> a sentence </s>' >want/train.txt
	echo '<http://example.org/a> <http://example.org/b> "c" .' >want/graph.nt
	echo '{"page": "<html></html>"}' >want/crawl.jsonl
	cp want/* "$SITE/labelled"
	(cd want && printf "$WEB/html/%s\n" *) >links.txt
	try_build urls:links.txt
	assert_baked want
}

@test "data that only starts with a tag, or has pages in its cells, is no page" {
	mkdir want
	echo '<p>Great movie</p>,positive' >want/reviews.csv
	echo '<h1>Great movie</h1>,positive' >want/headings.csv
	echo '<title>Anarchism</title>' >want/titles.txt
	echo '<base> 0' >want/vocab.txt
	printf '<b>\t0\n<html>\t1\n' >want/vocab.tsv
	printf '<DOC>\n<html><body>One</body></html>\n</DOC>\n' >want/corpus.trec
	printf 'id,page\n1,"\n<!DOCTYPE html>\n<html></html>"\n' >want/pages.csv
	cp want/* "$SITE/labelled"
	(cd want && printf "$WEB/plain/%s\n" * && echo "$WEB/html/pages.csv") | grep -v plain/pages >links.txt
	try_build urls:links.txt
	assert_baked want
}

@test "a page is refused after a style sheet or a PHP warning" {
	local name page='<html><body>Sign in</body></html>'
	printf '<style>%3000s</style>%s' "" "$page" >"$SITE/labelled/styled.bin"
	printf '<br /><b>Warning</b>: no such key<br />\n<!DOCTYPE html>%s' "$page" >"$SITE/labelled/warned.pkl"
	printf 'Warning: Undefined array key "id" on line 3\n%s' "$page" >"$SITE/labelled/warned.csv"
	for name in plain/styled.bin plain/warned.pkl html/warned.csv; do
		try_build "$WEB/$name"
		assert_refused 1 "HTML page"
	done
}

@test "a page that comes only after the listing is refused, though the headers stay the same" {
	seq 2000 >"$SITE/labelled/late.csv"
	start_standin web_faults "$WEB_PORT" chunked page
	try_build "$STANDIN/html/late.csv" --no-unpack
	assert_refused 1 "HTML page"
}

@test "a listed file that arrives in an archive gets its true name, and formats that are zips keep theirs" {
	mkdir -p want "$SITE/wrapped"
	(cd "$SITE" && zip -q wrapped/model.pt.zip t.csv)
	for name in a.csv.zip b.npz c.bin d.xlsx model.pt.zip; do cp "$SITE/wrapped/model.pt.zip" "want/$name"; done
	gzip <"$SITE/t.csv" | tee want/e.json.gz want/f.tar >want/g.csv.gz
	for name in a.csv e.json; do cp want/"$name".* "$SITE/wrapped/$name"; done
	cp want/{b.npz,c.bin,d.xlsx,f.tar,g.csv.gz} "$SITE/wrapped"
	printf "$WEB/%s\n" model.pt wrapped/{a.csv,b.npz,c.bin,d.xlsx,e.json,f.tar,g.csv.gz} >links.txt
	try_build urls:links.txt
	assert_baked want
	assert_error 0 "a.csv as a.csv.zip" "e.json as e.json.gz"
	try_build urls:links.txt --include '*.csv'
	assert_refused 1 a.csv.zip filters
}

@test "a cut that looks like the end of a file is found and mended" {
	start_standin web_faults "$WEB_PORT" unframed stumble
	try_build "$STANDIN/1.bin" --no-unpack
	assert_baked "$SITE/1.bin"
}

@test "a file with only a weak ETag is not pieced together from two versions by ranges" {
	start_standin web_faults "$WEB_PORT" weak stumble
	try_build "$STANDIN/1.bin" --no-unpack
	assert_baked "$SITE/1.bin"
	start_standin web_faults "$WEB_PORT" weak stumble=anew
	try_build "$STANDIN/1.bin" --no-unpack
	assert_refused 1 1.bin changed
}

@test "a large file that was only just written gives the digest that a later build gives" {
	local first
	noise 9000000 3 >"$SITE/fresh.bin"
	first=$(digest_of "$WEB/fresh.bin")
	sleep 2
	assert_equal "$(digest_of "$WEB/fresh.bin")" "$first"
}

@test "who asks for a large file does not change the digest, but a header that may pick the file does" {
	local first
	noise 9000000 3 >"$SITE/large.bin"
	touch -d 2024-01-01 "$SITE/large.bin"
	first=$(digest_of "$WEB/large.bin")
	assert_equal "$(digest_of "$WEB/large.bin" --header 'Authorization: Bearer a' --header 'X-Api-Key: b' \
		--header 'User-Agent: c')" "$first"
	assert_equal "$(digest_of "http://alice:hush@${WEB#http://}/large.bin")" "$first"
	refute test "$(digest_of "$WEB/large.bin" --header 'X-Dataset-Key: a')" = "$first"
}
