#!/usr/bin/env bats
# Where --header may go, and what may be shown or stored of an address. Every secret here holds "hush".

load ../lib/common
load ../lib/web

setup_file() {
	export SITE=$BATS_FILE_TMPDIR/site
	mkdir -p "$SITE"
	echo 1 >"$SITE/a.csv" && echo 2 >"$SITE/b.csv"
	# shellcheck disable=SC2016
	! have nginx || start_nginx site "$SITE" '
		location ~ ^/a.csv. { try_files /a.csv =404; }
		location /hush-path/ { return 403 "no access to $request_uri"; }
		location /hush-name { try_files /a.csv =404; }
		location = /path { return 302 /hush-path/a.csv?hush-query; }
		location = /folder/ { return 302 /hush-name; }
		location = /dead { return 302 http://hush-user:hush@127.0.0.1:1/hush-path; }
		location = /other { return 302 ftp://hush-user:hush@127.0.0.1:1/hush-path; }
		location = /broken { return 302 http://hush-user:hush/word@127.0.0.1:1/; }
		location = /named { add_header Content-Disposition "attachment; filename=$request_uri"; try_files /a.csv =404; }
		location = /echo { return 403 "key $arg_key and $http_x_key are wrong for $scheme://$host$request_uri"; }'
}

setup() {
	common_setup
	need nginx jq
	export DATABAKE_RETRY_SECONDS=0.01 AWS_EC2_METADATA_DISABLED=true
	HOST=127.0.0.1:$WEB_PORT
}

# Fails, saying something, but nothing secret.
keeps_quiet() {
	run databake -v "$@"
	[[ $status != 0 && -n $output && $output != *hush* ]] || fail_with_run "for: $*"
}

# Two servers that log their requests: $ONE in $ONE_LOG, and $STANDIN.
two_servers() {
	start_standin web_faults "$WEB_PORT"
	ONE=$STANDIN ONE_LOG=$STANDIN_LOG
	start_standin web_faults "$WEB_PORT"
}

assert_key_went_to_one() {
	assert_success || return
	assert_equal "$(requests '.["x-key"] | not' "$ONE_LOG") $(requests '.["x-key"]')" "0 0"
}

@test "a credential for sources on several hosts is a question, asked before any request" {
	local other
	two_servers
	printf '%s\n' "$ONE/a.csv" "$STANDIN/b.csv" >both.txt
	echo "$STANDIN/b.csv" >other.txt
	for other in "$STANDIN/b.csv" urls:other.txt "git+$STANDIN/set.git" hf://datasets/a/b s3://bucket/key; do
		HF_ENDPOINT=$STANDIN AWS_ENDPOINT_URL=$STANDIN try_build "$ONE/a.csv" "$other" --header "X-Key: hush"
		assert_refused 2 "which server is --header X-Key for?" "--header-host $ONE"
	done
	for other in urls:both.txt "http://127.0.0.1:{${ONE##*:},$STANDIN_PORT}/a.csv"; do
		try_build "$other" --header "Cookie: hush"
		assert_refused 2 "which server" "$ONE" "$STANDIN"
	done
	try_build urls:<(cat both.txt) --header "Cookie: hush"
	assert_refused 2 "which server"
	try_build urls:both.txt --header "Cookie: hush" --header-host example.invalid
	assert_refused 2 "none of the sources' servers"
	assert_equal "$(requests true "$ONE_LOG") $(requests true)" "0 0"
}

@test "--header-host, or a recipe's own header, sends a credential to one host" {
	two_servers
	printf '%s\n' "$STANDIN/b.csv" "$ONE/a.csv" >both.txt
	try_build urls:both.txt --header "X-Key: hush" --header-host "${ONE#http://}"
	assert_key_went_to_one
	try_build "$STANDIN/b.csv" "$ONE/a.csv" --header "X-Key: hush" --header-host "$ONE"
	assert_key_went_to_one
	echo "sources: ['$STANDIN/b.csv', {from: '$ONE/a.csv', header: {X-Key: hush}}]" >databake.yaml
	try_build
	assert_key_went_to_one
}

@test "a credential for one host, and a header that is none, need no answer" {
	two_servers
	try_build "$ONE/a.csv" "$ONE/b.csv" "$SITE/b.csv" --header "X-Key: hush"
	assert_success
	assert_equal "$(requests '.["x-key"] | not' "$ONE_LOG")" 0
	try_build "$ONE/a.csv" "$STANDIN/b.csv" --header "User-Agent: mine"
	assert_success
	assert_equal "$(requests '.["user-agent"] != "mine"')" 0
}

@test "netrc's default login does not go to every host of a list" {
	two_servers
	echo "default login ada password hush" >~/.netrc
	printf '%s\n' "$ONE/a.csv" "$STANDIN/b.csv" >links.txt
	try_build urls:links.txt
	assert_success
	assert_equal "$(requests .authorization "$ONE_LOG") $(requests .authorization)" "0 0"
	printf '%s\n' "$STANDIN/a.csv" "$STANDIN/b.csv" >links.txt
	try_build urls:links.txt
	assert_not_equal "$(requests .authorization)" 0
}

# Prints what may follow a scheme. No name in these is looked up: each goes to a proxy, or is refused.
malformed() {
	printf '%s\n' "hush:hush@$HOST/x" "hush@$HOST/x" hush:hush{/,#,\?,@,\;,' ',%}hush@"$HOST/x" \
		"$HOST/x"{'?token=','?','#','#token=',';session=','?mail=a@b&token=','/a=1?token='}hush "$HOST:bad/x?hush"
}

@test "no kind of source shows the secrets of a malformed address" {
	local scheme rest
	export AWS_ENDPOINT_URL=$WEB OSS_ENDPOINT=$WEB HF_ENDPOINT=$WEB ODPS_ENDPOINT=$WEB
	for scheme in http:// http:/ http// '' htp:// git+http:// urls: urls:http:// image: s3:// hf:// odps://; do
		while read -r rest; do
			keeps_quiet build -o image --anonymous "$scheme$rest"
		done < <(malformed)
	done
	for scheme in s3://bucket/key hf://datasets/a/b hf://datasets/a/b/file hf://datasets/a/b@v1 odps://a/tables/b/c=1 \
		odps://a/tables/b/ nfs://127.0.0.1:1/export; do
		for rest in '?token=hush' '?hush' '#hush' ';session=hush'; do
			keeps_quiet build -o image --anonymous "$scheme$rest"
		done
	done
	keeps_quiet build -o image hf://hush@datasets/a/b
	keeps_quiet build -o image nfs://hush:hush/hush@127.0.0.1:1/export
	keeps_quiet build -o image git+ssh://hush:hush/hush@127.0.0.1:1/set.git
}

@test "a login that a raw slash makes look like a host is not shown" {
	local login
	for login in hush:1/hush hush/hush hush:/hush hush:hush@hush/hush 'hush:1?hush' 'hush:1#hush'; do
		http_proxy=$WEB keeps_quiet build -o image "http://$login@$HOST/x"
		http_proxy=http://127.0.0.1:1 keeps_quiet build -o image "git+http://$login@$HOST/x"
	done
}

@test "a link list, a recipe, a setting or a misplaced argument shows none either" {
	local rest address
	while read -r rest; do
		address=http://$rest
		printf '%s\n' "$WEB/a.csv" "$address" >links.txt
		keeps_quiet build -o image urls:links.txt
		printf 'sources: ["%s"]\n' "http:/$rest" >recipe.yaml
		keeps_quiet build -o image -f recipe.yaml
		printf 'sources: [{from: ., sha256: "%s"}]\n' "$address" >recipe.yaml
		keeps_quiet build -o image -f recipe.yaml
		keeps_quiet build -o image s3://bucket/key --anonymous --endpoint "$address"
		HF_ENDPOINT=$address keeps_quiet build -o image hf://datasets/a/b
		keeps_quiet build "$SITE" -t "$rest" --push
		keeps_quiet build -o image "$SITE" --format="$address"
		keeps_quiet build -o image "$SITE" "--endpoint$address"
		keeps_quiet build -o image -f "$address"
		keeps_quiet inspect "$address"
		keeps_quiet "$address"
	done < <(malformed)
	for rest in hush:hush{/,#,\?,' '}hush@127.0.0.1:1; do
		http_proxy=http://$rest keeps_quiet build -o image "$WEB/a.csv"
	done
	echo "$WEB/a.csv?id=1 &token=hush" >links.txt
	keeps_quiet build -o image urls:links.txt
}

@test "a redirect's target and a refusal's words are shown without their secrets" {
	local path
	for path in path dead other broken folder/; do
		keeps_quiet build -o image "$WEB/$path"
		assert_contains "$output" "$WEB/$path"
	done
	keeps_quiet build -o image "$WEB/echo?key=hush-key" --header "X-Key: hush-header"
	assert_contains "$output" "are wrong for"
}

@test "a lock file, an image and the JSON result hold no secret of an address that works" {
	echo "sources: ['http://hush:hush@$HOST/a.csv;session=hush?token=hush#hush']" >databake.yaml
	try_build --json
	assert_success
	refute grep hush databake.lock
	assert_equal "$(databake ls oci:image)" a.csv
	try_build --locked
	assert_success
	try_build "$WEB/named?token=hush"
	assert_success
}
