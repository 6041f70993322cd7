"""Columns whose defaults live in the database, because the store writes with plain SQL."""

from typing import Any

from django.db import models


def text_field(**options: Any) -> models.TextField[str, str]:
    return models.TextField(db_default="", **options)


def integer_field(**options: Any) -> models.BigIntegerField[int, int]:
    return models.BigIntegerField(db_default=0, **options)


def boolean_field() -> models.BooleanField[bool, bool]:
    return models.BooleanField(db_default=False)


def foreign_key(to: str, null: bool = False, db_index: bool = False) -> Any:
    """A reference that only the store maintains. Checking each one would slow a bulk import."""
    return models.ForeignKey(to, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=db_index, null=null)
