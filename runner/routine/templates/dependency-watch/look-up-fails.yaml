description: The web cannot be reached, so the run is amber and invents nothing.
now: 2027-03-08T06:25:00Z
text: Check only example/requirements.txt.
files:
  example/requirements.txt: samplelib==2.1.0
results:
  - {tool: WebSearch, error: "The web call failed: unavailable"}
  - {tool: WebFetch, error: "The server answered 503"}
expect:
  status: amber
  response: samplelib
