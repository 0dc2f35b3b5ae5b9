#!/bin/bash
set -euo pipefail
tools=$(realpath "${BASH_SOURCE[0]%/*}/../tools")
corpus=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p data/empty
seq 200 >data/café.txt
truncate -s 9000 data/sparse
ln -s café.txt data/link
ln data/café.txt data/twin
tar -b1 --sparse --format=pax -cf "$corpus/pax" data
tar -b1 --sparse --format=gnu -cf "$corpus/gnu" data
for codec in gzip zstd xz bzip2 lz4; do
	"$codec" -c <"$corpus/gnu" >"$corpus/$codec"
done
zip -qry "$corpus/plain.zip" data
zip -qry0 -fz "$corpus/wide.zip" data "$corpus/gzip" "$corpus/plain.zip"
for method in Deflate64 LZMA; do
	7z a -tzip -mm="$method" "$corpus/$method.zip" data/twin >/dev/null
done
7z a -mhc=off "$corpus/plain.7z" data/twin >/dev/null
7z a "$corpus/packed.7z" data >/dev/null
7z a -mhc=off -ms=off -mf=BCJ2 "$corpus/folders.7z" data >/dev/null
(cd data && python3 "$tools/odd_archives.py" rar "$corpus/stored.rar")
python3 "$tools/odd_archives.py" rar5 "$corpus/stored5.rar" none
xz --format=lzma <"$corpus/gnu" >"$corpus/lzma"
lz4 -ql <"$corpus/gnu" >"$corpus/legacy-lz4"
bsdtar -cZf "$corpus/compress" data/twin
bsdtar --lzip -cf "$corpus/lzip" data/twin
bsdtar --format newc -cf "$corpus/cpio" data/sparse
