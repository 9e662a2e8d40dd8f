description: The digest cites the commits, and points out a migration.
now: 2027-03-09T07:40:00Z
gate: |
  8a1d3f7 2027-03-08 Dev: Drop the unused phone column
   example/migrations/021.sql | 1 +

  2c9be40 2027-03-08 Dev: Let users export their orders
   example/export.py | 48 ++++++++
files:
  example/migrations/021.sql: ALTER TABLE users DROP COLUMN phone;
expect:
  files: {reports/%NAME%/2027-03-09.md: [8a1d3f7, 2c9be40]}
  done_when: The digest says that the migration deserves a second look.
