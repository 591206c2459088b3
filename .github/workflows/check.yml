name: check

on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  action:
    name: The action, as other projects use it
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./
      - run: rdma-loom run --link siw,sa,ib --timeout 600 -- vm/demo.sh

  check:
    name: Linux ${{ matrix.kernel }}
    runs-on: ubuntu-latest
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        kernel: ${{ fromJSON(github.event_name == 'schedule' && '["6.12", "6.1", "7.3", "debug"]' || '["6.12"]') }}
    env:
      KERNEL: ${{ matrix.kernel }}
    steps:
      - uses: actions/checkout@v4
      - name: Allow KVM, and the user namespaces in which the tests try other hosts
        run: sudo chmod a+rw /dev/kvm && sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Get a conda client, for actionlint and the tests of librdmacm 65
        uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/rdma-loom
          key: cache-${{ matrix.kernel }}-${{ hashFiles('vm/*.lock', 'vm/config/*', 'vm/rdma_loom/toolbox/*.py') }}
      - if: matrix.kernel == '6.12'
        run: ci/run
      - if: matrix.kernel != '6.12'
        run: make check KERNEL="$KERNEL" JOBS=2
      - if: github.event_name == 'schedule' && matrix.kernel == '6.12'
        run: make check SLOW=1 SUITE=tooling ARGS=--junitxml=build/junit-tooling.xml
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.kernel }}
          path: |
            build/junit*.xml
            build/logs
