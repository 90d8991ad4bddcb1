"""Makes a SKILL.md for each bridge, from its declaration and from the `manual.toml` beside it.

`python -m bridges.manuals` writes them anew. They lie here, and not among the shared skills, to stay out of prompts.
"""
