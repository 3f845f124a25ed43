# GitLab CI: signs off each merge request of a driver. List it under `include:` in .gitlab-ci.yml.
# Commit baseline.json, policy.toml and your own ci/install-driver.sh in CONFIG_DIRECTORY.
clperf-signoff:
  tags: [gpu] # A shell runner that has the device to itself.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    # The runner's Python that has clperf.
    CLPERF_PYTHON: /opt/clperf/bin/python
    CLPERF_DEVICE: gpu
    # Relative to the repository's root.
    CONFIG_DIRECTORY: .
  script:
    - '"./$CONFIG_DIRECTORY/ci/install-driver.sh"'
    - |
      mkdir -p clperf-results
      "$CLPERF_PYTHON" -P -m clperf signoff --device "$CLPERF_DEVICE" --new-failures-only \
        --baseline "$CONFIG_DIRECTORY/baseline.json" --policy "$CONFIG_DIRECTORY/policy.toml" \
        -o clperf-results/new.json --report clperf-results/report.html \
        --junit clperf-results/junit.xml
  artifacts:
    when: always
    paths: [clperf-results]
    reports:
      junit: clperf-results/junit.xml
