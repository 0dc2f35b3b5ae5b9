#!/usr/bin/env bats
# Web servers with logins, limits and links that are not plain files.

load ../lib/common
load ../lib/web

setup_file() {
	export SITE=$BATS_FILE_TMPDIR/site
	mkdir -p "$SITE"/{many,tree}
	cd "$SITE" || return
	noise 3000000 1 >data.bin
	noise 20000000 2 >large.bin
	noise 60000000 3 >huge.bin
	seq 20000 >table.csv
	for i in {01..40}; do echo "$i" >"many/$i.csv"; done
	cp data.bin table.csv tree
	(cd tree && zip -qr ../tree.zip . && tar czf ../tree.tar.gz .)
}

setup() {
	common_setup
	need jq zip curl
	export DATABAKE_RETRY_SECONDS=3
}

serve() {
	start_standin odd_server "$SITE" "$@"
}

# The requests that are more than a look at the start.
reads() {
	requests '.range // "" | test("^bytes=0-[0-9]{1,5}$") | not'
}

@test "a login's cookie goes back to the host that set it, and to no other" {
	need nginx
	start_standin odd_server "$SITE"
	# shellcheck disable=SC2016 # nginx's variables
	start_nginx site "$SITE" '
		location = /login { add_header Set-Cookie "session=hush-value; Path=/"; return 302 $arg_to; }
		location = /away.csv { if ($cookie_session = "") { return 302 /login?to=$uri; } return 302 '"$STANDIN"'/table.csv; }
		location = /echo.csv { if ($cookie_session = "") { return 302 /login?to=$uri; } return 400 "bad $cookie_session"; }
		location / { if ($cookie_session != hush-value) { return 302 /login?to=$uri; } }'
	try_build "$WEB/many/{01..40}.csv"
	assert_baked "$SITE/many"
	assert_equal "$(grep -c ' /login' "$WEB_LOG")" 1
	try_build "$WEB/away.csv"
	assert_success
	assert_equal "$(requests .cookie)" 0
	try_build "$WEB/echo.csv"
	assert_refused 1 400
}

@test "a link that works once gives its file, with or without ranges, alone or in a list" {
	serve once plain
	try_build "$STANDIN/table.csv"
	assert_baked_file "$SITE/table.csv"
	try_build "$STANDIN/large.bin"
	assert_baked_file "$SITE/large.bin"
	serve once
	try_build "$STANDIN/tree.zip?token=hush1"
	assert_baked "$SITE/tree.zip"
	for i in {01..40}; do echo "$i.csv $STANDIN/many/$i.csv?token=hush$i"; done >links.txt
	try_build urls:links.txt
	assert_baked "$SITE/many"
	try_build "$STANDIN/data.bin?token=hush2" --sha256 "$(sha256sum </dev/null | cut -c-64)"
	assert_refused 1 "hashes to"
}

@test "a plain link that its first kilobyte uses up is called that" {
	serve once
	try_build "$STANDIN/data.bin"
	assert_refused 1 "works only once"
}

@test "a file whose validators change by themselves is read from its first byte, as one stream" {
	local habit
	for habit in now ends=2 ends=0; do
		serve "$habit"
		try_build "$STANDIN/large.bin"
		assert_baked_file "$SITE/large.bin"
		try_build "$STANDIN/tree.zip"
		assert_baked "$SITE/tree.zip"
		assert_equal "$(requests '.range // "" | test("=[1-9]")')" 0
	done
}

@test "back ends that differ only later are asked until the first one answers" {
	serve ends=3 sticky=2
	try_build "$STANDIN/large.bin"
	assert_baked_file "$SITE/large.bin"
}

@test "--jobs bounds the requests to a host" {
	local jobs
	for jobs in 1 3; do
		serve
		try_build "$STANDIN/many/{01..40}.csv" --jobs "$jobs"
		assert_baked "$SITE/many"
		assert_equal "$(curl -s "$STANDIN/peak")" "$jobs"
	done
}

@test "a refusal under load lowers the requests, and only a link that is refused alone is dead" {
	local status
	for status in 403 429 503; do
		serve cap=3 "status=$status"
		DATABAKE_RETRY_SECONDS=20 try_build "$STANDIN/many/{01..40}.csv"
		assert_baked "$SITE/many"
	done
	serve cap=3
	{ printf '%s\n' "$STANDIN"/many/{01..40}.csv && echo "$STANDIN/forbidden.csv"; } >links.txt
	try_build urls:links.txt
	assert_refused 1 "1 of 41 links" forbidden.csv
}

@test "a large file is one request, unless one stream is slow and the server does not count requests" {
	serve
	try_build "$STANDIN/huge.bin"
	assert_baked_file "$SITE/huge.bin"
	assert_equal "$(reads)" 1
	serve rate=16000000
	try_build "$STANDIN/huge.bin"
	assert_baked_file "$SITE/huge.bin"
	assert [ "$(reads)" -gt 6 ]
	serve rate=16000000 quota=1
	try_build "$STANDIN/huge.bin"
	assert_baked_file "$SITE/huge.bin"
	assert [ "$(reads)" -le 2 ]
}

@test "a dry run of a link list downloads no archive unless it is asked to" {
	serve
	printf '%s\n' "$STANDIN/tree.tar.gz" "$STANDIN/table.csv" >links.txt
	run --separate-stderr databake build urls:links.txt --extract --include '*.csv' --dry-run --json
	assert_error 0 --read-archives
	assert_equal "$(jq -c .paths <<<"$output")" '["table.csv","tree.tar.gz"]'
	assert_equal "$(requests '.range == null or .range == "bytes=0-"')" 0
	run --separate-stderr databake build urls:links.txt --extract --dry-run --read-archives --json
	assert_equal "$(jq -c .paths <<<"$output")" '["table.csv","tree/data.bin","tree/table.csv"]'
}

@test "unpacking an archive of known size shows the time left" {
	tar -C "$SITE" -cf - large.bin | gzip -1 >"$SITE/large.tar.gz"
	serve rate=3400000 plain
	run databake build "$STANDIN/large.tar.gz" -o image
	assert_success
	assert grep -qE 'baking [1-9][0-9]% of 20\.0 MB, .* left' <<<"$output"
}
