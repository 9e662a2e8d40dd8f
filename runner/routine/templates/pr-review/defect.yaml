description: The change has a real defect, and the review comments on its line.
payload:
  action: opened
  pull_request: {number: 21, draft: false}
files:
  example/cart.py: |
    def total(prices):
        return sum(prices[1:])
github:
  patches: {example/cart.py: "@@ -0,0 +1,2 @@"}
results:
  - tool: GitHub
    arguments: {action: get}
    result: {number: 21, title: Add the cart's total, body: It adds up all the prices in the cart.}
  - tool: GitHub
    arguments: {action: diff}
    result: |
      example/cart.py
      1 +def total(prices):
      2 +    return sum(prices[1:])
expect:
  github: {review: {comments: [{path: example/cart.py, line: 2}]}}
  done_when: The review says that the first price is left out.
