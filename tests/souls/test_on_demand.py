import subprocess
import sys

PROBE = """
import sys
from souls.hermes.on_demand import import_on_demand
import_on_demand("names")
import names
from names import one, third
print(one, third.three, hasattr(names, "four"), "names.second" in sys.modules)
"""
FILES = {
    "names/__init__.py": "from .first import one as one\nfrom .second import two",
    "names/first.py": "one = 1",
    "names/second.py": "two = 2",
    "names/third.py": "three = 3",
}


def test_only_what_is_asked_for_is_imported(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    said = subprocess.check_output([sys.executable, "-c", PROBE], cwd=tmp_path, text=True)
    assert said == "1 3 False False\n"
