import unittest

from dates import parse_date


class ParseDateTest(unittest.TestCase):
    def test_an_ordinary_day(self):
        self.assertEqual(parse_date("2023-11-30"), (2023, 11, 30))

    def test_every_fourth_year_is_a_leap_year(self):
        self.assertEqual(parse_date("2024-02-29"), (2024, 2, 29))
        self.assertRaises(ValueError, parse_date, "2023-02-29")

    def test_a_century_is_not_a_leap_year(self):
        self.assertRaises(ValueError, parse_date, "1900-02-29")

    def test_every_fourth_century_is_a_leap_year(self):
        self.assertEqual(parse_date("2000-02-29"), (2000, 2, 29))
