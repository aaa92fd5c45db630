# These run the checkout's own code, so the development environment must be active.
files: ^(tools|exporter|tests)/
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: system
        types_or: [python, pyi]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, pyi]
        require_serial: true
      - id: trueup-docstrings
        name: trueup docstrings
        entry: trueup docstrings --force-exclude
        language: system
        types_or: [python, pyi]
        require_serial: true
      - id: trueup-asserts
        name: trueup asserts
        entry: trueup asserts --force-exclude
        language: system
        types_or: [python, pyi]
        require_serial: true
      - id: trueup-templates
        name: trueup templates
        entry: trueup templates --force-exclude
        language: system
        types_or: [python, pyi]
        require_serial: true
      - id: trueup-expect
        name: trueup expect
        entry: trueup expect --tracked
        language: system
        pass_filenames: false
        always_run: true
