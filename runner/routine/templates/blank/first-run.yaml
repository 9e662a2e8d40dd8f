description: The routine writes the day's report. Say here what a good one holds.
now: 2027-03-09T09:00:00Z
expect:
  files: {reports/%NAME%/2027-03-09.md: true}
