# The hooks run the project's own tools, so they have the versions that CI has.
repos:
  - repo: local
    hooks:
      - id: style
        name: lint rules and formatting
        entry: uv run poe style
        language: system
        types: [python]
        pass_filenames: false
      - id: imports
        name: import contracts
        entry: uv run poe imports
        language: system
        types: [python]
        pass_filenames: false
