import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.export.base import ExportSettings
from neutron_perf.export.destinations import parse


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (" file:///var/my%20traces/ ", "file:///var/my traces"),
        ("file://localhost/var/traces", "file:///var/traces"),
        ("OTLP+HTTP://jaeger:4318", "otlp+http://jaeger:4318"),
        ("otlp+https://me:hunter2@[::1]:4318/in?key=hunter2", "otlp+https://[::1]:4318/in"),
        ("jaeger+http://jaeger.example:14268", "jaeger+http://jaeger.example:14268"),
    ],
)
def test_a_destination_is_named_without_secrets(url, name):
    assert parse(url, ExportSettings()).name == name


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "not of the form"),
        ("/var/traces", "not of the form"),
        ("http://me:hunter2@jaeger:4318", "not of the form"),
        ("otlp+grpc://jaeger:4317?key=hunter2", "not of the form"),
        ("me:hunter2@jaeger", "not of the form"),
        ("hunter2@jaeger:4318", "not of the form"),
        ("file://traces", "absolute path"),
        ("file:///a file:///b", "two URLs"),
        ("file:///a\nfile:///b", "line break"),
        ("otlp+http://a otlp+http://b", "a space"),
        ("otlp+http://", "host or port"),
        ("otlp+http://a..b", "host or port"),
        ("otlp+http://me:hunter2", "host or port"),
        ("otlp+http://me:hunter2@jaeger:99999", "host or port"),
        ("otlp+http://me:hunter2/x@jaeger", "host or port"),
        ("otlp+http://me:12/hunter2@jaeger", "percent-encode"),
        ("otlp+http://me:hunter2@[::1", "host or port"),
    ],
)
def test_a_mistyped_url_gets_one_line_without_its_password(url, cause):
    with pytest.raises(UserError, match=cause) as raised:
        parse(url, ExportSettings())
    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("headers", [{"Key": "hunter2\r\nX: y"}, {"Bearer hunter2": ""}])
def test_a_bad_header_is_refused_without_being_quoted(headers):
    with pytest.raises(UserError, match="its header 1") as raised:
        parse("otlp+http://jaeger", ExportSettings(headers=headers))
    assert "hunter2" not in str(raised.value)


def test_parsing_creates_nothing(tmp_path):
    parse(f"file://{tmp_path}/traces", ExportSettings())
    assert not list(tmp_path.iterdir())
