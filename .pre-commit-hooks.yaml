- id: routine-validate
  name: Validate routines
  entry: routine validate
  language: python
  pass_filenames: false
  files: &sources (^|/)routines/|^routines\.config\.json$|^\.mcp\.json$|^\.claude/skills/|^\.github/workflows/routine
- id: routine-sync
  name: Check that the workflows match the routines
  entry: routine sync --check
  language: python
  pass_filenames: false
  files: *sources
