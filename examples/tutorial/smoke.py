"""A test of prices.py, which passes."""

from prices import prices

prices.put("tea", 300)
assert prices.get("tea") == 300
prices.put("tea", 350)
prices.delete("tea")
assert prices.get("tea") is None
