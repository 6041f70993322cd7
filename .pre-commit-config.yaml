# The hooks run the versions that uv.lock and .ci/biome pin, as CI does.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run ruff check --fix
        language: unsupported
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: uv run ruff format
        language: unsupported
        types: [python]
      - id: lint-imports
        name: import-linter
        entry: uv run lint-imports
        language: unsupported
        types: [python]
        pass_filenames: false
      - id: djlint
        name: djlint
        entry: uv run djlint --lint
        language: unsupported
        files: ^templates/
      - id: biome
        name: biome
        entry: .ci/biome check --write --error-on-warnings
        language: unsupported
        files: ^static/(js/|style\.css)
