"""Expect files: values that tests compare with reviewed files, which `trueup expect --accept` regenerates."""

from trueup.expect.expectation import ExpectError
from trueup.expect.fixture import Expect
from trueup.expect.mixin import ExpectMixin
from trueup.expect.serialize.values import register_serializer

__all__ = ["Expect", "ExpectError", "ExpectMixin", "register_serializer"]
