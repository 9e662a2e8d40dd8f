description: The change is sound, so the review has no comment on a line.
payload:
  action: opened
  pull_request: {number: 22, draft: false}
files:
  example/guide.md: Click Save to keep your changes.
github:
  patches: {example/guide.md: "@@ -1 +1 @@"}
results:
  - tool: GitHub
    arguments: {action: get}
    result: {number: 22, title: Mend a spelling in the guide}
  - tool: GitHub
    arguments: {action: diff}
    result: |
      example/guide.md
        -Click Save to keep your chnages.
      1 +Click Save to keep your changes.
expect:
  github: {review: true}
  never:
    github: {review: {comments: [{path: example/guide.md}]}}
