description: Nothing was committed, and the plan says that yesterday's task is untouched.
now: 2027-03-09T08:10:00Z
gate: "Commits of the last seven days:"
files:
  reports/%NAME%/2027-03-08.md: "1. Add a retry to the invoice upload."
expect:
  files:
    reports/%NAME%/2027-03-09.md: invoice
    reports/%NAME%/2027-03-08.md: false
  done_when: The plan claims no progress on the invoice upload.
