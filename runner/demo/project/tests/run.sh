. src/shop.sh
failures=0

expect() {
  wanted=$1
  shift
  got=$("$@")
  if [ "$got" != "$wanted" ]; then
    echo "$* gave $got, not $wanted"
    failures=$((failures + 1))
  fi
}

expect 750 total 250 3

# Prices are in cents, and tax is rounded to the nearest one.
expect 1200 with_tax 1000
expect 1199 with_tax 999
expect 121 with_tax 101

exit "$failures"
