def test_a_character_that_the_locale_lacks_is_spelled_out(new_zoo):
    new_zoo.configure({"souls.sage.about": "Reads 東."}).environment["PYTHONIOENCODING"] = "latin-1"
    assert new_zoo.cli("config", "get", "souls.sage.about").stdout == "Reads \\u6771.\n"
