import unittest

from money import total


class Totals(unittest.TestCase):
    def test_round_prices(self):
        self.assertEqual(total(["2.50", "0.10"]), 260)

    def test_shop_prices(self):
        self.assertEqual(total(["19.99", "1.15"]), 2114)
