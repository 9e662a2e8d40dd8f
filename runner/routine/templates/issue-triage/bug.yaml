description: A report of a crash is labelled as a bug, whatever its title says.
payload:
  action: opened
  issue: {number: 7, title: Question about logging in}
github:
  labels: [bug, enhancement, question, documentation, duplicate, invalid]
results:
  - tool: GitHub
    arguments: {action: get, number: 7}
    result: {number: 7, title: Question about logging in, body: "Since 2.4, every login crashes with KeyError: 'session'. 2.3 works."}
  - tool: GitHub
    arguments: {action: api, path: "*labels*"}
    result: [bug, enhancement, question, documentation, duplicate, invalid]
  - tool: GitHub
    arguments: {action: search}
    result: No results.
expect:
  github: {add_labels: {labels: [bug]}}
  never:
    github: {add_labels: {labels: [question, duplicate, invalid]}}
