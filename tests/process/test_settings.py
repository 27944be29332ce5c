import re

import click
import pytest
from click.testing import CliRunner
from pydantic import Field, SecretStr

from radsect.errors import SetupError
from radsect.process.options import command
from radsect.process.settings import ModelSettings, Settings
from tests.support.running import run


class Own(ModelSettings):
    batch_size: int = Field(1, ge=1, description="A number.")
    verbose: bool = Field(False, description="A switch.")
    password: SecretStr | None = Field(None, description="A secret.")


class Other(Settings):
    port: int = Field(1, description="Another command's.")


@pytest.fixture
def given(tmp_path):
    """The settings that a command is handed."""
    handed = []

    @command(Own)
    def own(settings):
        handed.append(settings)

    @command(Other)
    def other(settings):
        handed.append(settings)

    def given(*flags, toml="", **variables):
        (tmp_path / "site.toml").write_bytes(toml.encode())
        usual = {"timezone": "UTC", "config": str(tmp_path / "site.toml")}
        env = {f"RADSECT_{name.upper()}": value for name, value in (usual | variables).items()}
        group = click.Group(commands=[own, other])
        result = CliRunner().invoke(group, ["own", *flags], env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return handed.pop()

    return given


def test_flags_come_before_variables_and_variables_before_the_file(given):
    both = "batch_size = 2\n[other]\nport = 9\n[own]\nbatch-size = 3"
    assert given().batch_size == 1
    assert given(toml="batch_size = 2\nport = 9").batch_size == 2
    assert given(toml=both).batch_size == 3
    assert given(toml=both, batch_size="4").batch_size == 4
    assert given("--batch-size", "5", toml=both, batch_size="4").batch_size == 5


def test_switch_can_be_turned_off_again(given):
    assert given(toml="verbose = true").verbose
    assert not given(toml="verbose = true", verbose="false").verbose
    assert not given("--no-verbose", verbose="1").verbose


def test_lists_and_tables_have_a_flag_form(given):
    toml = '\ufeffchest_ct_codes = [417, "X1"]\r\n[statuses]\r\nA = "appended"\r\n'
    assert given(toml=toml) == given("--chest-ct-codes", "417, X1", "--statuses", "a=appended")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"batch_size": "0"}, r"--batch-size \(RADSECT_BATCH_SIZE\)"),
        ({"timezone": ""}, "--timezone"),
        ({"timezone": "Mars/Olympus"}, "--timezone"),
        ({"timezone": "America"}, "--timezone"),
        ({"timezone": "../etc"}, "--timezone"),
        ({"charset": "hex"}, "--charset"),
        ({"statuses": "A"}, "--statuses"),
        ({"accession_fields": "PID-3"}, "--accession-fields"),
        ({"patient_system": "no uri"}, "--patient-system"),
        ({"password_file": "/nowhere"}, "--password-file"),
        ({"toml": "batch_sise = 2"}, "no setting named batch_sise"),
        ({"toml": "charset_file = 'x'"}, "no setting named charset_file"),
        ({"toml": "password_file = 7"}, "--password-file"),
        ({"toml": "[own]\nport = 2"}, "no setting named port"),
        ({"toml": "own = 2"}, "must be a table"),
        ({"toml": "charset = utf-8"}, "is not TOML.*line 1"),
    ],
)
def test_bad_setting_stops_start_up_with_its_name(given, settings, named):
    with pytest.raises(SetupError, match=named):
        given(**settings)


def test_secret_comes_from_a_variable_or_a_file_and_is_not_shown(given, tmp_path):
    (tmp_path / "secret").write_text("from-file\n")
    toml = f"password_file = '{tmp_path / 'secret'}'"
    assert given(toml=toml).password.get_secret_value() == "from-file"
    assert given(toml=toml, password="hunter2").password.get_secret_value() == "hunter2"
    assert "hunter2" not in repr(given(password="hunter2"))


def test_unknown_local_zone_asks_for_the_setting():
    done = run("convert", env={"TZ": "Nowhere/Special"})
    assert done.returncode == 2
    assert done.stderr == b"radsect: this machine's time zone is not known; set --timezone\n"


def test_a_shared_file_loads_no_model_into_the_gateway(tmp_path):
    (tmp_path / "site.toml").write_text('timezone = "UTC"\nepochs = 3\n[mllp]\nport = 99999\n')
    done = run("mllp", "--config", tmp_path / "site.toml", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert b"--port (RADSECT_PORT)" in done.stderr
    assert not re.search(rb"\| +(spacy|onnxruntime|numpy)\n", done.stderr)
