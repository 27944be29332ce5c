"""These only build settings. Nothing connects."""

import pytest
from pydantic import ValidationError

from radsect.services.sink.settings import SinkSettings

SECRET = "hunter2hunter2"
CLEAR_TEXT, SECURE = "http://fhir.test/r4", "https://fhir.test/r4"
OAUTH = {"fhir_client_id": "radsect", "fhir_client_secret": SECRET}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"fhir_url": CLEAR_TEXT, "fhir_token": SECRET}, "in the clear"),
        ({"fhir_url": "http://localhost.test", "fhir_token": SECRET}, "in the clear"),
        ({"fhir_token_url": CLEAR_TEXT, **OAUTH}, "in the clear"),
        ({"fhir_url": CLEAR_TEXT, "fhir_token_url": SECURE, **OAUTH}, "in the clear"),
        ({"fhir_url": f"https://user:{SECRET}@fhir.test"}, "user or password"),
        ({"fhir_url": f"{SECURE}?key={SECRET}"}, "no query"),
        ({"fhir_url": "fhir.test/r4"}, "URL"),
        ({"fhir_token": f"Bearer {SECRET}"}, "token alone"),
        ({"fhir_token": ""}, "token alone"),
        (OAUTH, "go together"),
        ({"fhir_token": SECRET, "fhir_token_url": SECURE, **OAUTH}, "not both"),
        ({"fhir_client_key": SECRET}, "go together"),
        ({"fhir_client_key": SECRET, "fhir_token_url": SECURE, **OAUTH}, "not both"),
        ({"fhir_url": CLEAR_TEXT, "fhir_ca": __file__}, "https"),
        ({"fhir_refusals": "400,403"}, "one report"),
    ],
)
def test_unsafe_settings_are_refused_without_showing_secrets(settings, complaint):
    with pytest.raises(ValidationError, match=complaint) as caught:
        SinkSettings(**{"fhir_url": SECURE} | settings)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"fhir_url": SECURE},
        {"fhir_url": "http://127.0.0.1:8080/fhir"},
        {"fhir_url": "http://[::1]/fhir"},
        {"fhir_url": "http://localhost/fhir"},
        {"fhir_url": CLEAR_TEXT, "fhir_allow_http": True},
    ],
)
def test_a_token_may_go_over_tls_or_loopback_or_by_consent(settings):
    assert SECRET not in repr(SinkSettings(fhir_token=SECRET, **settings))
