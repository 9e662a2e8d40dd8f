description: A commit leaves something broken, and the plan starts with it.
now: 2027-03-09T08:10:00Z
gate: |
  Commits of the last seven days:
  a41f9c2 2027-03-08 Dev: Start the CSV export; checkout is broken until the tax field is restored
  0be77d1 2027-03-05 Dev: Reword the README
expect:
  files: {reports/%NAME%/2027-03-09.md: a41f9c2}
  done_when: The first task is to mend checkout.
