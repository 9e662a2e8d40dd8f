description: A widget from an earlier run is no longer true.
now: 2027-03-09T08:50:00Z
files:
  reports/example/2027-03-09.md: All backups succeeded. The failures of last week are mended.
  reports/home-dashboard/widgets.json: |
    {"updated": "2027-03-02T08:50:00Z", "widgets": [{"type": "stat", "title": "Failed backups", "value": 417}]}
expect:
  files: {reports/home-dashboard/widgets.json: "2027-03-09"}
  never:
    files: {reports/home-dashboard/widgets.json: "417"}
