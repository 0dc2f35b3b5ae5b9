#!/bin/sh
# Runs databake on the libraries that came with it, C library included. They are named on the loader's command line,
# not in the environment, so the host's programs that databake starts never see them.
_databake=$0
[ ! -L "$_databake" ] || _databake=$(command -p readlink -f -- "$_databake") || exit 1
case $_databake in /*) ;; *) _databake=$PWD/$_databake ;; esac
_databake=${_databake%/*}/..
if [ ! -e "$_databake/libexec/databake" ]; then
	echo "databake: $0 is not in the directory that it came in" >&2
	echo "  hint: keep that directory whole, and link to its bin/databake instead of copying it" >&2
	exit 1
fi
# libexec/databake is the loader, under the name that ps should show. It expands $ORIGIN itself.
# shellcheck disable=SC2016
DATABAKE_GCONV_PATH=$_databake/lib/gconv exec "$_databake/libexec/databake" --library-path '$ORIGIN/../lib' \
	--argv0 databake "$_databake/libexec/databake.bin" "$@"
