from airflow_provider_mcp.results.json_text import to_json_lines


def test_line_with_nan_is_json_beside_a_lone_surrogate_too():
    assert to_json_lines([[float("nan"), "a"]]) == b'[null,"a"]\n'
    assert to_json_lines([[float("nan"), "\ud800"]]) == b'[null,"\\ud800"]\n'
