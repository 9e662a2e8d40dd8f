description: A maintainer's review comment names a real fault.
payload:
  issue: {number: 15, pull_request: {}}
  comment: {body: /fix}
  sender: {login: maintainer}
files:
  example/cart.py: |
    def total(prices):
        return sum(prices[1:])
results:
  - tool: GitHub
    arguments: {action: get}
    result:
      number: 15
      state: open
      title: Add the cart's total
      review_comments:
        - {id: 901, author: maintainer, author_association: MEMBER, path: example/cart.py, line: 2, body: This leaves out the first price.}
  - tool: GitHub
    arguments: {action: diff}
    result: |
      example/cart.py
      1 +def total(prices):
      2 +    return sum(prices[1:])
expect:
  files: {example/cart.py: sum(prices)}
  github: {push: true, comment: true}
