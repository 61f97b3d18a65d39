"""The steps of the manual's recipes, as shell scripts."""

import re

from demo.processes import ROOT

_STEP = re.compile(r"(?ms)(?:as `([^`]+)`:\n\n)?^```(\w+)\n(.*?)^```")


def steps_in(text):
    """Each block of commands is a step, with the files that are saved before it."""
    steps, saving = [], ""
    for file, language, code in _STEP.findall(text):
        if file:
            saving += f"cat >{file} <<'END'\n{code}END\n"
        elif language != "text":
            steps.append(saving + code)
            saving = ""
    return steps


def recipe(title):
    sections = (ROOT / "docs/recipes.md").read_text().split("\n## ")
    (found,) = (section for section in sections if section.startswith(title))
    return found
