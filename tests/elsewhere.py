"""A stand-in for a GPU. Its tensors say that they are on `meta` but have values, so that a whole
analysis can run on it. Like CUDA's, they refuse numpy and any arithmetic with a CPU tensor."""

import sys
from contextlib import contextmanager
from functools import cache

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten
META, CPU = torch.device("meta"), torch.device("cpu")


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        made = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=META, **layout)
        made.held = held
        return made

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return dispatch(op, args, kwargs or {})

    def numpy(self, force=False):
        assert force, "numpy cannot read another device's tensor"
        return self.held.numpy(force=True)

    def tolist(self):
        return self.held.tolist()

    def __repr__(self):
        return f"Elsewhere({self.held})"


def dispatch(op, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    there = any(isinstance(each, Elsewhere) for each in tensors)
    indexing = op.overloadpacket in (aten.index, aten.index_put_, aten.index_put)
    checked = tensors[1:] * (not isinstance(tensors[0], Elsewhere)) if indexing else tensors
    if there and op.overloadpacket is not aten.copy_:
        assert indexing or not any(each.is_cpu and each.ndim for each in checked), (
            f"{op} mixes devices"
        )
        assert not (indexing and checked), "a CPU tensor is indexed from another device"
    if kwargs.get("device") is not None:
        there, kwargs = kwargs["device"] == META, kwargs | {"device": CPU}
    plain, named = tree_map(lambda each: getattr(each, "held", each), (args, kwargs))
    result = op(*plain, **named)
    if op._schema.is_mutable and op._schema.arguments[0].is_write:
        return args[0]
    return tree_map(lambda x: Elsewhere(x) if there and isinstance(x, torch.Tensor) else x, result)


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return dispatch(op, args, kwargs or {})


class Constructors(TorchFunctionMode):
    """These would lose their values on the way to `meta`, before an operator is called."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == META:
            return function(*args, **kwargs | {"device": CPU}).to(META)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            listed = args[1] if isinstance(args[1], tuple) else (args[1],)
            key = tuple(
                torch.tensor(k, dtype=None if k else int) if isinstance(k, list) else k
                for k in listed
            )
            args = (args[0], key, *map(torch.as_tensor, args[2:]))
        return function(*args, **kwargs)


def forget_cached_tensors():
    for name, module in list(sys.modules.items()):
        for each in vars(module).values() if name.startswith("interp.") else ():
            if type(each) is type(cache(int)):
                each.cache_clear()


@contextmanager
def elsewhere():
    forget_cached_tensors()
    try:
        with Constructors(), Operators():
            yield META
    finally:
        forget_cached_tensors()
