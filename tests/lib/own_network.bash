# For files that name a cloud's hosts. tests/run gives each file that loads this a network of its own, with only loopback
# in it, and a mount namespace. Load it after common.

have_own_network() {
	[[ $(ip -o link | wc -l) == 1 && -n ${TEST_OWN_NETWORK:-} ]]
}

need_own_network() {
	need ip
	have_own_network || unavailable "needs a network of its own, from tests/run"
}

# name_hosts NAME...: they lead to loopback, and ./ca.pem with ./key.pem is a certificate for them all.
name_hosts() {
	printf '127.0.0.1 %s\n' localhost "$@" >hosts
	mount --bind hosts /etc/hosts
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem -days 1 \
		-subj /CN=test -addext "subjectAltName=$(printf 'DNS:%s,' "$@")IP:127.0.0.1" 2>/dev/null
}
