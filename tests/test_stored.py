"""What release 0.1 wrote. Every later release must open it, so add examples here but never change one."""

import numpy as np
import pytest

import lanecrypt as lc
from references import open_row, unseal
from tensor_samples import all_contents, assert_fingerprints

KEY = bytes(range(32))
MESSAGE = b"Kept for every later release."
NAMES = ["Ada", "", "Zo\u00eb"]
TENSORS = {"weight": np.array([[1.5, -2, 0], [4, 5, 6]], "float32"), "steps": np.array(7, "int64")}

COBBLESTONE_128 = bytes.fromhex(
    "4741e4e3c7ab3061757c995fc5272809b557d247122e2e011aa271898e6cb83eec727b83437e2692c8617061f9db174cfe5a342ef2db"
    "470cf1eb5eb7051487c235eb7a24b90e2661ea1a1872abbfd6bd1f5c2d15aebbc8c14c61cd7ecf3fb8be050dc550b4"
)
COBBLESTONE_256 = bytes.fromhex(
    "872105794cc3e97039c932185e90c4676e906735afa5ad1d35f3be2569dad90cd445968bd92609eb52c48446904c90b6f9bc26581bea"
    "d1b8ca98b96f016dfffa65c834490e303f851ef8f2abee7bce09d8c80956efb1649c113351e663570c6eb5c311aaa2"
)
ROWS = [
    bytes.fromhex("86fc758718cc763dc6d434fea582f272c5865d630f8a8cd0c62ad351994cb2"),
    bytes.fromhex("8028a38d162b27eb58818518c67473e25ba37b5465712e08eef86297"),
    bytes.fromhex("2c8d8048966f3960b539a37271e4de0fd5f99e76ec52c7b2b81610c3e55dda65"),
]
TENSOR_FILE = bytes.fromhex(
    "ca39650240b3642c08a23a0315e58875e9a1cac995c8b4a705daf9ee0df9ec6d7cf9fcb36af6acae71af63876de38793086febe8bc9c"
    "83b4d06c0780b2574a0d54d0b8e51c93a95bee6f2eb8ff9137b828c25d108f41d6d17ccb3522aef259805e6ba909c0cf7e639085bba2"
    "54450b70f35966af1e9bd50fc599b84df485e7a66a5580b0e4a2092b600cbfd8958e88a5e91965e067688ee8b3b578a338f432e9529f"
    "f2e8ff99aa96027861e63e40364af46fea14b8ee03bc4fcbcd6ffcac0ec792d0e2f110dbe5f36b497b6fcf54a2fbe259b2b8843b26ea"
    "a73d4b53c31ff7484b93f027bea0cd4259a80ae64d4c2d0f649c9ff816c43bf3f066902716beb6552829138b2f2c86ba"
)
FINGERPRINT = (
    '{"version": 1, "digest": "6ed112becd53a9a61502ae043c78bba77e4ff566296fbe23e4c37427141ae1b3", '
    '"tensors": {"steps": "8aa315a5afdfc36a76d3a9a7379dc7d5f25ec9328c7cd742ff6c9458cda13775", "weight": '
    '"738176630b22c4dc71ca4ed804d8e18cfaf407cd7e0b804d034939d7bb79bb8a"}}'
)


@pytest.mark.parametrize(("key", "stored"), [(KEY[:16], COBBLESTONE_128), (KEY, COBBLESTONE_256)], ids=["128", "256"])
def test_cobblestone(key, stored):
    assert lc.decrypt(stored, key, context=b"stored") == unseal(stored, key, b"stored") == MESSAGE


def test_rows():
    assert lc.decrypt_rows(ROWS, KEY, aad=b"name", text=True) == NAMES
    assert [open_row(row, KEY, b"name").decode() for row in ROWS] == NAMES


def test_tensor_file(tmp_path):
    path = tmp_path / "stored"
    path.write_bytes(TENSOR_FILE)
    assert all_contents(lc.load_tensors(path, KEY, context=b"stored")) == all_contents(TENSORS)
    assert lc.load_metadata(path, KEY, context=b"stored") == {"epoch": "3"}


def test_fingerprint():
    stored = lc.Fingerprint.from_json(FINGERPRINT)
    assert_fingerprints(stored, TENSORS)
    assert lc.fingerprint(TENSORS) == stored
    assert lc.fingerprint(TENSORS).to_json() == FINGERPRINT
