description: Little has happened, and last week's report is neither changed nor repeated.
now: 2027-03-08T08:40:00Z
gate: |
  docs f4407aa 2027-03-02 Mend a spelling in the guide
files:
  reports/%NAME%/2027-W08.md: Customers can now pay by bank transfer.
expect:
  files: {reports/%NAME%/2027-W08.md: false}
  done_when: The report does not give paying by bank transfer as this week's news.
