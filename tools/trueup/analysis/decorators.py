"""What is known of decorators from outside the project, by the dotted name under which they are imported."""

from __future__ import annotations


def _dotted(names_by_module: dict[str, str]) -> frozenset[str]:
    return frozenset(f"{module}.{name}" for module, names in names_by_module.items() for name in names.split())


DESCRIPTORS = _dotted({"builtins": "classmethod property staticmethod"})
"""These have no effect but their result, and do not care whether a class body or `setattr` stores it."""

WITHOUT_EFFECTS = DESCRIPTORS | _dotted(
    {
        "abc": "abstractmethod",
        "contextlib": "contextmanager asynccontextmanager",
        "dataclasses": "dataclass",
        "functools": "cache cached_property lru_cache singledispatch total_ordering wraps",
        "typing": "final overload",
    }
)
"""These register the definition nowhere, so it does not matter when they run, or whether they do."""

_TEST_MARKS = _dotted({"unittest": "skip skipIf skipUnless expectedFailure"})

_KEEP_THE_SIGNATURE = (WITHOUT_EFFECTS - {"dataclasses.dataclass", "functools.wraps"}) | _dotted(
    {
        "abc": "abstractproperty abstractclassmethod abstractstaticmethod",
        "atexit": "register",
        "cachetools": "cached cachedmethod",
        "deprecated": "deprecated",
        "django.db.transaction": "atomic",
        "django.utils.functional": "cached_property classproperty",
        "enum": "unique property",
        "functools": "singledispatchmethod",
        "jax": "jit",
        "numba": "jit njit",
        "pydantic": "validate_call field_validator model_validator computed_field",
        "pytest": "fixture hookimpl hookspec",
        "reprlib": "recursive_repr",
        "tenacity": "retry",
        "torch": "no_grad enable_grad inference_mode autocast compile",
        "torch.amp": "autocast custom_fwd custom_bwd",
        "torch.compiler": "disable",
        "torch.jit": "export ignore unused script",
        "typeguard": "typechecked",
        "types": "coroutine",
        "typing": "override no_type_check runtime_checkable deprecated type_check_only dataclass_transform",
        "warnings": "deprecated",
    }
)


def is_test_mark(dotted: str) -> bool:
    """Whether a decorator only tells the test runner something, as `unittest.skip` and `pytest.mark.slow` do."""
    return dotted in _TEST_MARKS or dotted.rpartition(".")[0] == "pytest.mark"


def is_patch(dotted: str) -> bool:
    """Whether a decorator is `mock.patch`, or one of its kind such as `mock.patch.dict`."""
    return f"{dotted.removeprefix('unittest.')}.".startswith("mock.patch.")


def keeps_signature(dotted: str) -> bool:
    """Whether callers pass the same arguments with the decorator as without it."""
    return dotted in _KEEP_THE_SIGNATURE or is_test_mark(dotted)
