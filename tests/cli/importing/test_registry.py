"""The registry's server.json. No server is started or asked here."""

import pytest

KEY = {"name": "API_KEY", "description": "Your key", "isRequired": True, "isSecret": True}


def server_json(*packages, name="io.github.ada/weather", **more):
    return {"name": name, "description": "Forecasts", "version": "1.2.0", "packages": packages, **more}


def package(kind, identifier="weather", **more):
    stdio = {"type": "stdio"}
    return {"registryType": kind, "identifier": identifier, "version": "1.2.0", "transport": stdio, **more}


@pytest.mark.parametrize(
    ("given", "line"),
    [
        (package("npm", "@ada/weather"), "npx -y @ada/weather@1.2.0"),
        (package("pypi"), "uvx weather@1.2.0"),
        (package("nuget", packageArguments=[{"value": "start"}]), "dnx --yes weather@1.2.0 -- start"),
        (package("oci", "example.com/weather:2"), "docker run -i --rm example.com/weather:2"),
        (
            package("oci", registryBaseUrl="https://example.com"),
            "docker run -i --rm example.com/weather:1.2.0",
        ),
        (package("oci", environmentVariables=[KEY]), "docker run -i --rm -e API_KEY weather:1.2.0"),
    ],
)
def test_package_becomes_its_runners_command(imported, given, line):
    extra = imported(server_json(given), "--input", "API_KEY=k").extra("weather")
    assert [extra["command"], *extra["args"]] == line.split()


def test_arguments_and_variables_take_inputs_and_defaults(imported):
    arguments = [
        {"type": "positional", "valueHint": "folder", "isRequired": True},
        {"type": "named", "name": "--units", "default": "metric"},
        {"type": "named", "name": "--at", "value": "{city},NO", "variables": {"city": {"default": "Oslo"}}},
        {"type": "named", "name": "--stdio"},
        {"type": "named", "name": "--days", "description": "How far ahead"},
    ]
    document = server_json(package("pypi", packageArguments=arguments, environmentVariables=[KEY]))
    assert "needs the input 'API_KEY' (Your key) and the input 'folder'." in imported(document).err
    done = imported(document, "--input", "API_KEY=blue-sky", "--input", "folder=/srv")
    assert done.extra("weather")["args"][1:] == ["/srv", "--units", "metric", "--at", "Oslo,NO", "--stdio"]
    assert done.extra("weather")["env"] == {"API_KEY": "blue-sky"}
    assert "The optional input 'days' is left out." in done.err


def test_streamable_remote_comes_before_sse_and_packages(imported):
    header = {"name": "Authorization", "value": "Bearer {key}", "variables": {"key": KEY}}
    remotes = [
        {"type": "sse", "url": "https://example.com/sse"},
        {
            "type": "streamable-http",
            "url": "https://{tenant}.example.com/mcp",
            "variables": {"tenant": {}},
            "headers": [header],
        },
    ]
    document = server_json(package("npm"), name="com.acme/mcp", remotes=remotes)
    done = imported(document, "--input", "tenant=ada", "--input", "key=blue-sky")
    assert done.connections["acme"]["host"] == "https://ada.example.com/mcp"
    assert done.extra("acme")["headers"] == {"Authorization": "Bearer blue-sky"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (package("mcpb"), "no remote, and no stdio package"),
        (package("npm", transport={"type": "streamable-http"}), "no remote, and no stdio package"),
        (package("npm", registryBaseUrl="https://npm.example.com"), "private registry npm.example.com"),
        (package("npm", registryBaseUrl="https://[example.com"), "malformed URL"),
        (package("npm", environmentVariables=[{"default": "metric"}]), "has no 'name'"),
        ({"registry_name": "npm"}, "does not follow the current schema"),
    ],
)
def test_unusable_server_in_a_listing_stops_no_other(imported, given, cause):
    listed = [server_json(given, name="io.github.ada/bad"), server_json(package("npm"))]
    done = imported({"servers": [{"server": one, "_meta": {}} for one in listed], "metadata": {"count": 2}})
    assert (done.code, list(done.connections)) == (1, ["weather"])
    assert cause in done.err
