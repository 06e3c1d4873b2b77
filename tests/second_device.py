"""A simulated CUDA device. Its tensors are a subclass with CPU storage, so the results can be compared with the CPU's.

It observes calls from Python. Autograd's own backward formulas are not observed; tests/test_cuda.py covers those.
"""

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cuda", 0)

_PROPERTIES = {"device": DEVICE, "is_cpu": False, "is_cuda": True}
_CONVERSIONS = frozenset(["item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__"])
_DATA_DEPENDENT_SHAPES = frozenset(["nonzero", "unique", "unique_consecutive", "masked_select", "bincount"])
_SIZE_ARGUMENTS = {"arange": 0, "zeros": 0, "ones": 0, "rand": 0, "new_zeros": 1, "new_ones": 1, "new_empty": 1}


class DeviceTensor(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


class DeviceParameter(DeviceTensor, nn.Parameter):
    pass


class PinnedTensor(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


def move_module(module):
    """Move the parameters and buffers of `module` to `DEVICE`, in place."""
    for parameter in module.parameters():
        parameter.__class__ = DeviceParameter
    for buffer in module.buffers():
        buffer.__class__ = DeviceTensor
    return module


class SecondDevice(TorchFunctionMode):
    """Fails on mixed devices, and on operations that CUDA runs in float16 or rejects in deterministic mode.

    Attributes:
        synchronizations: The name of each call in which the host would have waited for the device.
        pinned_count: The number of tensors that were pinned for an asynchronous copy.
    """

    def __init__(self):
        super().__init__()
        self.synchronizations = []
        self.pinned_count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "__get__" and isinstance(args[0], DeviceTensor) and function.__self__.__name__ in _PROPERTIES:
            return _PROPERTIES[function.__self__.__name__]
        if name == "pin_memory":
            assert not isinstance(args[0], DeviceTensor), "Only a host tensor can be pinned."
            self.pinned_count += 1
            return args[0].clone().as_subclass(PinnedTensor)
        if name in ("to", "cpu"):
            return self._transfer_tensor(*args, **kwargs) if name == "to" else self._transfer_tensor(args[0], "cpu")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        is_on_device = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
        if is_on_device:
            _check_operation(name, args, kwargs, tensors)
            if _is_synchronizing(name, args, kwargs):
                self.synchronizations.append(name)
        if kwargs.get("device") is not None:
            is_on_device = torch.device(kwargs["device"]).type == DEVICE.type
            kwargs["device"] = "cpu"
            if is_on_device and name in ("tensor", "as_tensor"):
                self.synchronizations.append("blocking copy")
        result = function(*args, **kwargs)
        if is_on_device:
            for leaf in tree_leaves(result):
                if type(leaf) is Tensor:
                    leaf.__class__ = DeviceTensor
        return result

    def _transfer_tensor(self, tensor, *args, **kwargs):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        was_on_device = isinstance(tensor, DeviceTensor)
        if args and isinstance(args[0], DeviceTensor):
            device = DEVICE
        is_on_device = was_on_device if device is None else device.type == DEVICE.type
        if was_on_device and not is_on_device:
            self.synchronizations.append("copy to the host")
        elif is_on_device and not was_on_device and not (non_blocking and isinstance(tensor, PinnedTensor)):
            self.synchronizations.append("blocking copy")
        result = tensor.to(dtype or tensor.dtype, copy=is_on_device != was_on_device)
        if is_on_device and result is not tensor:
            result.__class__ = DeviceTensor
        return result


def _check_operation(name, args, kwargs, tensors):
    if name in ("__getitem__", "__setitem__") and isinstance(args[0], DeviceTensor):
        return  # torch copies host indices to the device.
    assert all(isinstance(tensor, DeviceTensor) or not tensor.ndim for tensor in tensors), f"{name} mixes devices."
    assert name != "numpy" or kwargs.get("force"), "numpy() needs a host tensor."
    assert name not in ("lstm", "gru") or not torch.is_autocast_enabled("cuda"), f"Autocast runs {name} in float16."
    is_nondeterministic = (
        (name == "embedding_bag" and kwargs["mode"] == "max")
        or (name in ("cross_entropy", "nll_loss") and args[0].ndim > 2)
        or (name == "cumsum" and args[0].is_floating_point())
    )
    assert not (is_nondeterministic and torch.are_deterministic_algorithms_enabled()), f"{name} is not deterministic."


def _is_synchronizing(name, args, kwargs):
    if name in ("__getitem__", "__setitem__"):
        indices = args[1] if isinstance(args[1], tuple) else (args[1],)
        return any(
            isinstance(index, list)
            or (isinstance(index, Tensor) and (index.dtype is torch.bool or not isinstance(index, DeviceTensor)))
            for index in indices
        )
    if name in _SIZE_ARGUMENTS:
        return any(isinstance(size, DeviceTensor) for size in tree_leaves(args[_SIZE_ARGUMENTS[name] :]))
    if name == "repeat_interleave":
        return "output_size" not in kwargs
    return name in _CONVERSIONS or name in _DATA_DEPENDENT_SHAPES or name == "embedding_bag"
