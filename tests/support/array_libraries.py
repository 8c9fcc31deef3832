"""Each kind of array that calls take: how to make one from NumPy's, and what a result must then be."""

import numpy as np
import pytest


class DLPackOnly:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class CudaInterfaceOnly:
    def __init__(self, array):
        self.owner, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class NumPy:
    writable = True

    def native(self, array):
        return array.copy()

    def wrap(self, native):
        return native

    def put(self, array, view=lambda whole: whole):
        """`view` is applied in the library itself, so that its strides and offset are the library's."""
        return self.wrap(view(self.native(array)))

    def get(self, result):
        """Check that a result is in this library and on its device, and return it as NumPy's."""
        assert type(result) is np.ndarray
        return result


class HostDLPack(NumPy):
    wrap = DLPackOnly


class Torch(NumPy):
    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device
        if device == "cuda" and not self.torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")

    def native(self, array):
        return self.torch.from_numpy(array.copy()).to(self.device)

    def get(self, result):
        assert type(result) is self.torch.Tensor and result.device.type == self.device
        return result.cpu().numpy()


class Jax(NumPy):
    writable = False

    def __init__(self, platform):
        self.jax = pytest.importorskip("jax")
        try:
            self.device = self.jax.devices(platform)[0]
        except RuntimeError:
            pytest.skip(f"this JAX has no {platform}")

    def native(self, array):
        return self.jax.device_put(array.copy(), self.device)

    def get(self, result):
        assert isinstance(result, self.jax.Array) and result.devices() == {self.device}
        return np.asarray(result)


class CuPy(NumPy):
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")

    def native(self, array):
        return self.cupy.asarray(array)

    def get(self, result):
        assert type(result) is self.cupy.ndarray
        return result.get()


class CudaInterface(CuPy):
    wrap = CudaInterfaceOnly

    def get(self, result):
        assert hasattr(result, "__cuda_array_interface__")
        return self.cupy.asarray(result).get()


class CudaDLPack(CudaInterface):
    wrap = DLPackOnly


LIBRARIES = {
    "numpy": NumPy,
    "dlpack": HostDLPack,
    "torch": lambda: Torch("cpu"),
    "jax": lambda: Jax("cpu"),
    "cuda-torch": lambda: Torch("cuda"),
    "cuda-jax": lambda: Jax("gpu"),
    "cuda-cupy": CuPy,
    "cuda-interface": CudaInterface,
    "cuda-dlpack": CudaDLPack,
}
ON_GPU = [name for name in LIBRARIES if name.startswith("cuda")]


def in_libraries(names=LIBRARIES):
    """Give a test `library`. One worker takes each, since importing it takes seconds."""
    cases = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]
    return pytest.mark.parametrize("library", cases, indirect=True)
