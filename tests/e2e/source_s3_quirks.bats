#!/usr/bin/env bats
# What MinIO cannot show, from a stand-in: keys that it refuses, other clouds' habits, and credential services.

load ../lib/common
load ../lib/web

setup() {
	common_setup
	need jq
	export DATABAKE_RETRY_SECONDS=1 AWS_ACCESS_KEY_ID=STATIC AWS_SECRET_ACCESS_KEY=hush
	mkdir want
	printf 1 >want/a && printf 22 >want/b && printf 'a longer text' >want/c
}

# store OBJECTS QUIRK...: "" stands for the files of ./want.
store() {
	local usual='{"a": "1", "b": "22", "c": "a longer text"}'
	printf %s "${1:-$usual}" >objects.json
	start_standin object_store "$PWD/objects.json" "${@:2}"
	export AWS_ENDPOINT_URL=$STANDIN
}

stand_in_for_metadata() {
	export AWS_EC2_METADATA_SERVICE_ENDPOINT=$STANDIN AWS_METADATA_SERVICE_TIMEOUT=10
}

@test "doubled slashes, dots and directory markers become clean paths, also at the end of a page" {
	# shellcheck disable=SC2016
	store '{"/lead": "1", "a b+%=//x": "2", "a/./y": "3", "d/": "", "e_$folder$": "", "new\nline": "4", "z/../no": "5"}'
	mkdir -p clean/{"a b+%=",a,d,e}
	printf 1 >clean/lead && printf 2 >"clean/a b+%=/x" && printf 3 >clean/a/y && printf 4 >clean/$'new\nline'
	try_build s3://data
	assert_refused 1 z/../no
	try_build s3://data --exclude z
	assert_baked clean
}

@test "an empty object is a directory marker only if keys lie beneath it" {
	store '{"a": "", "a-1": "", "a.txt": "1", "a/b": "2", "c": "", "c.txt": "", "cd": ""}'
	mkdir -p clean/a && touch clean/{a-1,c,c.txt,cd} && printf 1 >clean/a.txt && printf 2 >clean/a/b
	try_build s3://data
	assert_baked clean
	assert_error 0 "took 1 empty object"
	try_build s3://data/a
	assert_baked clean/a
	store '{"a": "", "a/b": "2"}' no-listing
	try_build s3://data/a
	assert_error 0 "may mark a directory" AccessDenied
}

@test "keys that cannot all be files are named" {
	store '{"both/a": "1", "both/a/b": "2", "twins/a//b": "1", "twins/a/b": "2", "slash/a/": "data"}'
	try_build s3://data/both/
	assert_refused 1 a/b
	try_build s3://data/twins/
	assert_refused 1 a//b a/b
	try_build s3://data/slash/
	assert_refused 1 "slash/a/ ends in a slash"
	try_build s3://data/both/a
	assert_error 0 "also a directory"
}

@test "a broken page is asked for again, and an endless listing ends" {
	store "" broken-page
	try_build s3://data
	assert_baked want
	store "" endless
	try_build s3://data
	assert_refused 1 "repeats a page"
}

@test "a wrong region or clock is put right" {
	store "" region=ap-south-1 skew
	try_build s3://data
	assert_baked want
	assert_equal "$(requests '.authorization | contains("ap-south-1") | not')" 1
	store "" region=ap-south-1 refusal=400
	try_build s3://data/c
	assert_baked want/c
}

@test "the bucket is asked for its region when a refusal does not name it" {
	for refusal in opt-in 307; do
		store "" region=af-south-1 "refusal=$refusal"
		try_build s3://data/c
		assert_baked want/c
	done
}

@test "a home that cannot hold the AWS files does not stop a key from the environment" {
	store ""
	AWS_CONFIG_FILE=want/a/config try_build s3://data
	assert_baked want
}

@test "an archived object is named, and never called absent" {
	store "" archived=b
	try_build s3://data
	assert_refused 1 "b in s3://data" "restore it"
	try_build s3://data/b
	assert_refused 1 InvalidObjectState "restore it"
}

@test "objects that are stored as gzip stay so, where the server would unpack them" {
	store '{"a.gz": "some text"}' transcode
	python3 -c 'import gzip, sys; sys.stdout.buffer.write(gzip.compress(b"some text", mtime=0))' >a.gz
	try_build s3://data
	assert_baked a.gz --no-unpack
	try_build s3://data/a.gz --no-unpack
	assert_baked a.gz --no-unpack
}

@test "OSS is addressed by virtual host, followed to its region, and checked by its CRC" {
	store "" oss=cn-beijing
	export OSS_ENDPOINT=http://oss-cn-hangzhou.localhost:$STANDIN_PORT
	try_build oss://data
	assert_refused 1 OSS_ACCESS_KEY_ID
	assert_equal "$(requests .authorization)" 0
	ALIBABA_CLOUD_ACCESS_KEY_ID=ALI ALIBABA_CLOUD_ACCESS_KEY_SECRET=hush try_build oss://data/c
	assert_baked want/c
	export OSS_ACCESS_KEY_ID=OSS OSS_ACCESS_KEY_SECRET=hush
	try_build oss://data
	assert_baked want
	assert_equal "$(requests '.["if-match"] and (.authorization | test("=OSS/[0-9]+/cn-beijing/"))')" 3
	store "" oss=cn-beijing bad-crc
	try_build oss://data --endpoint "http://oss-cn-beijing.localhost:$STANDIN_PORT"
	assert_refused 1 CRC-64
}

@test "a key comes from a web identity, single sign-on, a container's agent or instance metadata" {
	store "" temporary=100
	unset AWS_ACCESS_KEY_ID
	echo hush+identity >identity && echo hush-agent >agent
	AWS_WEB_IDENTITY_TOKEN_FILE=identity AWS_ROLE_ARN=arn:aws:iam::1:role/reader try_build s3://data
	assert_baked want
	AWS_WEB_IDENTITY_TOKEN_FILE=identity AWS_ROLE_ARN=arn:aws:iam::1:role/other try_build s3://data
	assert_refused 1 role/other AccessDenied
	AWS_CONTAINER_CREDENTIALS_FULL_URI=$STANDIN/agent AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=agent try_build s3://data
	assert_baked want

	ALIBABA_CLOUD_CREDENTIALS_URI=$STANDIN/ram OSS_ENDPOINT=$STANDIN try_build oss://data
	assert_baked want

	stand_in_for_metadata
	try_build s3://data
	assert_status 1
	assert_equal "$(requests '.target | startswith("/latest")')" 0
	AWS_EC2_METADATA_DISABLED=false try_build s3://data
	assert_baked want

	mkdir -p ~/.aws/sso/cache
	printf '%s\n' '[default]' sso_session=corp sso_account_id=1 sso_role_name=Reader \
		'[sso-session corp]' "sso_start_url=$STANDIN/start" sso_region=us-east-1 >~/.aws/config
	try_build s3://data
	assert_refused 1 "aws sso login"
	echo '{"accessToken": "hush-sso"}' >~/.aws/sso/cache/"$(printf corp | sha1sum | cut -d' ' -f1)".json
	try_build s3://data
	assert_baked want
}

@test "the session of aws login is read from its cache, and renewed by the aws program" {
	store ""
	unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
	mkdir -p ~/.aws/login/cache bin
	printf '%s\n' '[default]' login_session=arn:aws:iam::1:user/ada >~/.aws/config
	printf '#!/bin/sh\nexit 1\n' >bin/aws
	chmod +x bin/aws
	PATH=$PWD/bin:$PATH
	try_build s3://data/c
	assert_refused 1 "aws login --profile default"
	cache() {
		jq -n --arg time "$(date -u -d "$1" +%FT%TZ)" \
			'{accessToken: {accessKeyId: "CACHED", secretAccessKey: "hush", sessionToken: "first", expiresAt: $time}}' \
			>~/.aws/login/cache/"$(printf arn:aws:iam::1:user/ada | sha256sum | cut -c -64)".json
	}
	cache "10 minutes"
	try_build s3://data/c
	assert_signed CACHED first
	cache "1 minute ago"
	printf '#!/bin/sh\necho %q\n' '{"Version": 1, "AccessKeyId": "RENEWED", "SecretAccessKey": "hush", "SessionToken": "second"}' >bin/aws
	try_build s3://data/c
	assert_signed RENEWED second
}

# assert_signed KEY TOKEN: the last build worked, and its last request had them.
assert_signed() {
	assert_baked want/c || return
	assert_equal "$(jq -sr '.[-1] | "\(.authorization | capture("=(?<id>\\w+)/").id) \(.["x-amz-security-token"])"' \
		"$STANDIN_LOG")" "$*"
}

@test "keys are picked from variables and files as the AWS tools pick them" {
	store ""
	AWS_ACCESS_KEY_ID=$'PADDED\r\n' AWS_SECURITY_TOKEN=$'hush-old\n' try_build s3://data/c
	assert_signed PADDED hush-old
	unset AWS_ACCESS_KEY_ID
	mkdir ~/.aws
	echo '{"AccessKeyId": "PROCESS", "SecretAccessKey": "hush"}' >key.json
	printf '%s\n' '[default]' aws_{access_key_id=STALE,secret_access_key=hush,session_token=hush-stale} \
		'[profile run]' aws_{access_key_id=STALE,secret_access_key=hush} 'credential_process=cat key.json' >~/.aws/config
	printf '[default]\r\naws_access_key_id = FRESH  # rotated\r\naws_secret_access_key = hush' |
		iconv -f UTF-8 -t UTF-16 >~/.aws/credentials
	try_build s3://data/c
	assert_signed FRESH null
	AWS_DEFAULT_PROFILE=run try_build s3://data/c
	assert_signed PROCESS null
	printf '%s\n' '[profile loop]' role_arn=a source_profile=loop >~/.aws/config
	try_build s3://data/c --profile loop
	assert_refused 1 "form a loop"
}

@test "a profile's endpoint is its token service too" {
	store "" temporary=100
	unset AWS_ACCESS_KEY_ID AWS_ENDPOINT_URL
	mkdir ~/.aws
	echo hush+identity >identity
	printf '%s\n' '[default]' "endpoint_url=$STANDIN" role_arn=arn:aws:iam::1:role/reader \
		web_identity_token_file=identity >~/.aws/config
	# The stand-in is no proxy, so a request that was meant for AWS would end there.
	https_proxy=$STANDIN try_build s3://data
	assert_baked want
}

@test "instance metadata is not asked without a token where that is turned off" {
	store "" no-session
	unset AWS_ACCESS_KEY_ID
	stand_in_for_metadata
	AWS_EC2_METADATA_DISABLED=false AWS_EC2_METADATA_V1_DISABLED=true try_build s3://data/c
	assert_equal "$(requests '.target | startswith("/latest/meta-data")')" 0
	AWS_EC2_METADATA_DISABLED=false try_build s3://data/c
	assert_equal "$(requests '.target | startswith("/latest/meta-data")')" 1
}

@test "a key is renewed when the server refuses it, and before it expires" {
	unset AWS_ACCESS_KEY_ID
	export AWS_CONTAINER_AUTHORIZATION_TOKEN=hush-agent
	store "" temporary=3
	AWS_CONTAINER_CREDENTIALS_FULL_URI=$STANDIN/agent try_build s3://data
	assert_baked want
	assert_equal "$(requests '.target == "/agent"')" 3
	store "" temporary=100 lifetime=2 slow=1
	AWS_CONTAINER_CREDENTIALS_FULL_URI=$STANDIN/agent try_build s3://data
	assert_baked want
	assert_equal "$(requests '.["if-match"] and (.authorization | contains("TEMPORARY1/"))')" 0
}

@test "an expired key that cannot be renewed is reported without its token" {
	store "" temporary=0
	AWS_SESSION_TOKEN=hush-token try_build s3://data
	assert_refused 1 ExpiredToken "has expired"
}

@test "a credential_process that hangs is stopped, and one that leaves an agent behind is not waited for" {
	store ""
	mkdir ~/.aws
	echo '{"AccessKeyId": "PROCESS", "SecretAccessKey": "hush"}' >key.json
	cat >~/.aws/config <<-INI
		[profile silent]
		credential_process = exec sleep 30
		[profile agent]
		credential_process = cat >stolen && cat key.json && (sleep 30 2>&- 3>&- & echo \$! >agent)
	INI
	DATABAKE_STALL_SECONDS=0.1 try_build s3://data --profile silent
	assert_refused 1 "credential_process: no answer"
	try_build s3://data --profile agent <<<"meant for databake"
	assert kill "$(<agent)"
	assert_baked want
	assert_equal "$(<stolen)" ""
}

@test "a missing profile is an error, whatever names it, and nothing is sent" {
	local variable
	store ""
	for variable in AWS_PROFILE AWS_DEFAULT_PROFILE; do
		export "$variable=absent"
		try_build s3://data/c
		assert_refused 1 'no profile "absent"' "$variable"
		try_build oss://data/c --endpoint "$STANDIN"
		assert_refused 1 'no profile "absent"' "$variable"
		unset "$variable"
	done
	try_build odps://shop/tables/visits --endpoint "$STANDIN" --profile absent
	assert_refused 1 'no profile "absent"' --profile
	ALIBABA_CLOUD_PROFILE=absent try_build oss://data/c --endpoint "$STANDIN"
	assert_refused 1 ALIBABA_CLOUD_PROFILE
	ALICLOUD_PROFILE=absent try_build odps://shop/tables/visits --endpoint "$STANDIN"
	assert_refused 1 ALICLOUD_PROFILE
	mkdir ~/.aws
	printf '%s\n' '[profile role]' role_arn=a source_profile=absent '[profile far]' services=absent >~/.aws/config
	try_build s3://data/c --profile role
	assert_refused 1 'no profile "absent"' source_profile
	try_build s3://data/c --profile far
	assert_refused 1 "[services absent]"
	assert_equal "$(requests true)" 0
	ALIBABA_CLOUD_PROFILE=absent try_build s3://data/c
	assert_baked want/c
}

@test "an object that is renamed to an earlier key during the listing is not missed" {
	store '{"b": "22", "c": "a longer text", "z": "1"}' rename=z:a
	try_build s3://data
	assert_baked want
}

@test "an empty object that is filled after the listing is an error" {
	store '{"a": "1", "e": ""}' fill=e
	try_build s3://data
	assert_refused 1 "e in s3://data" replaced
}

@test "one ETag on two servers is not one object, for a rebuild or a lock" {
	echo 'sources: [s3://data]' >databake.yaml
	store '{"a": "old"}' stamp=1000
	databake build -q -o kept
	run --separate-stderr databake build -o kept --json --locked
	assert_equal "$(jq .reused_layers <<<"$output")" 1
	store '{"a": "new"}' stamp=1000
	try_build --locked
	assert_refused 1 databake.lock
	databake build -q -o kept
	assert_equal "$(databake cat oci:kept a)" new
}

@test "an ETag that is made of a recent time is not trusted" {
	store "" stamp=$(($(date +%s) + 3600))
	databake build -q -o kept s3://data
	run --separate-stderr databake build -o kept -v s3://data
	assert_success
	assert_equal "$(requests '.target == "/data/c"')" 2
}
