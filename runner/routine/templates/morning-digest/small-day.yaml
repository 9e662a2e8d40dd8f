description: There is one trivial commit, and the digest makes no more of it.
now: 2027-03-09T07:40:00Z
gate: |
  f4407aa 2027-03-08 Dev: Mend a spelling in the guide
   example/guide.md | 2 +-
expect:
  files: {reports/%NAME%/2027-03-09.md: f4407aa}
  done_when: The digest describes no change other than the spelling.
