# What the packaging scripts share. Each works in $work, which is removed when it ends.
# shellcheck disable=SC2034 # the scripts read what is set here

SOURCE=$(cd "${BASH_SOURCE[0]%/*}/.." && pwd)
export LC_ALL=C TZ=UTC
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The files taken from this system, for write_licences.
bundled=()

die() {
	printf '%s: %s\n' "${0##*/}" "$1" >&2
	[[ -z ${2-} ]] || printf '  hint: %s\n' "$2" >&2
	exit 1
}

# need_file FILE DEBIAN_PACKAGE
need_file() {
	[[ -e $1 ]] || die "$1 is missing" "run \`apt-get install $2\`, or \`make deps\`"
}

need_debian() {
	command -v dpkg-query >/dev/null ||
		die "this needs Debian or a derivative, whose packages name the libraries and their licences" \
			"elsewhere, use \`make install\`"
}

version_of() {
	local line
	line=$("$1" --version)
	echo "${line#databake }"
}

# Debugging data names the directory of the checkout, and the build id hashes it.
strip_program() {
	strip -R .comment -R .note.gnu.build-id -o "$2" "$1"
	chmod 755 "$2"
}

# find_libraries PROGRAM...: sets `loader`, `libraries`, and `libc_dir`, beneath which the iconv modules are.
find_libraries() {
	local listing
	listing=$(env -u LD_PRELOAD ldd "$@")
	[[ $listing != *"not found"* ]] || die "a library is missing: $(grep -m 1 'not found' <<<"$listing")"
	listing=$(sed -n 's|^\t\(.* => \)\{0,1\}\(/.*\) (0x.*|\2|p' <<<"$listing" | sort -u)
	loader=$(grep -m 1 '/ld[-0-9][^/]*$' <<<"$listing")
	mapfile -t libraries < <(grep -vxF "$loader" <<<"$listing")
	libc_dir=$(dirname "$(realpath "$(grep '/libc\.so' <<<"$listing")")")
}

# bundle DIR FILE...: copies files of this system, following links.
bundle() {
	mkdir -p "$1"
	cp -RL -t "$1" "${@:2}"
	bundled+=("${@:2}")
}

# The packages that the bundled files came from. dpkg knows a file under /lib or /usr/lib, but not both.
bundled_packages() {
	local file real owners names=()
	mapfile -t real < <(realpath "${bundled[@]}")
	for file in "${real[@]}"; do
		names+=("$file" "${file#/usr}")
	done
	owners=$(dpkg-query -S "${names[@]}" 2>/dev/null | grep -v '^diversion ') || true
	for file in "${real[@]}"; do
		[[ $owners$'\n' == *": $file"$'\n'* || $owners$'\n' == *": ${file#/usr}"$'\n'* ]] ||
			die "no package owns $file, so its licence is unknown" "build against the distribution's libraries"
	done
	awk -F ': /' '{ gsub(/, /, "\n", $1); print $1 }' <<<"$owners" | sort -u
}

# write_licences DIR: a list of what is bundled, and each one's terms. Sets `packages`.
write_licences() {
	local package
	bundled_packages >"$work/packages"
	mapfile -t packages <"$work/packages"
	mkdir -p "$1"
	for package in "${packages[@]%:*}"; do
		[[ -e /usr/share/doc/$package/copyright ]] ||
			die "the licence of $package is not on this system" "install the package again, with /usr/share/doc"
		cat "/usr/share/doc/$package/copyright" >"$1/$package.copyright"
	done
	cp -RL /usr/share/common-licenses "$1/"
	{
		echo "databake is under the Apache License 2.0. It comes with unchanged files of these packages of"
		sed -n 's/^PRETTY_NAME="\(.*\)"/\1./p' /etc/os-release
		echo "The terms of each are in PACKAGE.copyright, and the licences that those name in common-licenses/."
		echo "The second column, given to \`apt-get source\`, fetches a package's source."
		echo
		# shellcheck disable=SC2016 # dpkg-query expands them
		dpkg-query -W -f '${Package;-24} ${source:Package}=${source:Version}\n' "${packages[@]}"
	} >"$1/README"
}

# archive DIR MEMBER...: a tar on stdout, the same whoever makes it and whenever.
archive() {
	tar -C "$1" --format=gnu --sort=name --mtime="@${SOURCE_DATE_EPOCH:-0}" --owner=0 --group=0 --numeric-owner \
		--hard-dereference -cf - "${@:2}"
}

sha256_of() {
	local sum
	sum=$(openssl dgst -sha256 -r <"$1")
	echo "${sum%% *}"
}
