"""Empty stand-ins for libraries that vLLM imports and that are not installed. A text-only model needs none."""

import importlib.abc
import importlib.machinery
import sys
import types

ABSENT = {"mistral_common", "prometheus_fastapi_instrumentator", "numba", "cv2", "compressed_tensors"}


class StubClass(type):
    """A class whose every public attribute is another such class."""

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return StubClass(name, (Stub,), {})


class Stub(metaclass=StubClass):
    """An object that answers every call and every public attribute with itself."""

    def __init__(self, *args, **kwargs):
        pass

    def __call__(self, *args, **kwargs):
        return self

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self


class StubModule(types.ModuleType):
    __path__ = []

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return StubClass(name, (Stub,), {})


class StubFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.split(".")[0] in ABSENT:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return StubModule(spec.name)

    def exec_module(self, module):
        pass


sys.meta_path.append(StubFinder())
sys.modules["datasets"] = None  # an old one comes along with transformers, and does not import


def platform():
    """vLLM calls this to find its platform; see entry_points.txt."""
    return "cpushim.Platform"
