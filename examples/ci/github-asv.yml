# GitHub Actions: fails a pull request that slows a driver's transfers. Copy it into
# .github/workflows/, and complete driver-asv/asv.conf.json in CONFIG_DIRECTORY.
name: driver speed
on: pull_request
permissions:
  contents: read
env:
  # The runner's Python that has clperf with its asv extra.
  CLPERF_PYTHON: /opt/clperf/bin/python
  CLPERF_DEVICE: gpu
  # Relative to the repository's root.
  CONFIG_DIRECTORY: .
jobs:
  asv:
    runs-on: self-hosted # Add the label of a runner that has the device to itself.
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - name: Compare with the base commit
        env:
          BASE_COMMIT: ${{ github.event.pull_request.base.sha }}
        run: |
          cd "./$CONFIG_DIRECTORY/driver-asv"
          "$CLPERF_PYTHON" -m asv machine --yes
          "$CLPERF_PYTHON" -m asv continuous --show-stderr --factor 1.1 "$BASE_COMMIT" HEAD
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: asv
          include-hidden-files: true
          path: |
            ${{ env.CONFIG_DIRECTORY }}/driver-asv/.asv/results
            ${{ env.CONFIG_DIRECTORY }}/driver-asv/.asv/clperf
