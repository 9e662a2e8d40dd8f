# TODO: refuse a negative quantity
total() { echo $(($1 * $2)); }

# TODO: read the tax rate from the settings
with_tax() { echo $(($1 * 120 / 100)); }
