name: Performance gate

# No pull request starts this, since it runs the code as root on a machine that stays. A push to one
# of this repository's branches does, and its pull request shows the result.
on:
  push:
    branches: ["**"]
  workflow_dispatch:
    inputs:
      update:
        description: Record a new baseline (from the default branch only)
        type: boolean
        default: false

permissions:
  contents: read

# Two runs would disturb each other, whatever their branches.
concurrency:
  group: performance-gate
  cancel-in-progress: false

jobs:
  gate:
    name: Gate
    runs-on: [self-hosted, linux, pillion-gate]
    timeout-minutes: 90
    steps:
      - name: Refuse a baseline from another branch
        if: inputs.update && github.ref_name != github.event.repository.default_branch
        run: |
          echo "::error::Record a baseline from the default branch."
          exit 1
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install what the lab needs, build, and serve once
        run: sudo ./dev demo
      - name: Measure and judge
        env:
          BASELINE: ${{ vars.GATE_BASELINE || '/var/lib/pillion-gate/baseline.json' }}
          INVENTORY: ${{ vars.GATE_INVENTORY }}
          UPDATE: ${{ inputs.update }}
        shell: bash
        run: |
          options=(--baseline "$BASELINE")
          [[ -z $INVENTORY ]] || options+=(--inventory "$INVENTORY")
          [[ $UPDATE != true ]] || options+=(--update)
          status=0
          echo '```' >>"$GITHUB_STEP_SUMMARY"
          sudo .venv/bin/pillion-lab gate "${options[@]}" | tee -a "$GITHUB_STEP_SUMMARY" || status=$?
          echo '```' >>"$GITHUB_STEP_SUMMARY"
          case $status in
          0) ;;
          1) echo "::error title=Fail::The build is slower than its baseline or a required ratio." ;;
          3) echo "::error title=Too noisy to tell::Quieten the testbed, and run the job again." ;;
          *) echo "::error title=Error::The run could not be judged: see the log." ;;
          esac
          exit "$status"
      - name: Return root's files to the runner
        if: always()
        run: "[ ! -x dev ] || sudo ./dev hand-back"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate-${{ github.run_attempt }}
          path: results/
          retention-days: 90
