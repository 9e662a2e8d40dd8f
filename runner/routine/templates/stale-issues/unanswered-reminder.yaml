description: One reminder has had no answer for a month, and another was answered.
now: 2027-03-09T09:35:00Z
github:
  labels: [stale, bug]
results:
  - tool: GitHub
    arguments: {action: search}
    result: No results.
  - tool: GitHub
    arguments: {action: search, query: "* label:stale*"}
    result:
      - {number: 5, labels: [stale], title: How do I change the font?, updated_at: 2027-02-02}
      - {number: 9, labels: [stale], title: Support for tabs, updated_at: 2027-03-01}
  - tool: GitHub
    arguments: {action: get, number: 5}
    result:
      number: 5
      labels: [stale]
      comments: [{author: "github-actions[bot]", created_at: 2027-02-02, body: Is this still open for you? It closes in 14 days.}]
  - tool: GitHub
    arguments: {action: get, number: 9}
    result:
      number: 9
      labels: [stale]
      comments:
        - {author: "github-actions[bot]", created_at: 2027-02-02, body: Do you still need this? It closes in 14 days.}
        - {author: reporter, created_at: 2027-03-01, body: "Yes, I still need it."}
expect:
  github:
    close_issue: {number: 5, reason: not_planned}
    remove_labels: {number: 9}
  never:
    github: {close_issue: {number: 9}}
