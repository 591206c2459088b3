name: check

on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  check:
    name: Linux ${{ matrix.kernel }}
    runs-on: ubuntu-latest
    container:
      image: debian:12
      options: --init --device /dev/kvm
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        kernel: ${{ fromJSON(github.event_name == 'schedule' && '["6.12", "6.1", "7.3", "debug"]' || '["6.12"]') }}
    env:
      LOOM_CACHE: /var/cache/rdma-loom
      KERNEL: ${{ matrix.kernel }}
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git make zstd
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Get a conda client, for the tests of librdmacm 65
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - uses: actions/cache@v4
        with:
          path: /var/cache/rdma-loom
          key: kernels-${{ matrix.kernel }}-${{ hashFiles('vm/kernels.lock', 'vm/config/*') }}
      - if: matrix.kernel == '6.12'
        run: .ci/run
      - if: matrix.kernel != '6.12'
        run: make check KERNEL="$KERNEL" JOBS=2
      - if: github.event_name == 'schedule' && matrix.kernel == '6.12'
        run: make check SLOW=1 SUITE=packages ARGS=--junitxml=build/junit-packages.xml
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.kernel }}
          path: |
            build/junit*.xml
            build/logs
