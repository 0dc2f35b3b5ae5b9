# Logins by cloud role, and the sources gs:// and az://. Azurite is Microsoft's own emulator. The token services and
# Google Cloud Storage are a stand-in, tests/tools/cloud_server.py.
# shellcheck disable=SC2030,SC2031,SC2154 # each test has its own variables, and bats sets stderr

load ../lib/common
load ../lib/own_network
load ../lib/registry
load ../lib/build
load ../lib/web

ECR=123456789012.dkr.ecr.eu-west-1.amazonaws.com
BLOBS=https://shop.blob.core.windows.net

setup_file() {
	common_setup
	have_own_network && have azurite-blob nginx htpasswd docker-registry rclone || return 0
	name_hosts "$ECR" "${ECR/eu-/s3-eu-}" europe-docker.pkg.dev shop.azurecr.io "${BLOBS#*//}" other.blob.core.windows.net
	export SSL_CERT_FILE=$PWD/ca.pem CA=$PWD/ca.pem BUCKETS=$PWD/buckets ACCOUNT_KEY
	ACCOUNT_KEY=$(printf hush-account-key | base64)
	start_background azurite env "AZURITE_ACCOUNTS=shop:$ACCOUNT_KEY" azurite-blob --blobHost 127.0.0.2 --blobPort 443 \
		--inMemoryPersistence --disableTelemetry --skipApiVersionCheck --oauth basic --cert ca.pem --key key.pem
	sed '/blob.core/s/127.0.0.1/127.0.0.2/' hosts >moved && cat moved >hosts
	for name in a.txt "sub/b c+d&é%20.txt" sub/deep/{1..5} sub.txt; do put "$BUCKETS/shop/set/$name"; done
	touch "$BUCKETS/shop/set/empty"
	put "$BUCKETS/shop/setting"
	cp -r "$BUCKETS"/{shop,public}
	openssl genrsa -out account.pem 2048
	openssl rsa -in account.pem -pubout -out "$BUCKETS/key.pub" 2>/dev/null
	start_standin cloud_server "$BUCKETS"
	export CLOUD=$STANDIN STANDIN_LOG ACCOUNT_PEM=$PWD/account.pem

	touch htpasswd
	for user in AWS oauth2accesstoken 00000000-0000-0000-0000-000000000000; do htpasswd -Bb -C 4 htpasswd "$user" hush-token; done
	start_registry REGISTRY_AUTH_HTPASSWD_REALM=test "REGISTRY_AUTH_HTPASSWD_PATH=$PWD/htpasswd" REGISTRY_HTTP_RELATIVEURLS=true
	start_nginx front "$PWD" "listen 127.0.0.1:443 ssl; ssl_certificate $CA; ssl_certificate_key $PWD/key.pem;
		location /oauth2/ { proxy_pass $CLOUD; } location / { proxy_pass http://$REGISTRY; }" ssl
	wait_until 60 grep -q "successfully listens" "$(server_log azurite)"
	azure copy "$BUCKETS/shop" azure:shop
	RCLONE_CONFIG_AZURE_PUBLIC_ACCESS=container azure copy "$BUCKETS/shop" azure:public
}

azure() {
	RCLONE_CONFIG=/dev/null RCLONE_CONFIG_AZURE_TYPE=azureblob RCLONE_CONFIG_AZURE_ACCOUNT=shop \
		RCLONE_CONFIG_AZURE_KEY=$ACCOUNT_KEY rclone --quiet --ca-cert "$CA" "$@"
}

setup() {
	common_setup
	need_own_network
	need azurite-blob nginx htpasswd docker-registry rclone
	export SSL_CERT_FILE=$CA AZURE_AUTHORITY_HOST=$CLOUD AWS_ENDPOINT_URL_ECR=$CLOUD
	echo hush-pod >pod-token
	rm -f "$BUCKETS"/{replace,corrupt,expire}
}

# assert_bakes SOURCE [FLAG...]: it gives the image of the directory `set`.
assert_bakes() {
	try_build "$@"
	assert_success || return
	assert_equal "${output##*@}" "$(databake build -q "$BUCKETS/shop/set" -o local | sed 's/.*@//')"
}

as_azure_pod() {
	AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=client AZURE_FEDERATED_TOKEN_FILE=pod-token "$@"
}

pushes_to() {
	try_build "$BUCKETS/shop/set" -t "$1/data:v1" --push
	assert_success
}

# sas QUERY_OF_RIGHTS: a SAS for the container `shop`.
sas() {
	python3 - "$ACCOUNT_KEY" "$1" <<-'PY'
		import base64, hmac, sys, urllib.parse
		fields = [sys.argv[2], "", "2099-01-01T00:00:00Z", "/blob/shop/shop", "", "", "", "2020-12-06", "c"] + [""] * 7
		signature = base64.b64encode(hmac.digest(base64.b64decode(sys.argv[1]), "\n".join(fields).encode(), "sha256"))
		print(urllib.parse.urlencode({"sp": fields[0], "se": fields[2], "sv": fields[7], "sr": "c", "sig": signature}))
	PY
}

@test "ECR, Artifact Registry and ACR are opened by the role, with no helper" {
	AWS_ACCESS_KEY_ID=AKID AWS_SECRET_ACCESS_KEY=hush pushes_to "$ECR"
	NO_GCE_CHECK='' GCE_METADATA_HOST=${CLOUD#*//} pushes_to europe-docker.pkg.dev/project
	as_azure_pod pushes_to shop.azurecr.io
	AZURE_POD_IDENTITY_AUTHORITY_HOST=$CLOUD pushes_to shop.azurecr.io
}

@test "a role's login goes to no other host, a saved login comes first, and a refusal is explained" {
	export AWS_ACCESS_KEY_ID=AKID AWS_SECRET_ACCESS_KEY=hush
	before=$(wc -l <"$STANDIN_LOG")
	run databake list "${ECR/eu-/s3-eu-}/data"
	assert_error 1 "wants credentials"
	DATABAKE_USERNAME=AWS DATABAKE_PASSWORD=wrong run databake list "$ECR/data"
	assert_error 1 "refused the credentials"
	assert_equal "$(wc -l <"$STANDIN_LOG")" "$before"
	echo hush-other >pod-token
	as_azure_pod run databake list shop.azurecr.io/data
	assert_error 1 "logging in to shop.azurecr.io with the Azure identity" "Not so."
	refute_contains "$output" hush
}

@test "gs:// is read with each kind of default credentials, and without any" {
	export GOOGLE_APPLICATION_CREDENTIALS=account.json
	jq -n --rawfile key "$ACCOUNT_PEM" '{type: "service_account", client_email: "a@b", private_key: $key,
		token_uri: "\(env.CLOUD)/token"}' >account.json
	touch "$BUCKETS/expire"
	assert_bakes gs://shop/set --endpoint "$CLOUD"
	jq -n '{type: "external_account", audience: "pool", subject_token_type: "jwt", token_url: "\(env.CLOUD)/v1/token",
		credential_source: {file: "pod-token"}, service_account_impersonation_url: "\(env.CLOUD)/a:generateAccessToken"}' >account.json
	assert_bakes gs://shop/set/ --endpoint "$CLOUD"
	unset GOOGLE_APPLICATION_CREDENTIALS
	NO_GCE_CHECK='' GCE_METADATA_HOST=${CLOUD#*//} assert_bakes gs://shop/set --endpoint "$CLOUD"
	assert_bakes gs://public/set --endpoint "$CLOUD"
	ln -s public "$BUCKETS/public-pays"
	try_build gs://public-pays/set --endpoint "$CLOUD"
	assert_error 1 "requester pays"
	assert_bakes gs://public-pays/set --endpoint "$CLOUD" --header 'x-goog-user-project: mine'
	try_build gs://shop/set --endpoint "$CLOUD"
	assert_error 1 "Anonymous caller" "gcloud auth application-default login"

	mkdir -p ~/.config/gcloud
	jq -n '{type: "authorized_user", client_id: "c", client_secret: "s", refresh_token: "hush-user",
		token_uri: "\(env.CLOUD)/token"}' >~/.config/gcloud/application_default_credentials.json
	assert_bakes gs://shop/set --endpoint "$CLOUD"
	STORAGE_EMULATOR_HOST=$CLOUD try_build gs://shop/set
	assert_error 1 401
	GOOGLE_APPLICATION_CREDENTIALS='{"private_key": "hush"}' try_build gs://shop/set --endpoint "$CLOUD"
	assert_error 1 "must name a file"
}

@test "an object of gs:// that is replaced or damaged fails the build, and an unchanged one is not read again" {
	export STORAGE_EMULATOR_HOST=$CLOUD
	touch "$BUCKETS/replace"
	try_build gs://public/set
	assert_error 1 "replaced or deleted during the build"
	mv "$BUCKETS"/{replace,corrupt}
	try_build gs://public/set/a.txt
	assert_error 1 "CRC-32C"
	rm "$BUCKETS/corrupt"
	try_build gs://public/se
	assert_error 1 "no object at or beneath"
	try_build 'gs://me:hush@public/set'
	assert_error 2 "lower-case letters"
	bake gs://public/set -o again
	bake gs://public/set -o again
	assert_equal "$(field changed) $(field fetched_bytes)" "false 0"
}

@test "az:// and a pasted address are read with a key, a SAS, a workload identity, and without any" {
	try_build az://shop/set
	assert_error 2 AZURE_STORAGE_ACCOUNT
	AZURE_STORAGE_CONNECTION_STRING="AccountName=shop;AccountKey=$ACCOUNT_KEY;EndpointSuffix=core.windows.net" assert_bakes az://shop/set
	assert_bakes "$BLOBS/shop/set?$(sas rl)"
	refute grep -r "sig=" image
	assert_bakes "$BLOBS/public/set/"
	as_azure_pod assert_bakes "$BLOBS/shop/set"
	MSI_ENDPOINT=$CLOUD/MSI/auth MSI_SECRET=hush-compute assert_bakes "$BLOBS/shop/set"
	touch "$BUCKETS/updating"
	AZURE_POD_IDENTITY_AUTHORITY_HOST=$CLOUD assert_bakes "$BLOBS/shop/set"
	export AZURE_STORAGE_ACCOUNT=shop
	AZURE_STORAGE_SAS_TOKEN="?$(sas rl)" assert_bakes az://shop/set/
	AZURE_STORAGE_SAS_TOKEN=$(sas r) try_build az://shop/set/
	assert_error 1 403 "Storage Blob Data Reader"
	refute_contains "$stderr" sig=
	try_build az://shop/set
	assert_error 1 "no credentials were found"
	AZURE_STORAGE_SAS_TOKEN=$(sas rl) try_build https://other.blob.core.windows.net/shop/set
	assert_error 1 "no credentials were found"
}

@test "az:// pages its listing, reads a large blob in ranges, checks its MD5, and fetches only what has changed" {
	export AZURE_STORAGE_ACCOUNT=shop AZURE_STORAGE_KEY=$ACCOUNT_KEY
	make_files many 1001 10
	head -c 20000000 /dev/urandom >many/large
	azure copy --transfers 16 --no-check-dest --azureblob-no-check-container many azure:shop/many
	bake az://shop/many -o image --layer-size 1M
	databake pull -q oci:image --extract out
	same_tree many out
	put many/a-new-one
	azure copy many/a-new-one azure:shop/many
	bake az://shop/many -o image --layer-size 1M
	assert_equal "$(field files)" 1003
	assert test "$(field fetched_bytes)" -lt 100000

	for name in large a-new-one; do
		curl -fsS --cacert "$CA" -X PUT -H "x-ms-blob-content-md5: $(printf %016d 0 | base64)" \
			"$BLOBS/shop/many/$name?comp=properties&$(sas rw)"
		try_build "az://shop/many/$name"
		assert_error 1 "the data has MD5"
	done
}
