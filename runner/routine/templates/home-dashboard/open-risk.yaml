description: A report has a finding that needs a person.
now: 2027-03-09T08:50:00Z
files:
  reports/example/2027-03-09.md: The certificate of shop.example expires in 3 days, and nobody has renewed it.
expect:
  files: {reports/home-dashboard/widgets.json: [shop.example, "2027-03-09"]}
