"""Tools whose every text tries to leave its quotes."""

import keyword

PIECES = (
    *('"', '"""', "'''", "\\", '\\"', "\\N{", "\\x", "\\\n", "{", "#", " ", "_", "__", "-", ".", "a", "1"),
    *("\n", "\r", "\t", "\0", "\x0c", "\x1b", "\x85", "\u2028", "\u202e", "\ud83d", "ﬁ", "é", "²", "😀"),
    *('"""\nescaped()\n"""', '"]): ...\nescaped()\n#', "\n# mypy: ignore-errors\n", "\n# type: ignore\n"),
    *("# coding: utf-7", '\n# airflow-mcp stubs: {"version": 9}\n', "self", "_self", "_more", "_unpacked"),
    *(
        "str",
        "Any",
        "Literal",
        "overload",
        "session",
        "partial",
        "__init__",
        "__debug__",
        *keyword.kwlist[:9],
    ),
)


def hostile_tools(chance, count):
    def text():
        return "".join(chance.choices(PIECES, k=chance.choice((1, 1, 2, 6))))

    def schema(depth=0):
        inner = {text(): schema(depth + 1) for _ in range(chance.randrange(4 - depth))}
        return {"description": text(), "default": text()} | chance.choice(
            [
                {"type": "object", "properties": inner, "required": list(inner)[:1]},
                {"type": "array", "items": {"enum": [text(), text()]}},
                {"enum": [text(), text()]},
                {"type": [text(), "integer"], "const": text()},
            ][: 4 if depth else 1]
        )

    return [{"name": text(), "description": text(), "inputSchema": schema()} for _ in range(count)]
