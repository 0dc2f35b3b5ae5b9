# A real S3 server (MinIO) on loopback, filled through rclone. Load it after common.

# Without a server the endpoint is one that databake refuses, so that no test can fall back on the real S3.
point_at_minio() {
	export AWS_ENDPOINT_URL=${MINIO_URL:-unset://minio} AWS_EC2_METADATA_DISABLED=true
	[[ -z ${MINIO_URL:-} ]] || export AWS_ACCESS_KEY_ID=databake AWS_SECRET_ACCESS_KEY=minio/secret+key
}
# common clears the AWS_* variables before each test, those from setup_file too.
point_at_minio

# start_minio [SETTING=VALUE...]
#
# Settings are MinIO's variables, such as MINIO_SITE_REGION=eu-west-3. Exports MINIO_URL, MINIO_LOG, the AWS_*
# variables that point a client at the server, and those that define rclone's remote `minio:`.
start_minio() {
	local dir port
	dir=$(scope_dir)/minio
	port=$(free_port)
	mkdir -p "$dir/data"
	export MINIO_URL=http://127.0.0.1:$port
	point_at_minio
	start_server minio "$port" env -i HOME="$dir" MINIO_ROOT_USER="$AWS_ACCESS_KEY_ID" \
		MINIO_ROOT_PASSWORD="$AWS_SECRET_ACCESS_KEY" MINIO_BROWSER=off MINIO_UPDATE=off MINIO_CI_CD=on "$@" \
		"$(command -v minio)" server --quiet --address "127.0.0.1:$port" "$dir/data" || return
	wait_until 60 curl -fs -o /dev/null "$MINIO_URL/minio/health/cluster" || return
	export MINIO_LOG=$SERVER_LOG
	export RCLONE_CONFIG=/dev/null RCLONE_CONFIG_MINIO_TYPE=s3 RCLONE_CONFIG_MINIO_PROVIDER=Minio \
		RCLONE_CONFIG_MINIO_ENDPOINT=$MINIO_URL RCLONE_CONFIG_MINIO_ACCESS_KEY_ID=$AWS_ACCESS_KEY_ID \
		RCLONE_CONFIG_MINIO_SECRET_ACCESS_KEY=$AWS_SECRET_ACCESS_KEY
}

# minio_upload DIR BUCKET[/PREFIX]: makes the bucket if need be.
minio_upload() {
	env -u AWS_CA_BUNDLE rclone copy --quiet --transfers 16 --s3-no-head --no-check-dest "$1" "minio:$2"
}
