name: Guests

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: guests-${{ github.ref }}

jobs:
  matrix:
    name: Every kernel with every NIC
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # Privileges also bring /dev/kvm, where the runner has it.
    container:
      image: debian:12
      options: --privileged --init
    steps:
      - name: Install git
        run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install what the tests need, and check the build
        run: ./dev quick
      - run: .venv/bin/tox -e vm -- --junit-xml=results/guests.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: guests-${{ github.run_attempt }}
          path: results/
