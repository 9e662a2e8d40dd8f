description: The report says what changed for users, and shows its chart.
now: 2027-03-08T08:40:00Z
gate: |
  api 8a1d3f7 2027-03-03 Let customers download their invoices
  web 2c9be40 2027-03-04 Add a button that downloads an invoice
expect:
  files: {reports/%NAME%/*.md: [nvoice, .png]}
