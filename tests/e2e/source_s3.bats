#!/usr/bin/env bats
# s3:// from MinIO, which checks every signature. A proxy in front of it makes the faults.

load ../lib/common
load ../lib/minio
load ../lib/proxy
load ../lib/web

# s3_call METHOD PATH CURL_ARGUMENT...
s3_call() {
	curl -fsS -o /dev/null -X "$1" --aws-sigv4 aws:amz:eu-west-3:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
		-H "x-amz-content-sha256: UNSIGNED-PAYLOAD" "${@:3}" "$MINIO_URL/$2"
}

setup_file() {
	export FILES=$BATS_FILE_TMPDIR/files
	mkdir -p "$FILES"/{set/year=2024,set2,paged,large}
	cd "$FILES" || return
	for name in "a b" a+b 100% %41 "q?x#y&z" "<'\">" "café 猫" "a;b,c@d:e" "back\\slash" year=2024/part=0; do
		echo "$name" >"set/$name"
	done
	: >set/empty
	noise 3000000 1 >set/photo.jpg
	echo neighbour >set2/other
	noise 40000000 2 >large/data.bin
	for i in {001..999}; do : >"paged/a$i"; done
	echo "ends a page" >"paged/b c+d%=e" && echo "starts one" >"paged/b c+e"
	(cd set2 && zip -q ../set2.zip other)
	if have minio rclone; then
		start_minio MINIO_SITE_REGION=eu-west-3
		export RCLONE_CONFIG_MINIO_REGION=eu-west-3
		minio_upload "$FILES" data
		minio_upload "$FILES/set2" public
		s3_call PUT "public?policy=" -d '{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
			"Action": ["s3:GetObject", "s3:ListBucket"], "Resource": ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]}]}'
	fi
}

setup() {
	common_setup
	need minio rclone jq
	export DATABAKE_RETRY_SECONDS=1 AWS_REGION=eu-west-3
}

faults() {
	start_standin web_faults "${MINIO_URL##*:}" "$@"
}

@test "a prefix gives the image of the same local directory, odd keys and all" {
	try_build s3://data/set
	assert_baked "$FILES/set"
	try_build s3://data/set/ --exclude '*.jpg' --into x
	assert_baked "$FILES/set" --exclude '*.jpg' --into x
}

@test "a --header that is empty, or that the signature sets too, leaves the signature good" {
	local header
	for header in x-amz-request-payer: 'Host: alias.test' 'X-Amz-Date: 20200101T000000Z' \
		'x-amz-content-sha256: UNSIGNED-PAYLOAD' 'Authorization: Bearer hush'; do
		try_build s3://data/set2 --header "$header"
		assert_baked "$FILES/set2"
	done
}

@test "a listing goes on past a page that ends on an odd key" {
	try_build s3://data/paged
	assert_baked "$FILES/paged"
}

@test "one key is one file, or an archive to unpack" {
	local key
	try_build s3://data/large/data.bin
	assert_baked_file "$FILES/large/data.bin"
	for key in "set/a b" set/empty set2.zip; do
		try_build "s3://data/$key"
		assert_baked "$FILES/$key"
	done
	try_build s3://data/set/a+b --sha256 "$(printf %064d 0)"
	assert_refused 1 "hashes to"
}

@test "a directory marker becomes an empty directory" {
	s3_call PUT data/marked/hollow/ -d ''
	s3_call PUT data/marked/ -d ''
	s3_call PUT data/marked/file -d text
	mkdir -p want/hollow && printf text >want/file
	try_build s3://data/marked
	assert_baked want
}

@test "a wrong bucket, prefix, key or address says what to fix" {
	try_build s3://absent/set
	assert_refused 1 NoSuchBucket --endpoint
	try_build s3://data/se
	assert_refused 1 s3://data/se "no object"
	try_build 's3://data/set/*.jpg'
	assert_refused 1 --include
	AWS_SECRET_ACCESS_KEY=hush try_build s3://data/set
	assert_refused 1 SignatureDoesNotMatch AWS_ACCESS_KEY_ID
	AWS_SECRET_ACCESS_KEY='' try_build s3://data/set
	assert_refused 1 "AWS_SECRET_ACCESS_KEY is not"
	try_build s3://id:hush@data/set
	assert_refused 2 bucket
	try_build s3://data/set --endpoint ftp://127.0.0.1
	assert_refused 2 endpoint
}

@test "a public bucket needs no key, and --anonymous ignores a bad one" {
	AWS_SECRET_ACCESS_KEY=hush try_build s3://public --anonymous
	assert_baked "$FILES/set2"
	try_build s3://data/set --anonymous
	assert_refused 1 AccessDenied "not public"
	unset AWS_ACCESS_KEY_ID
	try_build s3://public
	assert_baked "$FILES/set2"
	try_build s3://data/set
	assert_refused 1 "no credentials were found"
}

@test "a wrong region is corrected from the refusal" {
	try_build s3://data/set2 --region us-west-2
	assert_baked "$FILES/set2"
	assert_error 0 "in region eu-west-3"
}

@test "--endpoint outranks AWS_ENDPOINT_URL_S3, which outranks AWS_ENDPOINT_URL" {
	AWS_ENDPOINT_URL=http://127.0.0.1:$(free_port)
	AWS_ENDPOINT_URL_S3=$MINIO_URL/ try_build s3://data/set2
	assert_baked "$FILES/set2"
	AWS_ENDPOINT_URL_S3=$AWS_ENDPOINT_URL try_build s3://data/set2 --endpoint "${MINIO_URL#http://}"
	assert_baked "$FILES/set2"
}

@test "AWS_CA_BUNDLE names the authority of an endpoint behind TLS" {
	need nginx
	start_tls_nginx "$PWD" "location / { proxy_pass $MINIO_URL; proxy_set_header Host \$http_host; }"
	try_build s3://data/set --endpoint "$WEB"
	assert_refused 1 certificate
	AWS_CA_BUNDLE=$PWD/ca.pem try_build s3://data/set --endpoint "$WEB"
	assert_baked "$FILES/set"
}

@test "profiles give keys, run a process or assume a role, and only --profile outranks the environment" {
	mkdir ~/.aws
	printf '\xef\xbb\xbf[work]\r\nAWS_ACCESS_KEY_ID=%s\r\naws_secret_access_key = %s\r\n' \
		"$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" >~/.aws/credentials
	jq -n '{Version: 1, AccessKeyId: env.AWS_ACCESS_KEY_ID, SecretAccessKey: env.AWS_SECRET_ACCESS_KEY}' >key.json
	cat >~/.aws/config <<-INI
		[profile process]
		credential_process = cat "$PWD/key.json"
		[profile role]
		role_arn = arn:minio:iam:::role/reader
		source_profile = work
	INI
	export AWS_SECRET_ACCESS_KEY=hush
	local profile
	for profile in work process role; do
		try_build s3://data/set2 --profile "$profile"
		assert_baked "$FILES/set2"
	done
	AWS_PROFILE=work try_build s3://data/set2
	assert_refused 1 SignatureDoesNotMatch
	AWS_ACCESS_KEY_ID='' AWS_PROFILE=work try_build s3://data/set2
	assert_baked "$FILES/set2"
	try_build s3://data/set2 --profile play
	assert_refused 1 'no profile "play"'
}

@test "cuts and refusals are ridden out, and every read names the listed ETag" {
	faults cut=1048576 busy=503
	try_build s3://data/set/ --endpoint "$STANDIN"
	assert_baked "$FILES/set"
	assert test "$(requests '.range')" -ge 2
	assert_equal "$(requests '(.target | contains("list-type")) or .["if-match"] | not')" 0
}

@test "an object that is replaced or deleted during the build is an error" {
	s3_call PUT data/moving/file -d old
	faults "then=printf new | rclone rcat minio:data/moving/file"
	try_build s3://data/moving/ --endpoint "$STANDIN"
	assert_refused 1 file replaced
	faults "then=rclone deletefile minio:data/moving/file"
	try_build s3://data/moving/ --endpoint "$STANDIN"
	assert_refused 1 file deleted
}

@test "a rebuild fetches nothing, until an object is replaced by one of the same size" {
	s3_call PUT data/again/file -d old
	databake build -q -o kept s3://data/again
	assert_equal "$(databake build -q -o kept --json s3://data/again | jq .fetched_bytes)" 0
	s3_call PUT data/again/file -d new
	databake build -q -o kept s3://data/again
	assert_equal "$(databake cat oci:kept file)" new
}

@test "a checksum that was stored with an object is checked" {
	local sum
	printf 123456789 >file
	faults flip
	# The CRCs are the catalogue's check values for these nine digits.
	for sum in crc32:y/Q5Jg== crc32c:4waSgw== crc64nvme:rosUhgp5mIg= "sha1:$(openssl sha1 -binary file | base64)"; do
		s3_call PUT data/summed/file --data-binary @file -H "x-amz-checksum-${sum%:*}: ${sum#*:}"
		try_build s3://data/summed/
		assert_baked_file file
		try_build s3://data/summed/ --endpoint "$STANDIN"
		assert_refused 1 "the server lists"
	done
}

@test "the checksum of an object that arrives as ranges is checked, also where HEAD is refused" {
	noise 9000000 3 >file
	s3_call PUT data/ranged/file --data-binary @file -H "x-amz-checksum-sha256: $(openssl sha256 -binary file | base64)"
	try_build s3://data/ranged/
	assert_baked_file file
	start_proxy "${MINIO_URL#http://}" --rule 'header=^Range:.bytes=0- do=corrupt' --rule 'method=HEAD from=2 do=status:403'
	for _ in allowed refused; do
		try_build s3://data/ranged/ --endpoint "http://$PROXY"
		assert_refused 1 "the server lists"
	done
	assert_equal "$(proxy_count '^HEAD .* 200 ') $(proxy_count '^HEAD .* 403 ')" "1 1"
}
