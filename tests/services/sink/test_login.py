"""The ways of logging in, through a gateway in front of HAPI that checks them."""

import base64
import ssl
import time
from urllib.parse import parse_qs

import httpx
import orjson
import pytest
import trustme
from joserfc import jwk, jwt

from radsect.errors import SetupError
from radsect.services.sink.failures import Outage
from tests.support.resources import record


def test_a_bearer_token_goes_with_every_request_and_to_no_proxy(
    front, version, monkeypatch, deliver
):
    monkeypatch.setenv("HTTP_PROXY", front.url.removesuffix("/fhir"))
    monkeypatch.setenv("NO_PROXY", "")
    deliver(front.url, version(), fhir_token="t0ken")
    seen = {(request.headers["Authorization"], request.path[:6]) for request in front.requests}
    assert seen == {("Bearer t0ken", "/fhir/")}


def issue_tokens(front, seconds=3600):
    """Makes the gateway issue tokens, and accept only its latest. Returns the settings."""

    def intercept(request):
        token = f"token-{len(front.sent('POST'))}"
        if request.method == "POST":
            return 200, {}, orjson.dumps({"access_token": token, "expires_in": seconds})
        return None if request.headers["Authorization"] == f"Bearer {token}" else (401, {}, b"")

    front.intercept = intercept
    client = {"fhir_client_id": "rad sect", "fhir_client_secret": "s:cr&t", "fhir_scope": "a b"}
    return client | {"fhir_token_url": f"{front.url}/token"}


def test_an_oauth_token_is_reused_until_the_server_refuses_it(front, version, connect):
    _, deliverer = connect(front.url, **issue_tokens(front))
    deliverer.deliver(record(version(accession="A1")))
    (login,) = front.sent("POST")
    httpx.post(f"{front.url}/token")
    with pytest.raises(Outage, match="401"):
        deliverer.deliver(record(version()))
    assert deliverer.deliver(record(version())) == "created"
    assert parse_qs(login.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["a b"]}
    assert base64.b64decode(login.headers["Authorization"][6:]) == b"rad%20sect:s%3Acr%26t"


def test_an_oauth_token_is_renewed_as_it_expires(front, version, deliver):
    deliver(front.url, version(), **issue_tokens(front, "0.000001"), fhir_client_auth="post")
    assert [request.method for request in front.requests] == ["POST", "GET", "POST", "PUT"]
    assert parse_qs(front.requests[0].body.decode())["client_secret"] == ["s:cr&t"]


@pytest.mark.parametrize(
    "answer", [(400, {}, b""), (200, {}, b"[]"), (200, {}, b'{"access_token":""}')]
)
def test_a_failed_login_discards_nothing(front, version, answer, deliver):
    settings = issue_tokens(front)
    front.intercept = lambda request: answer
    with pytest.raises(Outage, match="login"):
        deliver(front.url, version(), **settings)
    assert front.sent("GET") == []


def test_mutual_tls_works_and_an_unknown_certificate_is_not_trusted(
    front, version, tmp_path, deliver
):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    ca, own = tmp_path / "ca.pem", tmp_path / "own.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("sink.test").private_key_and_cert_chain_pem.write_to_path(own)
    front.close()
    front.open(tls)
    url = front.url.replace("http:", "https:")
    with pytest.raises(Outage, match="see --fhir-ca"):
        deliver(url, version(), fhir_certificate=own)
    assert deliver(url, version(), fhir_ca=ca, fhir_certificate=own) == ["created"]


def test_a_token_file_is_read_again_and_may_be_missing_for_a_moment(
    front, version, connect, tmp_path
):
    path, accepted = tmp_path / "token", "Bearer new"
    front.intercept = lambda r: r.headers["Authorization"] != accepted and (401, {}, b"")
    _, deliverer = connect(front.url, fhir_token="old", fhir_token_file=path)
    with pytest.raises(Outage, match="401"):
        deliverer.deliver(record(version()))
    assert front.requests[0].headers["Authorization"] == "Bearer old"
    path.write_text("new\n")
    assert deliverer.deliver(record(version())) == "created"


@pytest.mark.parametrize(
    ("kind", "size", "form", "algorithm"),
    [
        ("RSA", 2048, "pem", "RS384"),
        ("EC", "P-384", "pem", "ES384"),
        ("EC", "P-384", "jwk", "ES384"),
    ],
)
def test_a_smart_backend_service_signs_a_new_assertion_for_each_token(
    front, version, deliver, kind, size, form, algorithm
):
    key = jwk.generate_key(kind, size, {"kid": "k1"})
    settings = issue_tokens(front, "0.000001") | {"fhir_client_secret": None}
    if form == "pem":
        settings |= {"fhir_client_key": key.as_pem(True).decode(), "fhir_client_key_id": "k1"}
    else:
        settings["fhir_client_key"] = orjson.dumps(key.as_dict(True)).decode()
    assert deliver(front.url, version(), **settings) == ["created"]

    nonces = set()
    for login in front.sent("POST"):
        sent = {name: value for name, (value,) in parse_qs(login.body.decode()).items()}
        assertion = jwt.decode(sent.pop("client_assertion"), key, [algorithm])
        assert sent == {
            "grant_type": "client_credentials",
            "scope": "a b",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        }
        assert assertion.header == {"typ": "JWT", "alg": algorithm, "kid": "k1"}
        claims = [assertion.claims[name] for name in ("iss", "sub", "aud")]
        assert claims == ["rad sect", "rad sect", settings["fhir_token_url"]]
        assert 0 < assertion.claims["exp"] - time.time() <= 300
        nonces.add(assertion.claims["jti"])
    assert len(nonces) == 2


def test_a_key_that_cannot_sign_stops_start_up(front, connect):
    key = jwk.generate_key("EC", "P-384")
    settings = issue_tokens(front) | {"fhir_client_secret": None}
    for text in (key.as_pem(False), key.as_pem(True, "password"), b"{}", b"[]", b"hunter2"):
        with pytest.raises(SetupError, match="must hold a private"):
            connect(front.url, **settings, fhir_client_key=text.decode())
