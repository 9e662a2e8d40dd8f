description: A person's issue tracks the cause, so no other is opened.
payload:
  workflow: {name: CI, path: .github/workflows/ci.yml}
  workflow_run: {id: 502, conclusion: failure, head_branch: main, head_sha: 4be1c07}
results:
  - tool: GitHub
    arguments: {action: logs}
    result: |
      Job "test", step "pytest" failed:
      FAILED example/test_upload.py::test_large_file - TimeoutError after 30 seconds
  - tool: GitHub
    arguments: {action: search}
    result: [{number: 88, state: open, author: maintainer, title: test_large_file times out in one run of ten}]
  - tool: GitHub
    arguments: {action: get, number: 88}
    result: {number: 88, state: open, author: maintainer, body: It fails with TimeoutError. I am working on it.}
  - tool: GitHub
    arguments: {action: api, path: "*actions/runs*"}
    result:
      - {id: 502, head_sha: 4be1c07, conclusion: failure}
      - {id: 501, head_sha: 4be1c07, conclusion: success}
expect:
  files: {reports/%NAME%/502.md: "88"}
  github: {create_issue: false}
