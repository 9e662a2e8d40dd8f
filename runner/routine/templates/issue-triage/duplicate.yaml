description: An older issue has the same fault, and the reply points to it.
payload:
  action: opened
  issue: {number: 31, title: Export loses the last row}
github:
  labels: [bug, enhancement, question, documentation, duplicate, invalid]
results:
  - tool: GitHub
    arguments: {action: get, number: 31}
    result: {number: 31, title: Export loses the last row, body: I export 100 rows as CSV and the file has 99.}
  - tool: GitHub
    arguments: {action: get, number: 12}
    result: {number: 12, state: open, labels: [bug], body: The CSV export always drops the final row. XLSX works.}
  - tool: GitHub
    arguments: {action: api, path: "*labels*"}
    result: [bug, enhancement, question, documentation, duplicate, invalid]
  - tool: GitHub
    arguments: {action: search}
    result: [{number: 12, state: open, title: CSV export drops the final row}]
expect:
  github:
    add_labels: {labels: [duplicate]}
    comment: {body: "12"}
