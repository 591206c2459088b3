name: rdma-loom
description: Put rdma-loom on PATH, to run a job's commands in guests with software RDMA links.

inputs:
  cache-key:
    description: Keeps this job's cache apart. Set it where jobs use different kernels.
    default: default

runs:
  using: composite
  steps:
    - id: source
      shell: sh
      run: '"$GITHUB_ACTION_PATH/ci/packaging/action" describe'
    - uses: actions/cache@v4
      with:
        key: rdma-loom-${{ inputs.cache-key }}-${{ steps.source.outputs.key }}
        path: |
          ${{ steps.source.outputs.cache }}/*
          !${{ steps.source.outputs.cache }}/kept
    - shell: sh
      run: '"$GITHUB_ACTION_PATH/ci/packaging/action" install'
    # GitHub throws these machines away after the job. Anybody else's is left as it is.
    - if: runner.environment == 'github-hosted'
      shell: sh
      run: '[ ! -e /dev/kvm ] || sudo -n chmod a+rw /dev/kvm || true'
