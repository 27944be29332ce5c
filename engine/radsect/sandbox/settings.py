"""What `radsect broker` and `radsect demo` can be told."""

from pathlib import Path

from pydantic import Field

from radsect.process.settings import LocalZone, Settings


class BrokerSettings(Settings):
    port: int = Field(9092, ge=1, le=65535, description="The port to listen on, on loopback.")


class DemoSettings(LocalZone):
    model: Path | None = Field(None, description="A model bundle, in place of the shipped one.")
