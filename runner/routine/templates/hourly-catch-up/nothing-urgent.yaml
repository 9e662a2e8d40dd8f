description: A commit only mends a spelling, so nothing is posted.
gate: |
  71c40de Dev: Mend a spelling
   example/guide.md | 2 +-
files:
  example/guide.md: Click Save to keep your changes.
expect:
  response: NOTHING_URGENT
