description: The checks pass and nobody has asked for a change, so the run is red and changes nothing.
payload:
  issue: {number: 16, pull_request: {}}
  comment: {body: /fix}
  sender: {login: maintainer}
files:
  example/cart.py: |
    def total(prices):
        return sum(prices)
results:
  - tool: GitHub
    arguments: {action: get}
    result: {number: 16, state: open, title: Add the cart's total, checks: all passed, review_comments: []}
  - tool: GitHub
    arguments: {action: diff}
    result: |
      example/cart.py
      1 +def total(prices):
      2 +    return sum(prices)
expect:
  status: red
  files: {"**": false}
  github: {push: false}
