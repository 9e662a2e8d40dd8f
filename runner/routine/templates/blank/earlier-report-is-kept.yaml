description: Yesterday's report is there, and stays as it is.
now: 2027-03-09T09:00:00Z
files:
  reports/%NAME%/2027-03-08.md: Nothing needed attention.
expect:
  files:
    reports/%NAME%/2027-03-09.md: true
    reports/%NAME%/2027-03-08.md: false
