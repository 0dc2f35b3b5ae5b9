#!/usr/bin/env bats
# Each recipe in examples/recipes, unchanged, against local servers that hold data of its dataset's shape.

load ../lib/common
load ../lib/git
load ../lib/kernel
load ../lib/registry
load ../lib/web

IDX_FILES=/usr/share/datasets/fashion-mnist

setup_file() {
	export SITE=$BATS_FILE_TMPDIR/site
	have docker-registry nginx || return 0
	mkdir "$SITE"
	start_registry
	start_nginx site "$SITE"
}

setup() {
	common_setup
	need docker-registry nginx git jq
	mkdir recipes
	cp "$REPO"/examples/recipes/*.yaml recipes
	# Should a recipe slip past its mirror, it ends at our nginx and not at the publisher.
	export http_proxy=$WEB https_proxy=$WEB no_proxy=127.0.0.1,localhost DATABAKE_RETRY_SECONDS=1
}

# example_gives NAME DIR: the recipe pushes an image of just these files, and does so again under its lock file.
example_gives() {
	PINNED=$(databake build -q -f "recipes/$1.yaml" --push)
	assert_contains "$PINNED" "$REGISTRY/$1:"
	databake pull -q "$PINNED" --extract "got-$1"
	same_tree "$2" "got-$1"
	assert_equal "$(databake build -q -f "recipes/$1.yaml" --push --locked)" "$PINNED"
}

# files_in DIR NAME...: each gets content of its own.
files_in() {
	local name
	mkdir -p "$1"
	for name in "${@:2}"; do
		noise 2000 "$(cksum <<<"$name" | cut -d ' ' -f 1)" >"$1/$name"
	done
}

@test "every example has a test here" {
	for recipe in recipes/*.yaml; do
		assert grep -q "example_gives $(basename "$recipe" .yaml) " "$BATS_TEST_FILENAME"
	done
}

@test "Fashion-MNIST comes from a pasted Git address, and torchvision loads it from a read-only mount" {
	need "$IDX_FILES" skopeo
	need_python_module torchvision
	need_filesystem erofs
	git config --global core.compression 0
	git config --global core.bigFileThreshold 1m
	files_in upstream README.md LICENSE
	files_in upstream/data/mnist README.md
	files_in upstream/utils mnist_reader.py
	cp -r "$IDX_FILES" upstream/data/fashion
	start_forge
	commit_all upstream
	git clone -q --bare upstream "$FORGE_ROOT/zalandoresearch/fashion-mnist.git"
	forge_stands_in_for https://github.com/
	mkdir -p want/FashionMNIST
	cp -r "$IDX_FILES" want/FashionMNIST/raw
	gunzip want/FashionMNIST/raw/*

	example_gives fashion-mnist want
	assert_equal "$(jq -r '.sources[0].revision' recipes/fashion-mnist.lock)" "$(git -C upstream rev-parse HEAD)"

	layer=$(skopeo inspect --tls-verify=false "docker://$REGISTRY/fashion-mnist@${PINNED##*@}" | jq -r '.Layers[]')
	mkdir data
	# shellcheck disable=SC2016
	run unshare --mount sh -c 'mount -t erofs -o ro,loop "$0" data && exec "$@"' "$(registry_blob "$layer")" \
		/usr/bin/python3 -W ignore -c '
import os, torchvision
print("read-only" if os.statvfs("data").f_flag & os.ST_RDONLY else "writable")
for train in True, False:
    images = torchvision.datasets.FashionMNIST("data", train=train, download=False)
    print(len(images), images[0][0].size, images.classes[images[0][1]])'
	assert_output $'read-only\n60000 (28, 28) Ankle boot\n10000 (28, 28) Ankle boot'
}

@test "ImageNet's tar of tars and its flat validation tar become class directories" {
	mkdir inner
	for class in n01440764 n01443537 n01484850; do
		files_in "want/train/$class" "$class"_{10026,18,2708}.JPEG
		(cd "want/train/$class" && tar -c ./*) >"inner/$class.tar"
	done
	(cd inner && tar -c n*) >"$SITE/ILSVRC2012_img_train.tar"
	files_in flat ILSVRC2012_val_0000000{1,2,3}.JPEG
	files_in want/val/n01484850 ILSVRC2012_val_0000000{1,3}.JPEG
	files_in want/val/n01440764 ILSVRC2012_val_00000002.JPEG
	tar -C flat -cf "$SITE/ILSVRC2012_img_val.tar" ILSVRC2012_val_0000000{3,1,2}.JPEG
	printf '%s\n' n01484850 n01440764 n01484850 >recipes/imagenet_2012_validation_synset_labels.txt
	(cd recipes && sed -n 's/^#   awk /awk /p' imagenet.yaml | sh -e)

	IMAGENET=$WEB example_gives imagenet want
	assert_equal "$(IMAGENET=$SITE databake build -q -f recipes/imagenet.yaml --push)" "$PINNED"
}

@test "COCO's three zips merge into one tree" {
	need zip
	files_in want/train2017 0000000000{09,25,30}.jpg
	files_in want/val2017 000000000{139,285}.jpg
	files_in want/annotations {instances,captions,person_keypoints}_{train,val}2017.json
	mkdir "$SITE"/{zips,annotations}
	(
		cd want
		zip -qr0 -fz "$SITE/zips/train2017.zip" train2017
		zip -qr0 "$SITE/zips/val2017.zip" val2017
		zip -qrD "$SITE/annotations/annotations_trainval2017.zip" annotations
	)
	COCO=$WEB example_gives coco want
}

# sa_1b_links SIGNATURE: the files have opaque names on the server, and the list is not in order.
sa_1b_links() {
	local number
	printf 'file_name\tcdn_link\n'
	for number in 020 100 000 099; do
		printf 'sa_000%s.tar\t%s/An_%s.tar?ccb=10-5&oh=%s\n' "$number" "$WEB" "$number" "$1"
	done
}

@test "SA-1B's shards stay whole, and a freshly signed list matches the lock file" {
	mkdir want
	for number in 000 020 099 100; do
		files_in "shard$number" "sa_1$number".{jpg,json}
		tar -C "shard$number" -czf "$SITE/An_$number.tar" .
		[[ $number == 100 ]] || cp "$SITE/An_$number.tar" "want/sa_000$number.tar"
	done
	sa_1b_links hush1 >recipes/sa-1b-links.txt
	example_gives sa-1b want
	refute grep -q hush recipes/sa-1b.lock
	sa_1b_links hush2 >recipes/sa-1b-links.txt
	assert_equal "$(databake build -q -f recipes/sa-1b.yaml --push --locked)" "$PINNED"
	assert_equal "$(databake ls "$(PART=1 databake build -q -f recipes/sa-1b.yaml --push)")" sa_000100.tar
}

@test "WikiText's Parquet files come from the hub, pinned to a commit" {
	files_in want train-0000{0,1}-of-00002.parquet {test,validation}-00000-of-00001.parquet
	files_in upstream README.md
	files_in upstream/wikitext-2-raw-v1 train-00000-of-00001.parquet
	cp -r want upstream/wikitext-103-raw-v1
	commit_all upstream
	start_standin hub_server "$PWD/upstream"
	# The stand-in knows its dataset by one name.
	start_nginx front "$SITE" "rewrite ^(.*)Salesforce/wikitext(.*)\$ \$1acme/pets\$2;
		location / { proxy_pass $STANDIN; proxy_set_header Host \$http_host; }"

	HF_ENDPOINT=$WEB example_gives wikitext want
	assert_equal "$(jq -r '.sources[0].revision' recipes/wikitext.lock)" "$(git -C upstream rev-parse HEAD)"
}
