# Bakes a dataset every night and pushes it to GHCR. Save it as .github/workflows/dataset.yml, then set
#   OWNER      to the account that holds your copy of databake and its releases
#   CHECKSUM   to the SHA-256 of the release's tarball, from the .sha256 file beside it
#
# WARNING: deleting untagged manifests breaks pinned digests. When the data changes, :nightly moves and the version
# before it loses its tag, while jobs still name it by digest. Even a tagged image's per-platform manifests have no
# tag. Do not let a clean-up job or a retention rule delete this package's untagged versions.
name: Dataset

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read
  packages: write

# Two runs at once would race to move the tag.
concurrency: dataset

jobs:
  bake:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4

      - id: bake
        uses: OWNER/databake@v0.2.0
        with:
          checksum: CHECKSUM
          recipe: databake.yaml
          tags: ghcr.io/${{ github.repository }}/dataset:nightly
          args: |
            --max-shrink=10
            --annotation=org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
          username: ${{ github.actor }}
          password: ${{ secrets.GITHUB_TOKEN }}

      - name: Announce the new version
        if: steps.bake.outputs.changed == 'true'
        env:
          REFERENCE: ${{ steps.bake.outputs.reference }}
        run: echo "::notice::Train on $REFERENCE"
