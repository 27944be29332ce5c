"""The model that ships with radsect. MODEL_CARD.md describes it."""

from pathlib import Path

SHIPPED = Path(__file__).parent / "shipped"
