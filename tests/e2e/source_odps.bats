#!/usr/bin/env bats
# odps://, from a stand-in for MaxCompute. Python and pyarrow read what was baked.
# shellcheck disable=SC2154 # run sets stderr

load ../lib/common
load ../lib/registry
load ../lib/web

SHOP=odps://shop/tables

setup() {
	common_setup
	need jq curl
	start_standin odps_server
	export ODPS_ENDPOINT=$STANDIN/api DATABAKE_RETRY_SECONDS=0.2
	export ALIBABA_CLOUD_ACCESS_KEY_ID=tester ALIBABA_CLOUD_ACCESS_KEY_SECRET=hush-secret
}

# odps [SETTING=VALUE&...]: replaces the stand-in's settings, and forgets its requests.
odps() {
	curl -fsS "$STANDIN/set?${1-}"
	: >"$STANDIN_LOG"
}

# extract DIR ARGUMENT...
extract() {
	try_build "${@:2}"
	assert_success || return
	databake pull -q oci:image --extract "$1" >/dev/null
}

files_in() {
	(cd "$1" && find . -type f -printf '%P\n' | LC_ALL=C sort | paste -sd ' ')
}

# assert_rows READER COUNTS FOLDER=TABLE...
assert_rows() {
	run conda-python "$REPO/tests/tools/odps_check.py" "$1" "${@:3}"
	assert_success && assert_output "$2"
}

# The row ranges that were asked for, in order of arrival.
ranges() {
	sed -n 's/.*rowrange=%28\([0-9]*\)%2C\([0-9]*\)%29.*/\1+\2/p' "$STANDIN_LOG" | paste -sd ' '
}

downloads() {
	requests '.target | test("[?&]downloads")'
}

# rebuild ARGUMENT...: builds into ./kept, which stays between builds.
rebuild() {
	run --separate-stderr databake build -o kept --json "$@"
	assert_success
}

@test "every type, NULL and odd name comes back unchanged from JSON lines and CSV" {
	need conda-python
	local format folders=()
	for format in jsonl csv; do
		extract "edges-$format" $SHOP/edges --table-format $format
		extract "drawn-$format" $SHOP/drawn --table-format $format --part-rows 700
		extract "odd-$format" $SHOP/odd --table-format $format --exclude 'k=a,b'
		extract "wide-$format" $SHOP/wide --table-format $format
		folders+=("edges-$format=edges" "drawn-$format=drawn" "odd-$format=odd" "wide-$format=wide")
		odps 'identity&metrics'
	done
	assert_rows python "23 2000 12 3 23 2000 12 3" "${folders[@]}"
	assert_rows pyarrow "23 2000 12 3 23 2000 12 3" "${folders[@]}"
	assert_equal "$(cd odd-csv && printf '%s|' k=*)" 'k=..|k=2026-01-01 10%3A00|k=50%25|k=a%2Fb|k=x&y+z%23%3F|k=杭州|'
}

@test "the docs' reader keeps types that a guess would get wrong" {
	need conda-python
	extract data $SHOP/visits
	# shellcheck disable=SC2016 # the backquotes are Markdown's
	sed -n '/^```python/,/^```$/{/^```/d; s|"/data"|"data"|; p}' "$REPO/docs/sources-maxcompute.md" >reader.py
	echo 'for row in table.to_pylist(): print(*row.values(), sep="|")' >>reader.py
	run conda-python reader.py
	assert_output $'None|None|None|None|01|cn\n9007199254740993|2026-03-01|2023-11-14 22:13:20.123000+00:00|0.10|02|cn'
}

@test "a table's digest stays the same between releases, and whatever the jobs" {
	local digest
	assert_equal "$(digest_of $SHOP/edges)" sha256:008fa22d312978573234e747c1021691529fcd5293e93f22172061441bf011a9
	assert_equal "$(digest_of $SHOP/edges --table-format csv)" sha256:b2f4339528ef9aacd228b1625bb3b7f628e77a91311f2ae5ef0244f11e5ea1ed
	digest=$(digest_of $SHOP/plain --part-rows 1 -j 1)
	assert_equal "$(digest_of $SHOP/plain --part-rows 1 -j 7)" "$digest"
}

@test "parts download at the same time" {
	odps together=4
	extract out $SHOP/plain --part-rows 25 -j 4
	assert_equal "$(cat out/part-* | jq .id)" "$(seq 0 99)"
	assert_equal "$(ranges | wc -w)" 4
}

@test "an address names a table, a schema's table, or partitions by any of their keys" {
	extract all $SHOP/sales --part-rows 20
	assert_equal "$(files_in all | sed 's/part-00000//g')" "dt=1/region=cn/0.jsonl dt=1/region=cn/1.jsonl \
dt=1/region=us/0.jsonl dt=2/region=cn/0.jsonl dt=2/region=us/0.jsonl schema.json"
	extract day $SHOP/sales/dt=1/
	assert_equal "$(cat day/dt=*/*/* | wc -l)" 35
	extract region $SHOP/sales/REGION=us
	assert_equal "$(cat region/dt=*/*/* | wc -l)" 22
	extract two "$SHOP/sales/dt='2',region='cn'" $SHOP/sales/dt=1/region=us
	assert_equal "$(files_in two)" "dt=1/region=us/part-000000.jsonl dt=2/region=cn/part-000000.jsonl schema.json"
	extract slash $SHOP/odd/k=a%2Fb
	assert_contains "$(<slash/k=a%2Fb/part-000000.jsonl)" '"a/b#1"'
	extract team odps://shop/schemas/team/tables/plain
	assert_equal "$(wc -l <team/part-000000.jsonl)" 4
	assert_same_image odps://shop/schemas/team/tables/plain $SHOP/team.plain
}

@test "--columns picks and orders columns, and filters spare what they drop from being downloaded" {
	extract picked $SHOP/sales --columns 'NAME, dt' --columns id --include 'dt=2*' --exclude region=us --into data
	assert_equal "$(files_in picked)" data/dt=2/region=cn/part-000000.jsonl
	assert_equal "$(head -n 1 picked/data/*/*/*)" '{"name":"2/cn#0","id":0}'
	assert_equal "$(downloads) $(ranges)" "1 0+3"
	odps
	extract second $SHOP/plain --part-rows 30 --include 'part-*3.jsonl' --include schema.json
	assert_equal "$(files_in second) $(ranges)" "part-000003.jsonl schema.json 90+10"
	extract known $SHOP/maps --columns id --table-format csv
	assert_equal "$(<known/part-000000.csv)" $'"id"\n0\n1'
	assert_contains "$stderr" "a NULL is an empty line"
}

@test "text that is not UTF-8 is refused, or kept as base64" {
	try_build $SHOP/gbk
	assert_refused 1 "row 3" "column name" "not UTF-8" "--binary-columns name"
	extract out $SHOP/gbk --binary-columns name
	assert_equal "$(jq -r 'select(.id == 2).name' out/part-* | base64 -d | iconv -f gbk)" 数据
	assert_equal "$(jq -r '.columns[1].strings' out/schema.json)" base64
	extract documents $SHOP/edges --columns document --binary-columns document
	assert_equal "$(sed -n 3p documents/part-* | jq -r .document | base64 -d)" '[1, "x"]'
}

@test "a cut or damaged stream resumes at the first unverified row" {
	local fault sound
	sound=$(digest_of $SHOP/sales/dt=1/region=cn)
	for fault in cut close flip; do
		odps fault=$fault
		assert_equal "$(digest_of $SHOP/sales/dt=1/region=cn) $(ranges)" "$sound 0+25 7+18 14+11 21+4"
	done
	odps fault=no-trailer
	assert_equal "$(digest_of $SHOP/sales/dt=1/region=cn) $(ranges)" "$sound 0+25 24+1"
}

@test "a wrong count or checksum, or an expired download, publishes nothing" {
	local case
	for case in "fault=flip-always|row 8: the CRC32C of a row" "fault=short|sent 99 of the 100" \
		"fault=long|more than the 100" "fault=count|100 came, and the stream's trailer counts 101" \
		"fault=crc|CRC32C of the whole stream" "fault=expired|a download lasts 24 hours" \
		"status=expired|its status is expired"; do
		odps "${case%|*}"
		try_build $SHOP/plain
		assert_refused 1 $SHOP/plain "${case#*|}"
	done
}

@test "after a failure, the parts that were stored are not downloaded again" {
	need docker-registry
	start_registry
	run databake build $SHOP/gbk --part-rows 1 -j 1 -t "$REGISTRY/gbk:v1" --push
	assert_error 1 "row 3"
	odps
	run databake build $SHOP/gbk --part-rows 1 -j 1 -t "$REGISTRY/gbk:v1" --push
	assert_error 1 "row 3"
	assert_equal "$(ranges)" 2+1
}

@test "a download that is slow to start, or over the quota, is waited for" {
	odps 'status=NORMAL&quota=1'
	try_build $SHOP/plain
	assert_success
	assert_contains "$stderr" "waiting for the quota"
	assert_equal "$(downloads) $(ranges)" "2 0+100"
}

@test "what cannot be baked is named, with its remedy" {
	local case words
	for case in "1|view|it is a view" "1|empty|no rows" "1|absent|Table not found" "1|sales/dt=3|no such partition" \
		"1|maps|column shape: databake cannot read the type geography" "1|odd|partition k=a,b: the tunnel cannot" \
		"1|sales --include dt=9|after the filters" "2|sales/day=1|its keys are dt, region" \
		"2|plain/dt=1|not partitioned" "2|sales/dt|KEY=VALUE" "2|plain --columns nmae|its columns are id, name" \
		"2|plain --columns id,ID|twice" "2|sales --columns dt|not a partition key" \
		"2|plain --binary-columns x|--binary-columns names" "2|plain --table-format xml|jsonl" \
		"1|blanks|a space at either end"; do
		IFS=' ' read -ra words <<<"$(cut -d '|' -f 2 <<<"$case")"
		try_build "$SHOP/${words[0]}" "${words[@]:1}"
		assert_refused "${case%%|*}" "${case##*|}"
	done
	assert_equal "$(ranges)" ""
	try_build odps://tester:hush@shop/tables/plain
	assert_refused 2 "odps://PROJECT/tables/TABLE"
	odps clicks=9000000000000000000
	try_build $SHOP/clicks
	assert_refused 1 "raise --part-rows"
	ODPS_ENDPOINT=unset://odps try_build $SHOP/plain --region cn-test
	assert_refused 2 "not a plain http"
}

@test "requests are signed with V4 where the region is known, and with V2 where that is refused" {
	odps only=v4
	try_build $SHOP/plain --region cn-test
	assert_success
	assert_equal "$(requests '.authorization | contains("/cn-test/odps/aliyun_v4_request:") | not')" 0
	odps only=v2
	ALIBABA_CLOUD_REGION_ID=cn-test try_build $SHOP/plain --part-rows 10
	assert_success
	assert_equal "$(requests '.authorization | contains("aliyun_v4")')" 2
	ALIBABA_CLOUD_ACCESS_KEY_SECRET=hush-wrong try_build $SHOP/plain
	assert_refused 1 SignatureNotMatch "check the key"
	odps 'only=v4&forbidden'
	try_build $SHOP/plain --region cn-test
	assert_refused 1 NoPermission "needs Describe and Select"
}

@test "temporary keys come from the environment or an agent, and no token is shown" {
	odps token=hush-token
	ALIBABA_CLOUD_SECURITY_TOKEN=hush-token try_build $SHOP/plain
	assert_success
	ALIBABA_CLOUD_SECURITY_TOKEN=hush-stale try_build $SHOP/plain
	assert_refused 1 "The token ********** is not valid"
	unset "${!ALIBABA_@}"
	ODPS_STS_ACCESS_KEY_ID=tester ODPS_STS_ACCESS_KEY_SECRET=hush-secret ODPS_STS_TOKEN=hush-token try_build $SHOP/plain
	assert_success
	ALIBABA_CLOUD_CREDENTIALS_URI=$STANDIN/credentials try_build $SHOP/plain
	assert_success
	odps rotating
	ALIBABA_CLOUD_CREDENTIALS_URI=$STANDIN/credentials try_build $SHOP/plain
	assert_refused 1 "The token ***"
	odps
	OSS_ACCESS_KEY_ID=a OSS_ACCESS_KEY_SECRET=hush AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=hush try_build $SHOP/plain
	assert_refused 1 "no key for MaxCompute"
	assert_equal "$(requests true)" 0
}

@test "signed requests follow no redirect, and go to another host only when the user names it" {
	odps "tunnel=localhost:$STANDIN_PORT"
	try_build $SHOP/plain
	assert_refused 1 "foreign host" "--tunnel-endpoint http://localhost:$STANDIN_PORT"
	assert_equal "$(downloads)" 0
	try_build $SHOP/plain --tunnel-endpoint "$STANDIN"
	assert_success
	odps redirect
	try_build $SHOP/plain
	assert_refused 1 "redirect (307)"
	assert_equal "$(requests true)" 1
}

@test "a list of partitions that goes in a circle is an error" {
	odps circular
	try_build $SHOP/sales
	assert_error 1 "repeats a page"
}

@test "a rebuild downloads only the partitions that changed" {
	rebuild $SHOP/sales
	odps
	rebuild $SHOP/sales
	assert_equal "$(jq -c '[.changed, .fetched_bytes]' <<<"$output") $(ranges)" "[false,0] "
	odps modified=1700000500
	rebuild $SHOP/sales
	assert_equal "$(ranges)" 0+12
	odps 'modified=1700000500&grown=1'
	rebuild $SHOP/sales
	assert_equal "$(ranges)" 0+13
	rebuild $SHOP/sales --columns name,id
	assert_equal "$(jq -r .digest <<<"$output")" "$(digest_of $SHOP/sales --columns name,id)"
}

@test "a table that is external, just written, or written during the build is downloaded again" {
	local case
	for case in "external|" "plain|fresh" "plain|racing"; do
		odps "${case#*|}"
		rebuild "$SHOP/${case%|*}"
		odps "${case#*|}"
		rebuild "$SHOP/${case%|*}"
		assert_not_equal "$(ranges)" ""
	done
}

@test "a recipe takes the table's options, and --locked refuses a table that has changed" {
	cat >databake.yaml <<-EOF
		sources:
		  - from: $SHOP/sales
		    endpoint: $ODPS_ENDPOINT
		    columns: [name, id]
		    table-format: csv
		    part-rows: 5
	EOF
	rebuild
	assert_equal "$(jq -r .digest <<<"$output")" "$(digest_of $SHOP/sales --columns name,id --table-format csv --part-rows 5)"
	refute grep -q hush databake.lock
	rebuild --locked
	odps modified=1700000500
	try_build --locked
	assert_refused 1 "do not match"
	assert_equal "$(ranges)" ""
}

@test "a dry run estimates sizes from a sample, and many small parts share layers" {
	local real
	odps clicks=10000
	rebuild $SHOP/clicks
	real=$(jq '.bytes * 1000' <<<"$output")
	odps clicks=10000000
	run --separate-stderr databake build $SHOP/clicks --dry-run --json
	assert_success
	assert_equal "$(jq -c "[.files, (.bytes / $real * 100 | round), .scratch_bytes > 1e7]" <<<"$output")" "[101,100,true]"
	assert_equal "$(ranges)" "0+1 1+9 10+90 100+900"
	run --separate-stderr databake build $SHOP/clicks --part-rows 500 --dry-run --json
	assert_equal "$(jq -c '[.files, .layers <= 120]' <<<"$output")" "[20001,true]"
}

# shards ID NUMBER...: builds those of three shards.
shards() {
	local shard
	for shard in "${@:2}"; do
		databake build -q $SHOP/plain --part-rows 20 -o kept --shard "$shard/3" --build-id "$1" >/dev/null || return
	done
}

@test "shards download each row once, and assemble only if they saw the same table" {
	local whole
	whole=$(digest_of $SHOP/plain --part-rows 20)
	odps modified=1700000400
	shards 1 0 1
	odps modified=1700000500
	shards 1 2
	run databake assemble -o kept --shards 3 --build-id 1
	assert_error 1 "shard"
	# The first shard's download is older than the write whose time the others see too.
	odps racing
	shards 3 0
	odps modified=1700000001
	shards 3 1 2
	run databake assemble -o kept --shards 3 --build-id 3
	assert_error 1 "shard"
	odps
	shards 2 0 1 2
	assert_equal "$(ranges | tr ' ' '\n' | sort -n | paste -sd ' ')" "0+20 20+20 40+20 60+20 80+20"
	run --separate-stderr databake assemble -o kept --shards 3 --build-id 2
	assert_success
	assert_equal "${output##*@}" "$whole"
}
