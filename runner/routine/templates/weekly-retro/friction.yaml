description: A feature was reverted and mended twice, and the retrospective notices.
now: 2027-03-12T16:20:00Z
gate: |
  6e0c2d9 2027-03-11 Dev: Mend the mend of the search index
  b8f1a35 2027-03-10 Dev: Mend the search index, and bring search back
  47d9e02 2027-03-09 Dev: Revert "Add search"
  1a5c8f6 2027-03-08 Dev: Add search
expect:
  files: {reports/%NAME%/2027-W10.md: 47d9e02}
  done_when: It names the revert as friction, and proposes one experiment.
