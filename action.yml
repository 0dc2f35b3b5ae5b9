name: databake
description: Bake a dataset into an OCI image and push it
branding:
  icon: database
  color: orange

inputs:
  recipe:
    description: A recipe file. With neither this nor `source`, databake.yaml is used
  source:
    description: What to bake, one source on each line
  tags:
    description: Names to push to, one on each line or with commas between. They replace the recipe's
  args:
    description: More flags for `databake build`, one on each line, as --flag or --flag=value
  working-directory:
    description: The directory that paths start from
    default: .
  registry:
    description: The one host that gets the login. The default is the host of `tags`, if they name only one
  username:
    description: The registry's user
  password:
    description: The registry's password or token, from a secret
  version:
    description: The release of databake to install. The default is the action's own version
  checksum:
    description: The SHA-256 of that release's tarball, from the .sha256 file beside it
    required: true
  download-url:
    description: The directory that holds the tarball. The default is the release in the action's own repository

outputs:
  reference:
    description: The image's name pinned by its digest, HOST/REPO:TAG@sha256:HEX
    value: ${{ steps.build.outputs.reference }}
  digest:
    description: sha256:HEX
    value: ${{ steps.build.outputs.digest }}
  changed:
    description: true if the tag named another image before, or none; else false
    value: ${{ steps.build.outputs.changed }}

# Inputs reach the scripts only as variables: an expression inside `run` would be read by the shell.
runs:
  using: composite
  steps:
    - name: Install databake
      id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packaging/action/install"
      env:
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_CHECKSUM: ${{ inputs.checksum }}
        INPUT_DOWNLOAD_URL: ${{ inputs.download-url }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
    - name: Build and push
      id: build
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packaging/action/build"
      working-directory: ${{ inputs.working-directory }}
      env:
        DATABAKE_PROGRAM: ${{ steps.install.outputs.program }}
        INPUT_RECIPE: ${{ inputs.recipe }}
        INPUT_SOURCE: ${{ inputs.source }}
        INPUT_TAGS: ${{ inputs.tags }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_REGISTRY: ${{ inputs.registry }}
        INPUT_USERNAME: ${{ inputs.username }}
        INPUT_PASSWORD: ${{ inputs.password }}
