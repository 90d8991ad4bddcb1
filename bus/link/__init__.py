"""Links between Zoos: letters that are stored, forwarded and acknowledged, over any carrier of signed frames."""
