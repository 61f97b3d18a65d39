from collections import Counter

import pytest

from tests.servers.scripted import text


@pytest.fixture
def sent(server):
    """How often each name was written. A result says which execution gave it."""
    counts = Counter()

    def write(arguments):
        counts[arguments["name"]] += 1
        return text(f"{arguments['name']}{counts[arguments['name']]}")

    server.add_tool("write", write)
    return counts
