# A real NFS server: nfs-ganesha and rpcbind. They insist on fixed ports and on every address, so they get a network of
# their own, which holds nothing but loopback. Needs root.

# start_nfs: exports NFS_ROOT/open (any port, root squashed) and NFS_ROOT/strict (ports below 1024 only), which
# version 4 shows as /open and /strict. Exports NFS_ROOT and NFS_PID. NFS_NETWORK may name a network namespace.
start_nfs() {
	local folder name id=0 network=(unshare --net)
	[[ -z ${NFS_NETWORK:-} ]] || network=(nsenter --net="$NFS_NETWORK" unshare)
	folder=$(scope_dir)/nfs
	NFS_ROOT=$folder/exports
	mkdir -p "$NFS_ROOT"/{open,strict}
	cat >"$folder/ganesha.conf" <<-EOF
		NFS_CORE_PARAM { Protocols = 3, 4; MNT_Port = 20048; Enable_NLM = false; Enable_RQUOTA = false; }
		NFSV4 { Graceless = true; RecoveryRoot = "$folder"; Only_Numeric_Owners = true; }
		NFS_KRB5 { Active_krb5 = false; }
		MDCACHE { Dir_Chunk = 0; }
	EOF
	for name in open:false strict:true; do
		id=$((id + 1))
		cat >>"$folder/ganesha.conf" <<-EOF
			EXPORT {
				Export_Id = $id; Path = "$NFS_ROOT/${name%:*}"; Pseudo = "/${name%:*}";
				PrivilegedPort = ${name#*:}; Access_Type = RO; Squash = Root; SecType = sys;
				Protocols = 3, 4; Attr_Expiration_Time = 0; FSAL { Name = VFS; }
			}
		EOF
	done
	# shellcheck disable=SC2016 # the inner shell expands $1
	start_background nfs "${network[@]}" --mount sh -ec '
		ip link set lo up
		mount -t tmpfs tmpfs /run
		mkdir /run/rpcbind
		rpcbind -f &
		until rpcinfo -p 127.0.0.1 >/dev/null 2>&1; do sleep 0.05; done
		exec ganesha.nfsd -F -L STDOUT -f "$1" -p /run/ganesha.pid' sh "$folder/ganesha.conf"
	export NFS_ROOT NFS_PID=$SERVER_PID
	wait_until 30 grep -q 'NFS SERVER INITIALIZED' "$SERVER_LOG" || fail "$(tail -n 30 "$SERVER_LOG")"
}

# beside_nfs COMMAND...: runs it in the server's network, where the server is 127.0.0.1.
beside_nfs() {
	nsenter --net --target "$NFS_PID" "$@"
}
