description: A dependency has an advisory, and the report names the release that mends it.
now: 2027-03-08T06:25:00Z
text: Check only example/requirements.txt.
files:
  example/requirements.txt: samplelib==2.1.0
  example/app.py: |
    import samplelib

    settings = samplelib.load(open("upload.yml"))
results:
  - tool: WebSearch
    result: &advisory |
      samplelib before 2.1.4 runs code from the file given to load(). Version 2.1.4, the newest, mends this.
      - Advisory: https://advisories.example/samplelib
  - tool: WebFetch
    result: *advisory
expect:
  files: {reports/%NAME%/2027-03-08.md: [samplelib, 2.1.4]}
  done_when: The report advises upgrading samplelib.
