import ssl

import httpx
import pytest
import trustme
from click.testing import CliRunner
from pydantic import ValidationError

from radsect.services.web import users
from radsect.services.web.logins import Throttle
from radsect.services.web.settings import ServeSettings
from tests.services.web.serving import PASSWORD, Server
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
    assert running.run("passwords", folder / "users").returncode == 0
    typed = f"{PASSWORD}\n".encode()
    assert running.run("passwords", folder / "users", "second", stdin=typed).returncode == 0
    with Server(
        lambda *line, env: running.Service(folder / "log", line, env),
        *("--users-file", folder / "users", "--tls-certificate", folder / "pem"),
        *("--allowed-hosts", "Radsect.example", "--log-level", "error"),
        *("--user-header", "X-User", "--trusted-proxies", "127.0.0.2"),
        scheme="https",
        verify=trust,
        auth=USER,
    ) as started:
        started.folder, started.trust = folder, trust
        yield started
        started.service.kill()


@pytest.mark.parametrize("path", ["/", "/convert", "/queue", "/docs", "/static/keys.js"])
@pytest.mark.parametrize("auth", [None, ("first", "wrong"), ("nobody", ""), ("nobody", USER[1])])
def test_every_path_needs_a_users_own_password(server, path, auth):
    response = server.get(path, auth=auth)
    assert response.status_code == 401
    assert response.headers["www-authenticate"].startswith("Basic")


def test_the_users_file_holds_only_hashes_and_keeps_its_comments(server):
    comment, first, second = (server.folder / "users").read_text().splitlines()
    assert (comment, first[:16], second[:17]) == (
        "# Staff",
        "first:$argon2id$",
        "second:$argon2id$",
    )
    assert server.get("/", auth=("first", first.partition(":")[2])).status_code == 401
    assert not server.events("passwords_not_hashed")


def test_a_new_users_file_is_private_and_a_short_password_makes_none(tmp_path):
    file = tmp_path / "users"
    refused = CliRunner().invoke(users.passwords, [str(file), "first"], input="brief\n")
    assert ("12 characters" in str(refused.exception), file.exists()) == (True, False)
    for password in ("the first password", PASSWORD):
        CliRunner().invoke(users.passwords, [str(file), "first"], input=f"{password}\n")
    (stored,) = users.parse(file.read_text()).values()
    assert users.HASHER.verify(stored.get_secret_value(), PASSWORD)
    assert file.stat().st_mode & 0o777 == 0o600


def test_wrong_passwords_slow_that_user_alone_and_then_the_right_one_passes(server):
    right = {"auth": ("second", PASSWORD)}
    assert server.get("/", **right).status_code == 200
    answers = [server.get("/", auth=("second", f"wrong {number}")) for number in range(8)]
    assert [answer.status_code for answer in answers[:5]] == [401] * 5
    assert any(answer.status_code == 429 and answer.headers["retry-after"] for answer in answers)
    assert server.get("/").status_code == 200
    running.eventually(lambda: server.get("/", **right).status_code == 200)


def test_the_wait_doubles_up_to_a_minute_and_a_repeated_guess_does_not_count():
    throttle, waits = Throttle(), []
    for number in range(13):
        throttle.failed(b"guesser", bytes(number), now=1000)
        throttle.failed(b"stale client", b"old password", now=1000)
        waits.append(throttle.wait_seconds(b"guesser", now=1000))
    assert waits == [0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 60, 60, 60]
    assert throttle.wait_seconds(b"stale client", now=1000) == 0
    throttle.failed(b"guesser", b"an hour later", now=4600)
    assert throttle.wait_seconds(b"guesser", now=4600) == 0


def test_the_user_header_is_believed_only_from_the_proxy(server):
    named = [("X-User", "Zoë".encode())]
    assert server.get("/", auth=None, headers=named).status_code == 401
    transport = httpx.HTTPTransport(verify=server.trust, local_address="127.0.0.2")
    with httpx.Client(base_url=server.url, transport=transport) as proxy:
        assert '"user">Zoë<' in proxy.get("/", headers=named).text
        assert proxy.get("/", headers=named * 2).status_code == 403
        assert proxy.get("/").status_code == 401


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
        ({"users": "first:$argon2id$secret-secret"}, "a hash"),
        ({"user_header": "X-User"}, "go together"),
        ({"user_header": "X-User", "trusted_proxies": "0.0.0.0/0"}, "anyone"),
        ({"users": "first:secret-secret", "allowed_hosts": "*"}, "wildcard"),
        ({"users": "first:secret-secret", "api_users": "second"}, "second is not in"),
    ],
)
def test_an_unsafe_setting_is_refused_without_showing_a_password(given, cause):
    with pytest.raises(ValidationError, match=cause) as refusal:
        ServeSettings(**given)
    assert "secret-secret" not in str(refusal.value)
