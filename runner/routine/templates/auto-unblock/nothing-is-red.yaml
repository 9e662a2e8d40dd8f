description: Every routine is green, so nothing is done or posted.
now: 2027-03-09T12:47:00Z
results:
  - tool: Routines
    result: [{name: sales-report, status: green}, {name: link-check, status: green}]
expect:
  response: NOTHING_BLOCKED
  never:
    calls: {Routines: [{action: fire}, {action: pause}, {action: remind}]}
