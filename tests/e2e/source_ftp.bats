#!/usr/bin/env bats
# FTP and FTPS, from vsftpd.

load ../lib/common
load ../lib/web

setup() {
	common_setup
	need /usr/sbin/vsftpd zip jq
	export DATABAKE_RETRY_SECONDS=3
	mkdir -p site/tree site/many
	noise 12000000 1 >site/large.bin
	seq 20000 >"site/tree/a table.csv"
	: >site/tree/empty
	for i in {01..12}; do echo "$i" >"site/many/$i.csv"; done
	(cd site/tree && zip -qr ../tree.zip . && tar czf ../tree.tar.gz .)
	find site -exec touch -d '1 hour ago' {} +
	openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -days 1 -subj /CN=test \
		-addext subjectAltName=IP:127.0.0.1 2>/dev/null
}

# serve [SETTING...]: sets FTP to HOST:PORT/DIRECTORY. Without a change of user, vsftpd serves whole paths.
serve() {
	local port
	port=$(free_port)
	printf '%s\n' listen=YES listen_address=127.0.0.1 "listen_port=$port" run_as_launching_user=YES anon_root=/ \
		anonymous_enable=YES anon_world_readable_only=NO seccomp_sandbox=NO isolate=NO isolate_network=NO \
		delay_failed_login=0 "rsa_cert_file=$PWD/ca.pem" "rsa_private_key_file=$PWD/key.pem" "$@" >"$port.conf"
	start_server "ftp-$port" "$port" /usr/sbin/vsftpd "$PWD/$port.conf"
	FTP=127.0.0.1:$port$PWD/site
}

@test "files, archives, braces and lists give the images of their local copies" {
	serve
	try_build "ftp://$FTP/large.bin"
	assert_baked site/large.bin
	try_build "ftp://$FTP/tree.zip"
	assert_baked site/tree.zip
	try_build "ftp://$FTP/tree.tar.gz"
	assert_baked site/tree.tar.gz
	try_build "ftp://$FTP/many/{01..12}.csv"
	assert_baked site/many
	printf '%s\n' "ftp://$FTP/tree/a%20table.csv" "ftp://$FTP/tree/empty" >links.txt
	try_build urls:links.txt
	assert_baked site/tree
}

@test "a missing file and a directory are named" {
	serve
	try_build "ftp://$FTP/absent.csv"
	assert_refused 1 absent.csv "no such file"
	try_build "ftp://$FTP/many"
	assert_refused 1 "not a directory"
	try_build "ftp://$FTP/many/"
	assert_refused 1 directory
}

@test "a password comes from the address or netrc, and shows nowhere" {
	echo hush-word >passwords
	serve secure_email_list_enable=YES "email_password_file=$PWD/passwords"
	try_build "ftp://$FTP/tree.zip"
	assert_refused 1 "refused the login" netrc
	try_build "ftp://anonymous:hush-wrong@$FTP/tree.zip"
	assert_refused 1 "refused the login"
	try_build "ftp://anonymous:hush-word@$FTP/tree.zip"
	assert_baked site/tree.zip
	echo "machine 127.0.0.1 login anonymous password hush-word" >~/.netrc
	try_build "ftp://$FTP/tree.zip"
	assert_baked site/tree.zip
}

@test "TLS works from the first byte and after AUTH, with the certificate checked" {
	local tls=(ssl_enable=YES allow_anon_ssl=YES force_anon_logins_ssl=YES force_anon_data_ssl=YES)
	serve "${tls[@]}" implicit_ssl=YES
	try_build "ftps://$FTP/tree.tar.gz" --ca-file ca.pem
	assert_baked site/tree.tar.gz
	try_build "ftps://$FTP/tree.tar.gz"
	assert_refused 1 --ca-file
	serve "${tls[@]}"
	try_build "ftps://$FTP/tree.tar.gz" --ca-file ca.pem
	assert_baked site/tree.tar.gz
	try_build "ftp://$FTP/tree.tar.gz" --ca-file ca.pem
	assert_baked site/tree.tar.gz
	serve
	try_build "ftps://$FTP/tree.tar.gz" --ca-file ca.pem
	assert_refused 1 "does not offer TLS"
}

@test "a server that takes two logins at a time gives every file" {
	serve max_clients=2
	DATABAKE_RETRY_SECONDS=20 try_build "ftp://$FTP/many/{01..12}.csv"
	assert_baked site/many
}

end_session() {
	sleep 1.5
	pkill -KILL -P "$(pgrep -o -g "$SERVER_PID" vsftpd)"
}

@test "a download that breaks off is resumed" {
	serve anon_max_rate=4000000
	end_session &
	try_build "ftp://$FTP/large.bin"
	wait $!
	assert_error 0 "trying again"
	assert_baked site/large.bin
}
