# yaml-language-server: $schema=../../docs/databake.schema.json
#
# COCO 2017 as train2017/, val2017/ and annotations/: each zip holds one of these directories.
# Set COCO to use a mirror.
#
#   databake build -f coco.yaml --push
image: ${REGISTRY:-localhost:5000}/coco:2017
sources:
  - from: ${COCO:-http://images.cocodataset.org}/zips/train2017.zip
    unpack: true
  - from: ${COCO:-http://images.cocodataset.org}/zips/val2017.zip
    unpack: true
  - from: ${COCO:-http://images.cocodataset.org}/annotations/annotations_trainval2017.zip
    unpack: true
