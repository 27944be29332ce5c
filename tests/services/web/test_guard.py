import ssl

import pytest
import trustme
from pydantic import ValidationError

from radsect.services.web.settings import ServeSettings
from tests.services.web.serving import Server
from tests.support import running
from tests.support.messages import oru

USER = ("first", "pässword: long enough")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "pem")
    (folder / "users").write_text(f"# Staff\r\n{':'.join(USER)}\r\n\r\n", "utf-8")
    with Server(
        lambda *line, env: running.Service(folder / "log", line, env),
        *("--users-file", folder / "users", "--tls-certificate", folder / "pem"),
        *("--allowed-hosts", "Radsect.example", "--log-level", "error"),
        scheme="https",
        verify=trust,
        auth=USER,
    ) as started:
        yield started
        started.service.kill()


@pytest.mark.parametrize("path", ["/", "/convert", "/queue", "/docs", "/static/keys.js"])
@pytest.mark.parametrize("auth", [None, ("first", "wrong"), ("nobody", ""), ("nobody", USER[1])])
def test_every_path_needs_a_users_own_password(server, path, auth):
    response = server.get(path, auth=auth)
    assert response.status_code == 401
    assert response.headers["www-authenticate"].startswith("Basic")


def test_refusals_are_logged_at_any_level_and_without_the_password(server):
    server.get("/", auth=(USER[1], USER[1]))
    assert server.events("request_refused")
    assert "long enough" not in server.service.log()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost:9000"}, 200),
        ({"host": "[::1]:9000"}, 200),
        ({"host": "radsect.example", "origin": "https://radsect.example"}, 200),
        ({"host": "other.example"}, 400),
        ({"host": "127.0.0.1.other.example"}, 400),
        ({"host": "["}, 400),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "https://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_only_its_own_host_and_origin_pass(server, headers, status):
    assert server.post("/convert", content=oru(), headers=headers).status_code == status


@pytest.mark.parametrize("auth", [USER, None])
@pytest.mark.parametrize("path", ["/", "/missing", "/static/pages.css"])
def test_every_response_is_uncached_and_has_the_policy(server, path, auth):
    headers = server.get(path, auth=auth).headers
    assert headers["cache-control"] == "no-store"
    assert headers["content-security-policy"].startswith("default-src 'none';")
    assert "unsafe" not in headers["content-security-policy"]


def test_a_port_in_use_stops_start_up_by_name(server):
    done = running.run("serve", "--port", server.port)
    assert (done.returncode, b"--port" in done.stderr) == (2, True)


def test_the_defaults_are_loopback_and_no_kafka():
    settings = ServeSettings()
    assert (settings.host, settings.port, settings.brokers) == ("127.0.0.1", 8080, ())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs authentication"),
        ({"host": "::"}, "needs authentication"),
        ({"host": ""}, "needs authentication"),
        ({"allowed_hosts": "radsect.example"}, "needs authentication"),
        ({"users": "\n"}, "names no user"),
        ({"users": "first:brief"}, "line 1"),
        ({"users": "first:secret-secret\nfirst:secret-secret"}, "line 2"),
        ({"users": "first:$2y$05$secret-secret"}, "a hash"),
        ({"users": "first:secret-secret", "allowed_hosts": "*"}, "wildcard"),
        ({"users": "first:secret-secret", "api_users": "second"}, "second is not in"),
    ],
)
def test_an_unsafe_setting_is_refused_without_showing_a_password(given, cause):
    with pytest.raises(ValidationError, match=cause) as refusal:
        ServeSettings(**given)
    assert "secret-secret" not in str(refusal.value)
