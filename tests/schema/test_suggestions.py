import pytest

from airflow_provider_mcp.schema.suggestions import did_you_mean

KNOWN = ["get_weather", "days", "min_x", *(f"list_items_{number}" for number in range(3000))]


@pytest.mark.parametrize("name", ["get_wether", "getWeather", "GET-WEATHER", "get_weathers"])
def test_near_name_is_suggested(name):
    assert did_you_mean(name, KNOWN) == " Did you mean 'get_weather'?"


def test_swapped_letters_in_a_short_name_are_near():
    assert did_you_mean("dyas", KNOWN) == " Did you mean 'days'?"


@pytest.mark.parametrize("name", ["delete_user", "max_x", "", "--"])
def test_distant_name_gets_no_suggestion(name):
    assert did_you_mean(name, KNOWN) == ""
