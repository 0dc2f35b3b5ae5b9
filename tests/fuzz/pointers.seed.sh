#!/usr/bin/env bash
set -eu
printf '/annex/objects/MD5E-s5--c7af.gz\n' >"$1/pointer"
printf '../.git/annex/objects/Qf/1k/URL--a/URL--a' >"$1/link"
printf 'wdir: ..\nouts:\n- {md5: 0.dir, nfiles: 2, path: b/../c}\n' >"$1/dvc"
printf 'schema: 2\nstages:\n  s: {wdir: w, outs: [{path: a, md5: b}], metrics: [{"$%s.json": {cache: false}}]}\n' '{x}' >"$1/lock"
printf '[submodule "a"]\n\tpath = "a b"\n\tdatalad-id = 1\n' >"$1/modules"
