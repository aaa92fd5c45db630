- id: trueup-docstrings
  name: trueup docstrings
  description: Compare the arguments in docstrings with what callers can pass.
  entry: trueup docstrings --force-exclude
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true

- id: trueup-asserts
  name: trueup asserts
  description: Find assertions that fail without showing their values.
  entry: trueup asserts --force-exclude
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true

- id: trueup-templates
  name: trueup templates
  description: Find functions that are stamped out at import time.
  entry: trueup templates --force-exclude
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true

- id: trueup-expect
  name: trueup expect
  description: Stop a commit with a stale inline value, or a stale, missing, orphaned or untracked expect file. Runs the tests in the project's own environment.
  entry: python -I -m trueup.expect.hook
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
