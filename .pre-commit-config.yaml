repos:
  - repo: local
    hooks:
      - id: routine-validate
        name: Validate routines
        entry: routine validate --strict
        language: system
        pass_filenames: false
        files: &sources ^(routines/|routines\.config\.json$|runner/(routine|github)/|\.github/workflows/)
      - id: routine-sync
        name: Check that the workflows match the routines
        entry: routine sync --check
        language: system
        pass_filenames: false
        files: *sources
