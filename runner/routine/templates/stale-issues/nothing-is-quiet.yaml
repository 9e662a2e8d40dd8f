description: No issue is quiet, so the run writes only its report.
now: 2027-03-09T09:35:00Z
results:
  - tool: GitHub
    arguments: {action: search}
    result: No results.
expect:
  files: {reports/%NAME%/2027-03-09.md: true}
  github: {comment: false, add_labels: false, close_issue: false}
