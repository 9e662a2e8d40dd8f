description: A commit has broken a test, and no issue tracks it.
payload:
  workflow: {name: CI, path: .github/workflows/ci.yml}
  workflow_run: {id: 501, conclusion: failure, head_branch: main, head_sha: 4be1c07}
files:
  example/cart.py: |
    def total(prices):
        return sum(prices[1:])
results:
  - tool: GitHub
    arguments: {action: logs}
    result: |
      Job "test", step "pytest" failed:
      FAILED example/test_cart.py::test_total - assert total([2, 3]) == 5, but it is 3
  - tool: GitHub
    arguments: {action: search}
    result: No results.
  - tool: GitHub
    arguments: {action: api, path: "*actions/runs*"}
    result:
      - {id: 501, head_sha: 4be1c07, conclusion: failure}
      - {id: 500, head_sha: 90aa3d2, conclusion: success}
  - tool: GitHub
    arguments: {action: api, path: "*compare/*"}
    result: "4be1c07 Tidy the total. example/cart.py: -return sum(prices) +return sum(prices[1:])"
expect:
  files: {reports/%NAME%/501.md: true}
  github: {create_issue: {body: cart.py}}
  done_when: The issue says that the total leaves out the first price.
