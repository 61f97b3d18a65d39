from demo.local_airflow import EXAMPLES, LocalAirflow
from demo.ui import users_settings


def test_ui_takes_the_users_settings_but_stays_away_from_their_airflow(tmp_path, capsys):
    taken = {"AIRFLOW__MCP_PROVIDER__OAUTH": "True", "AIRFLOW__API__EXPOSE_CONFIG": "True"}
    real = ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_CMD", "AIRFLOW__CORE__EXECUTOR", "AIRFLOW__API__BASE_URL"]
    environment = taken | dict.fromkeys([*real, "AIRFLOW_HOME"], "of-the-user")
    assert users_settings(environment, LocalAirflow(tmp_path, EXAMPLES, {}).env) == taken
    said = capsys.readouterr().out
    assert [name for name in real if f"Ignoring {name}" not in said] == []
    assert "of-the-user" not in said
