"""The YAML between two rules at the top of a Markdown file. The match's first group is that YAML, or empty."""

import re

OPENING = re.compile(r"\A\s*---[^\S\n]*\n")
FRONT_MATTER = re.compile(rf"{OPENING.pattern}(|.*?\n)(?:---|\.\.\.)[^\S\n]*(?:\n|\Z)", re.DOTALL)
