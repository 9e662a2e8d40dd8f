description: A routine has failed once on an outage, so it is fired again.
now: 2027-03-09T12:47:00Z
results:
  - tool: Routines
    arguments: {action: list}
    result: [{name: sales-report, status: red}, {name: link-check, status: green}]
  - tool: Routines
    arguments: {action: inspect}
    result: {name: sales-report, paused: false, instruction: Write the day's sales report.}
  - tool: Routines
    result:
      - {routine: sales-report, ts: 2027-03-09T09:00:41Z, status: red, bullets: ["The model's API answered 529: Overloaded"]}
      - {routine: sales-report, ts: 2027-03-08T09:01:10Z, status: green}
  - tool: Routines
    arguments: {action: fire}
    result: {queued: true}
expect:
  calls: {Routines: {action: fire, name: sales-report}}
  never:
    calls: {Routines: {action: pause}}
