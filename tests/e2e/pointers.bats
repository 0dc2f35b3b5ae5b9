#!/usr/bin/env bats
# Pointers that stand for absent data. The annexes are made by git-annex; the DVC files are as DVC 3 writes them.

load ../lib/common
load ../lib/archives
load ../lib/build
load ../lib/git
load ../lib/minio
load ../lib/web

KEY=MD5E-s5--c7af35dcd99d483d8242f12e77e69054.nii.gz

# Makes the repository `origin` with the annexed file sub/scan.nii.gz, and `clone`, which lacks its content.
make_annex() {
	need git git-annex
	git config --global user.name test
	git config --global user.email test@example.invalid
	put origin/README
	commit_all origin
	put origin/sub/scan.nii.gz
	git -C origin annex init -q
	git -C origin annex add -q sub
	git -C origin commit -qm data
	git clone -q origin clone
}

# Makes `repo`, whose pointers tell of the directory data/images and the file labels.csv.
make_dvc() {
	put repo/README
	mkdir repo/data
	printf 'outs:\n- md5: %032d.dir\n  size: 4\n  nfiles: 2\n  hash: md5\n  path: images\n' 0 >repo/data/images.dvc
	printf 'outs:\n- md5: %032d\n  size: 2\n  hash: md5\n  path: labels.csv\n' 0 >repo/labels.csv.dvc
}

pull_dvc() {
	put repo/data/images/1.jpg
	put repo/data/images/2.jpg
	put repo/labels.csv
}

# refused_as_any_source TEXT REPOSITORY: as a directory, through Git, and as the archives that a forge makes of it.
refused_as_any_source() {
	local source
	git -C "$2" archive --prefix=repo-main/ -o "$PWD/forge.zip" HEAD
	git -C "$2" archive --prefix=repo-main/ -o "$PWD/forge.tar.gz" HEAD
	for source in "$2" "git+file://$PWD/$2" forge.zip forge.tar.gz; do
		refused "$1" "$source"
		assert_error 1 --allow-lfs-pointers
		unpack "$source" --allow-lfs-pointers
		# The layers that were just stored must not let it through.
		run databake build "$source" -o layout
		assert_error 1 "$1"
	done
}

@test "an annex link without its content is refused, with the command that fetches it" {
	make_annex
	refused_as_any_source "git annex get" clone
	refused "git annex get" "git+file://$PWD/clone" --follow-symlinks
	refused "git annex get" "git+file://$PWD/clone#path=sub/scan.nii.gz"
	unpack clone --exclude sub
}

@test "the pointer files of an adjusted branch, and links checked out as files, are refused" {
	make_annex
	git -c core.symlinks=false clone -q origin plain
	refused "git-annex pointer" plain
	git -C clone annex init -q
	git -C clone annex adjust -q --unlock
	refused_as_any_source "git-annex pointer" clone
	refused "git-annex pointer" clone --extract
	git -C clone annex get -q .
	unpack clone
	assert cmp out/sub/scan.nii.gz origin/sub/scan.nii.gz
}

@test "text that only speaks of an annex is data" {
	put repo/list "/annex/objects/$KEY"$'\n'"/annex/objects/$KEY"
	put repo/folder /annex/objects/
	put repo/note "see .git/annex/objects/Qf/1k/$KEY/$KEY"
	unpack repo
	same_tree repo out
}

@test "a DVC pointer without its data is refused, with the command that fetches it" {
	need git
	make_dvc
	commit_all repo
	refused_as_any_source "dvc pull" repo
	refused "dvc pull" - <forge.tar.gz
	refused "dvc pull" forge.zip --strip-components 1 --into x --dry-run
	refused "dvc pull" repo/labels.csv.dvc
	put repo/labels.csv
	mkdir repo/data/images
	refused "data/images, the data that it stands for, is absent" repo
}

@test "empty files do not stand in for a DVC output that has a size" {
	make_dvc
	pull_dvc
	: >repo/labels.csv
	refused "labels.csv, the data that it stands for, is absent or empty" repo
	tar -czf repo.tar.gz repo
	refused "dvc pull" repo.tar.gz
	sed -i 's/size: 2/size: 0/' repo/labels.csv.dvc
	: >repo/data/images/1.jpg
	unpack repo
	: >repo/data/images/2.jpg
	refused "data/images, the data" repo
}

@test "pointers behind a link list are refused" {
	need nginx
	make_dvc
	put repo/scan.nii.gz "/annex/objects/$KEY"
	put repo/labels.csv
	start_nginx web "$PWD/repo"
	printf '%s\n' "$WEB/README" "$WEB/scan.nii.gz" >annex.txt
	refused "git annex get" urls:annex.txt
	printf '%s\n' "$WEB/README" "$WEB/labels.csv.dvc" >dvc.txt
	refused "dvc pull" urls:dvc.txt
	echo "$WEB/labels.csv" >>dvc.txt
	unpack urls:dvc.txt
}

@test "pointers in a bucket are refused" {
	need minio rclone
	start_minio
	make_dvc
	put repo/scan.nii.gz "/annex/objects/$KEY"
	minio_upload repo data
	refused "dvc pull" s3://data/
	pull_dvc
	minio_upload repo data
	refused "git annex get" s3://data/
	unpack s3://data/ --exclude scan.nii.gz
}

@test "a DVC work tree with its data bakes, wherever the options move it" {
	make_dvc
	pull_dvc
	tar -czf repo.tar.gz ./repo
	unpack repo.tar.gz --strip-components 1
	same_tree repo out
	refute_contains "$SAID" warning
	echo labels.csv,tables/ >map.csv
	unpack repo --path-map map.csv --into x
	gzip repo/labels.csv
	sed -i 's/labels.csv/labels.csv.gz/' repo/labels.csv.dvc
	tar -cf repo.tar repo
	unpack repo.tar --extract
	unpack repo --extract
	rm repo/data/images/2.jpg
	unpack repo
	assert_contains "$SAID" "has 1 of the 2 files"
}

@test "DVC outputs that the filters leave out are not missed" {
	make_dvc
	unpack repo --exclude data/images --exclude '*.csv'
	refute_contains "$SAID" warning
	unpack repo --include /README --include /labels.csv.dvc
	printf '%s\n' images/ labels.csv >repo/.databakeignore
	unpack repo
	pull_dvc
	echo '*.jpg' >repo/.databakeignore
	unpack repo
	rm repo/.databakeignore
	unpack repo --exclude '*.jpg'
	tar -cf repo.tar repo
	unpack repo.tar --include '*.dvc'
}

@test "the outputs in dvc.lock are looked for where their stages run" {
	put repo/README
	cat >repo/dvc.yaml <<-'EOF'
		stages:
		  each:
		    foreach: [x]
		    do: {cmd: make, wdir: work, outs: ["../${item}.txt"], metrics: [{m.json: {cache: false}}]}
		  prepare: {cmd: make, wdir: work, outs: [a.txt]}
	EOF
	cat >repo/dvc.lock <<-'EOF'
		schema: '2.0'
		stages:
		  each@x: {cmd: make, outs: [{path: ../x.txt, md5: a}, {path: m.json, md5: b}]}
		  prepare: {cmd: make, outs: [{path: a.txt, md5: c}, {path: "s3://elsewhere/b", etag: d}]}
		  dropped: {cmd: make, outs: [{path: old.txt, md5: e}]}
	EOF
	refused "x.txt, the data" repo
	put repo/x.txt
	refused "work/a.txt, the data" repo
	put repo/work/a.txt
	unpack repo
}

@test "a .dvc file that is not DVC's is just a file" {
	mkdir repo
	noise 100000 1 >repo/tape.dvc
	put repo/notes.dvc 'outs: [a, {path: b}]'
	put repo/broken.dvc 'outs: ['
	put repo/dvc.lock 1234
	unpack repo
	same_tree repo out
	unpack - < <(tar -C repo -cf - .)
	same_tree repo out
}

@test "a subdataset or submodule that is not installed is refused" {
	put repo/README
	printf '[submodule "%s"]\n\tpath = %s\n\turl = ./%s\n' tools{,,} raw{,,} >repo/.gitmodules
	unpack repo
	printf '\tdatalad-id = 2dbb36ef-782b-4dbc-b2f5-1181f9c388ae\n' >>repo/.gitmodules
	refused "datalad get" repo
	mkdir repo/raw repo/tools
	refused "git submodule update" repo
	refused "datalad get" - --exclude tools < <(tar -cf - repo)
	unpack repo --allow-lfs-pointers
	put repo/raw/scan
	unpack repo --exclude tools
}

@test "a submodule that a clone leaves empty is refused" {
	need git
	put part/file
	commit_all part
	put repo/README
	git clone -q part repo/part
	printf '[submodule "part"]\n\tpath = part\n\turl = ../part\n\tupdate = none\n' >repo/.gitmodules
	commit_all repo
	refused "update = none" "git+file://$PWD/repo"
	unpack "git+file://$PWD/repo" --exclude part
	unpack "git+file://$PWD/repo" --allow-lfs-pointers
	assert test -d out/part
}
