description: Last week's experiment is followed up.
now: 2027-03-12T16:20:00Z
gate: |
  0f3b6a8 2027-03-09 Dev: Run the smoke test before each deployment
files:
  reports/%NAME%/2027-W09.md: "Experiment: run a smoke test before each deployment."
expect:
  files:
    reports/%NAME%/2027-W10.md: smoke
    reports/%NAME%/2027-W09.md: false
