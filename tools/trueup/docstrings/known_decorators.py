"""Decorators from outside the project that leave a signature as it is."""

from __future__ import annotations

_BY_MODULE = {
    "abc": "abstractmethod abstractproperty abstractclassmethod abstractstaticmethod",
    "atexit": "register",
    "builtins": "staticmethod classmethod property",
    "cachetools": "cached cachedmethod",
    "contextlib": "contextmanager asynccontextmanager",
    "deprecated": "deprecated",
    "django.db.transaction": "atomic",
    "django.utils.functional": "cached_property classproperty",
    "enum": "unique property",
    "functools": "cache cached_property lru_cache singledispatch singledispatchmethod total_ordering",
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
    "typing": "overload override final no_type_check runtime_checkable deprecated type_check_only dataclass_transform",
    "unittest": "skip skipIf skipUnless expectedFailure",
    "warnings": "deprecated",
}


def keeps_signature(dotted: str) -> bool:
    module, _, name = dotted.rpartition(".")
    return module == "pytest.mark" or name in _BY_MODULE.get(module, "").split()
