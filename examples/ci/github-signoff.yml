# GitHub Actions: signs off each pull request of a driver. Copy it into .github/workflows/.
# Commit baseline.json, policy.toml and your own ci/install-driver.sh in CONFIG_DIRECTORY.
name: driver sign-off
on: pull_request
permissions:
  contents: read
env:
  # The runner's Python that has clperf.
  CLPERF_PYTHON: /opt/clperf/bin/python
  CLPERF_DEVICE: gpu
  # Relative to the repository's root.
  CONFIG_DIRECTORY: .
jobs:
  signoff:
    runs-on: self-hosted # Add the label of a runner that has the device to itself.
    steps:
      - uses: actions/checkout@v7
      - name: Build and install this commit's driver
        run: '"./$CONFIG_DIRECTORY/ci/install-driver.sh"'
      - name: Sign off
        run: |
          mkdir -p clperf-results
          "$CLPERF_PYTHON" -P -m clperf signoff --device "$CLPERF_DEVICE" --new-failures-only \
            --baseline "$CONFIG_DIRECTORY/baseline.json" --policy "$CONFIG_DIRECTORY/policy.toml" \
            -o clperf-results/new.json --report clperf-results/report.html \
            --junit clperf-results/junit.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: signoff
          path: clperf-results
