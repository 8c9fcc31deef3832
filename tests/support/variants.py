"""Every kernel of the package, and the variants in which the calls can ask for it."""

import gc
import importlib
import inspect
import pkgutil
from functools import cache
from itertools import product

import lanecrypt
from lanecrypt._algorithms.aes.cipher import AES
from lanecrypt._algorithms.des.cipher import DES
from lanecrypt._primitives import md5, sha1, sha2, sha3
from lanecrypt._runtime import Kernel

_CHAINS = sha2.SHA256, md5.MD5, sha1.SHA1, sha2.SHA224, sha2.SHA384, sha2.SHA512
_SPONGES = sha3.SHA3_224, sha3.SHA3_256, sha3.SHA3_384, sha3.SHA3_512
_AES_SIZES, _BOTH = (16, 24, 32), (False, True)
_SHAPES = (128, None, False), (128, 55, False), (512, None, False), (128, None, True), (512, None, True)
_KEYINGS = (False, True), (False, False), (True, False)
"""Whether rows have their own keys, and whether long ones are summed."""

_VARIANTS = {
    "chain": product(_CHAINS + _SPONGES),
    "hash_rows": [
        *((*each, *shape) for each in product(_CHAINS, _BOTH) for shape in _SHAPES),
        *product(_SPONGES, _BOTH, [128], [None], _BOTH),
    ],
    "parsha_trees": product((0, 128, 256)),
    "gather": product((1, 2, 4, 8, 16)),
    "transpose": product((1, 2, 4, 8, 16)),
    "cipher_blocks": [
        *product(AES, ["ctr"], [False], [False]),
        *((block, *rest, False) for block in AES + DES for rest in (("ecb", False), ("ecb", True), ("cbc", True))),
        *product(DES[:1], ["ecb"], _BOTH, [True]),
    ],
    "cipher_rows": [
        *product(AES + DES, ("ecb", "cbc"), ("encrypt", "decrypt", "measure"), _BOTH),
        *product(AES, ["ctr"], ["encrypt"], _BOTH),
    ],
    "aes_schedule": product(_AES_SIZES, _BOTH),
    "gcm_schedule": product(_AES_SIZES),
    "gcm_chunks": product(_AES_SIZES),
    "gcm_segments": product(_AES_SIZES, (True, False)),
    "chacha_rows": product(_BOTH),
    "gcm_tag": product(_AES_SIZES),
    "siv_rows": ((size, *rest) for size in _AES_SIZES[::-1] for rest in product(_BOTH, _BOTH)),
    "gcm_rows": ((*each, *keys) for each in product(_AES_SIZES, _BOTH) for keys in _KEYINGS),
}
VARIANTS = {name: list(each) for name, each in _VARIANTS.items()}
"""A kernel that has no variants needs no entry."""

CPU_ONLY = {"aes_schedule", "gcm_schedule", "gcm_counter", "gcm_tag", "chacha_tag", "view_bounds", "write_views"}
CPU_ONLY |= {"write_integers"}
GPU_ONLY = {"gather", "transpose", "table_lookups"}


def kernels():
    """The function of each kernel, by name."""
    return {name: kernel.function for name, kernel in checked_kernels().items()}


@cache
def checked_kernels():
    """Each Kernel that importing every module makes, by name."""
    for module in pkgutil.walk_packages(lanecrypt.__path__, "lanecrypt."):
        if module.name != "lanecrypt.__main__":
            try:
                importlib.import_module(module.name)
            except ImportError:  # It needs an extra that is not installed, so its kernels cannot run either.
                continue
    ours = [each for each in gc.get_objects() if type(each) is Kernel and "lanecrypt." in each.function.__module__]
    by_name = {each.function.__name__: each for each in sorted(ours, key=lambda each: each.function.__name__)}
    assert len(by_name) == len(ours), "two kernels have one name"
    return by_name


def variants_of(name, gpu=True):
    """The parameters before the slash, after the target, make a variant. Only a GPU needs the other shapes."""
    parameters = inspect.signature(kernels()[name]).parameters.values()
    length = sum(each.kind is each.POSITIONAL_ONLY for each in parameters) - 1
    listed = VARIANTS.get(name, [()])
    assert all(len(variant) == length for variant in listed), f"list the variants of {name} in variants.py"
    return [variant for variant in listed if gpu or name != "hash_rows" or variant[2:] == _SHAPES[0]]
