# yaml-language-server: $schema=../../docs/databake.schema.json
#
# ImageNet (ILSVRC 2012) as train/CLASS/ and val/CLASS/, the layout that ImageFolder reads.
# Accept the terms at image-net.org first. Set IMAGENET to a mirror or a directory if you have the two tars.
#
# The validation tar is flat. Fetch research/slim/datasets/imagenet_2012_validation_synset_labels.txt
# from github.com/tensorflow/models, which gives one class a line, and make the map beside this recipe:
#
#   awk '{ printf "ILSVRC2012_val_%08d.JPEG,%s/\n", NR, $1 }' imagenet_2012_validation_synset_labels.txt >imagenet-val.csv
#   databake build -f imagenet.yaml --push
image: ${REGISTRY:-localhost:5000}/imagenet:2012
sources:
  # A tar of 1,000 tars: n01440764.tar becomes train/n01440764/.
  - from: ${IMAGENET:-https://image-net.org/data/ILSVRC/2012}/ILSVRC2012_img_train.tar
    unpack: true
    extract: true
    into: train
  - from: ${IMAGENET:-https://image-net.org/data/ILSVRC/2012}/ILSVRC2012_img_val.tar
    unpack: true
    path-map: imagenet-val.csv
    into: val
