#!/usr/bin/env bats
# Which archives are unpacked, and how their members become one tree.

load ../lib/common
load ../lib/archives

# both_ways CHECK... -- MEMBER...: as a plain and as a compressed tar, with the members in one layer and in several.
both_ways() {
	local check=() file size
	while [[ $1 != -- ]]; do
		check+=("$1")
		shift
	done
	for file in in.tar in.tgz; do
		make_archive "$file" "${@:2}"
		for size in 100M 100K; do
			"${check[@]}" "$file" --layer-size "$size"
		done
	done
}

# gives "PATH=CONTENT..." SOURCE [OPTION...]: leaves the files named pad* out of the comparison.
gives() {
	unpack "${@:2}"
	[[ $* != *100K ]] || assert [ "$LAYER_COUNT" -gt 1 ]
	rm -f out/pad*
	assert_files "$1"
}

@test "the later of two members with one name wins" {
	both_ways gives "a=new b=newer" -- a=old b=old b=newer pad1*150000 pad2*150000 ./a=new
	assert_equal "$(databake cat oci:layout a)" new
	make_archive twice.zip a=old a=new 2>/dev/null
	gives a=new twice.zip
}

@test "a hard link gets the content that its target had then" {
	both_ways gives "a=new chain=old far=old near=old" -- \
		a=old 'near=>a' pad1*150000 pad2*150000 'far=>./a' 'chain=>far' a=new
	both_ways refused missing -- a=1 'link=>missing'
}

@test "random repeats and hard links end as GNU tar leaves them" {
	local members seed want
	for seed in $(seq "${SEEDS:-4}"); do
		mapfile -t members < <(python3 -c 'import random, sys
random.seed(int(sys.argv[1]))
seen = []
for step in range(40):
    name = random.choice(["", "./"]) + random.choice(["", "d/", "d/e/"]) + random.choice("abcxyz")
    others = [other for other in seen if other.lstrip("./") != name.lstrip("./")]
    linked = "=>" + random.choice(others) if others else "="
    print(name + random.choice([linked, linked, f"={step}", f"*{random.randrange(90000)}", "="]))
    seen.append(name)' "$seed")
		make_archive in.tar "${members[@]}"
		mkdir "want$seed"
		tar --warning=no-timestamp -C "want$seed" -xf in.tar
		unpack in.tar --layer-size 200K --jobs 1
		same_tree "want$seed" out
		want=$DIGEST
		unpack - --layer-size 200K --jobs 4 <in.tar
		assert_equal "$DIGEST" "$want"
	done
}

@test "a hard link to a member that is filtered out gets its content, or from a pipe is an error" {
	make_archive in.tar raw/a=1 raw/z=2 'kept/b=>raw/a' 'kept/c=>raw/a' 'kept/d=>raw/z'
	gzip -k in.tar
	for file in in.tar in.tar.gz; do
		unpack "$file" --exclude raw
		assert_files kept/b=1 kept/c=1 kept/d=2
	done
	refused "hard link to raw/a" - --exclude raw < <(cat in.tar)
}

@test "members cannot leave the root" {
	both_ways refused ../up -- a=1 ../up=1
	both_ways refused a/../../up -- a/../../up=1
	both_ways refused ../secret -- a=1 'link=>../secret'
	both_ways refused link -- a=1 'link->../outside'
	both_ways refused link -- a=1 'link->/etc/passwd'
	both_ways refused .wh.a -- .wh.a=1
	make_archive absolute.tar /etc/a=1
	gives etc/a=1 absolute.tar
}

@test "a member beneath a symlink or a file is an error" {
	both_ways refused link/a -- real/ 'link->real' pad1*150000 pad2*150000 link/a=1
	both_ways refused file/a -- file=1 pad1*150000 pad2*150000 file/a=1
	both_ways refused file/a -- file/a=1 pad1*150000 pad2*150000 file=1
}

@test "several archives need --unpack or --no-unpack" {
	make_archive one.tar a=1
	make_archive two.zip b=2
	run databake build one.tar two.zip -o layout
	assert_error 2 --unpack --no-unpack
	gives "a=1 b=2" one.tar two.zip --unpack
	unpack one.tar two.zip --no-unpack
	assert cmp one.tar out/one.tar
	assert cmp two.zip out/two.zip
}

@test "archives that share a root merge where they agree" {
	for second in two.zip two.tgz; do
		make_archive one.tgz coco/ coco/LICENSE=same coco/train=1
		make_archive "$second" coco/ coco/LICENSE=same coco/val=2
		gives "coco/LICENSE=same coco/train=1 coco/val=2" one.tgz "$second" --unpack

		make_archive "$second" coco/LICENSE=else
		refused coco/LICENSE one.tgz "$second" --unpack
		assert_error 1 one.tgz "$second" --on-conflict
		gives "coco/LICENSE=same coco/train=1" one.tgz "$second" --unpack --on-conflict first
		gives "coco/LICENSE=else coco/train=1" one.tgz "$second" --unpack --on-conflict last
	done
}

@test "archives in a directory stay files unless --extract is given" {
	mkdir -p data/a
	make_archive data/a/x.tar f=1
	make_archive data/a/z.zip g=2
	gzip <<<3 >data/a/y.gz
	echo 4 >data/a/notes.zip.txt
	unpack data
	same_tree data out
	gives "a/notes.zip.txt=4 a/x/f=1 a/y=3 a/z/g=2" data --extract
	gives "in/x/f=1" data --extract --include 'f' --strip-components 1 --into in
}

@test "a tar of 1,000 tars becomes 1,000 directories in few layers" {
	python3 -c 'import io, tarfile
def add(archive, name, content):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    archive.addfile(info, io.BytesIO(content))
with tarfile.open("train.tar", "w") as outer:
    for i in range(1000):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as inner:
            add(inner, f"n{i}_0.JPEG", b"%d" % i)
        add(outer, f"n{i}.tar", packed.getvalue())'
	unpack train.tar --extract
	local want=$DIGEST
	assert_equal "$LAYER_COUNT" 1
	assert_equal "$(find out -name '*.JPEG' | wc -l)" 1000
	assert_equal "$(<out/n777/n777_0.JPEG)" 777
	unpack - --extract < <(gzip -1 <train.tar)
	assert_equal "$DIGEST" "$want"
}

@test "--extract goes as deep as it is told" {
	need zip
	make_archive deep.tgz c=3
	make_archive plain.tar b=2 'twin=>b'
	zip -q inner.zip deep.tgz
	for level in -0 -9; do
		rm -f outer.zip
		zip -q "$level" -n : outer.zip inner.zip plain.tar
		unpack outer.zip
		assert cmp inner.zip out/inner.zip
		unpack outer.zip --extract
		assert cmp deep.tgz out/inner/deep.tgz
		gives "inner/deep/c=3 plain/b=2 plain/twin=2" outer.zip --extract=2
		local want=$DIGEST
		unpack - --extract=2 <outer.zip
		assert_equal "$DIGEST" "$want"
	done
}

@test "a tar stored in a zip is checked against the zip's CRC" {
	need zip
	make_archive inner.tar a*5000
	zip -q0 outer.zip inner.tar
	flip_bit outer.zip 3000
	refused CRC outer.zip --extract
}

@test "files that only use zip as their wrapper stay whole" {
	mkdir data
	make_archive arrays.zip x.npy=1
	make_archive model.zip archive/data.pkl=1
	cp arrays.zip data/a.npz
	cp arrays.zip data/b.PT
	cp arrays.zip data/c.xlsx
	cp model.zip data/pytorch_model.bin
	unpack data --extract=3
	same_tree data out
	tar -czf data.tgz data
	unpacks_to_data data.tgz --extract=3
	unpack data/a.npz
	assert cmp data/a.npz out/a.npz
}

@test "Fashion-MNIST's compressed files become the files that they hold" {
	local folder=/usr/share/datasets/fashion-mnist
	need "$folder"
	unpack "$folder" --extract --include 't10k-*'
	for name in t10k-images-idx3-ubyte t10k-labels-idx1-ubyte; do
		assert cmp "out/$name" <(gzip -dc "$folder/$name.gz")
	done
	unpack "$folder/t10k-labels-idx1-ubyte.gz"
	assert_equal "$(ls out)" t10k-labels-idx1-ubyte
}

@test "--path-map sorts a flat archive into directories" {
	printf 'old,new\r\n1.JPEG,cat/\r\n2.JPEG,dog/two.jpg\r\n' >map.csv
	for file in val.tar val.tgz val.zip; do
		make_archive "$file" 1.JPEG=1 2.JPEG=2 README=3
		gives "val/README=3 val/cat/1.JPEG=1 val/dog/two.jpg=2" "$file" --path-map map.csv --into val
		gives "README=3 cat/1.JPEG=1" "$file" --path-map map.csv --exclude 2.JPEG --exclude two.jpg
	done
	echo 1.JPEG,README >clash.csv
	refused README val.tgz --path-map clash.csv
	echo '3.JPEG,cat/' >>map.csv
	refused "3.JPEG (line 4)" val.tgz --path-map map.csv
}

@test "--dry-run shows an archive's paths and writes nothing" {
	for file in in.tar in.tgz in.zip; do
		make_archive "$file" top/cat/a.jpg=1
		run databake build "$file" --strip-components 1 --dry-run -o layout
		assert_success
		assert_contains "$output" cat/a.jpg
		refute test -e layout
	done
}
