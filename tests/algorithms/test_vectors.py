"""NIST's CAVP files, the RFCs' cases, Wycheproof and the BLAKE3 team's vectors, through the public calls.

Every case goes through the row calls. The large sets are sampled for the calls that take one message.
"""

import hashlib
import json
import zlib
from functools import cache
from pathlib import Path

import pytest

import lanecrypt as lc
from lanecrypt import _runtime, hazmat
from paths import CHACHA, CHAINS, GCM, HMACS, PADDED, SIV, aes, on_paths
from samples import key_size


@cache
def read_cases(pattern):
    """The cases in the matching files of cryptography-vectors, each as {FIELD: bytes}. FAIL has no value."""
    cases = []
    for path in sorted(Path(pytest.importorskip("cryptography_vectors").__file__).parent.glob(pattern)):
        for paragraph in path.read_text().split("\n\n"):
            pairs = [line.partition("=") for line in paragraph.splitlines() if line.strip() and line[0] not in "#["]
            case = {name.strip().upper(): value.strip() for name, _, value in pairs}
            bits, _ = case.pop("LEN", None), case.pop("COUNT", None)
            if bits == "0":  # NIST spells the empty message 00.
                case["MSG"] = ""
            if case:
                cases.append({name: bytes.fromhex(value) for name, value in case.items()})
    assert cases, f"no vectors match {pattern}"
    return cases


def wycheproof(vectors, name):
    groups = json.loads((vectors / "wycheproof" / f"{name}_test.json").read_text())["testGroups"]
    spelled_in_hex = {"key", "iv", "aad", "msg", "ct", "tag", "ctx"}
    return [
        {field: bytes.fromhex(value) if field in spelled_in_hex else value for field, value in case.items()}
        for group in groups
        for case in group["tests"]
    ]


def column(cases, field):
    return [case[field] for case in cases]


def sample(cases, device):
    """Many where a call is quick, and a few on a GPU or a CPU that is held back."""
    assert cases
    quick = _runtime.find(device).target == _runtime.CPU.target
    return cases[:: -(-len(cases) // (600 if quick else 30))]


def sha_files(name, kind):
    family = "SHA1" if name == "sha1" else "SHA3" if name.startswith("sha3-") else "SHA2"
    return f"hashes/{family}/{name.upper().replace('-', '_')}{kind}.rsp"


@on_paths(CHAINS)
def test_nist_hashes(device, name):
    cases = read_cases("hashes/MD5/*.txt" if name == "md5" else sha_files(name, "[LS]*Msg"))
    assert lc.digest_rows(column(cases, "MSG"), name, device=device) == column(cases, "MD")
    some = sample(cases, device)
    assert [lc.digest(case["MSG"], name, device=device) for case in some] == column(some, "MD")


@on_paths(CHAINS[1:], rows=True, paths=["cpu", "cuda"])
def test_nist_monte_carlo_hashes(device, name):
    """Each checkpoint seeds the next, so the hundred runs can be rows. SHA-3's take one digest at a time."""
    first, *checkpoints = read_cases(sha_files(name, "Monte"))
    a = b = c = [first["SEED"], *column(checkpoints[:-1], "MD")]
    for _ in range(1000):
        messages = c if name.startswith("sha3-") else [x + y + z for x, y, z in zip(a, b, c, strict=True)]
        a, b, c = b, c, lc.digest_rows(messages, name, device=device)
    assert c == column(checkpoints, "MD")


@on_paths([name for name in HMACS if "sha3-" not in name])
def test_rfc_hmacs(device, name):
    for case in read_cases(f"HMAC/rfc-*-{name.removeprefix('hmac-')}.txt"):
        assert lc.digest(case["MSG"], name, key=case["KEY"], device=device) == case["MD"]
        assert lc.digest_rows([case["MSG"]], name, key=case["KEY"], device=device) == [case["MD"]]


@on_paths(["hmac-sha1", "hmac-sha256", "hmac-sha512", "hmac-sha3-256", "hmac-sha3-512"])
def test_wycheproof_hmacs(device, name, vectors):
    for case in wycheproof(vectors, name.replace("-", "_")):
        (tag,) = lc.digest_rows([case["msg"]], name, key=case["key"], device=device)
        assert tag.startswith(case["tag"]) == (case["result"] == "valid"), case["tcId"]
        if case["result"] == "valid":
            assert lc.digest(case["msg"], name, key=case["key"], device=device) == tag, case["tcId"]


@on_paths(["blake3"])
@pytest.mark.parametrize("mode", ["hash", "keyed_hash"])
def test_blake3(device, name, mode, vectors):
    suite = json.loads((vectors / "blake3" / "test_vectors.json").read_text())
    options = {"key": suite["key"].encode() if mode == "keyed_hash" else None, "device": device}
    messages = [bytes(i % 251 for i in range(case["input_len"])) for case in suite["cases"]]
    expected = [case[mode][:64] for case in suite["cases"]]
    assert lc.digest_rows(messages, name, hex=True, **options) == expected
    for message, digest in zip(messages, expected, strict=True):
        hasher = lc.hasher(name, **options)
        hasher.update(message[:1000])
        hasher.update(message[1000:])
        assert lc.digest(message, name, **options).hex() == hasher.hexdigest() == digest
        assert lc.digest_rows([message], name, hex=True, **options) == [digest]


def block_cases(name):
    """NIST's triple DES files hold single and two-key DES too, as repeated keys."""
    mode, size = name[-3:].upper(), key_size(name)
    if name.startswith("aes"):
        return read_cases(f"ciphers/AES/{mode}/*{8 * size}*")
    cases = []
    for case in read_cases(f"ciphers/3DES/{mode}/T{mode}[!I]*.rsp"):
        key = case["KEYS"] * 3 if "KEYS" in case else case["KEY1"] + case["KEY2"] + case["KEY3"]
        if (key[:size] * 3)[:24] == key:
            cases.append(case | {"KEY": key[:size]})
    return cases


@on_paths(PADDED + aes("ctr"), rows=True)
def test_nist_block_modes_as_rows(device, name):
    cases = block_cases(name)
    plain, sealed = column(cases, "PLAINTEXT"), column(cases, "CIPHERTEXT")
    options = {"key": column(cases, "KEY"), "iv": column(cases, "IV") if "IV" in cases[0] else None, "device": device}
    assert hazmat.encrypt_rows(plain, name, **options) == sealed
    assert hazmat.decrypt_rows(sealed, name, **options) == plain


@on_paths(PADDED + aes("ctr"))
def test_nist_block_modes_one_by_one(device, name):
    for case in sample(block_cases(name), device):
        options = {"key": case["KEY"], "iv": case.get("IV"), "device": device}
        assert hazmat.encrypt(case["PLAINTEXT"], name, **options) == case["CIPHERTEXT"]
        assert hazmat.decrypt(case["CIPHERTEXT"], name, **options) == case["PLAINTEXT"]


def gcm_cases(name):
    """Those to encrypt, whose tags may be cut short, and those to decrypt, genuine and forged, with whole tags."""
    sealing, opening = (
        [case for case in read_cases(f"ciphers/AES/GCM/gcm{kind}{name[4:7]}.rsp") if len(case["IV"]) >= 8]
        for kind in ("EncryptExtIV", "Decrypt")
    )
    opening = [case for case in opening if len(case["TAG"]) == 16]
    return sealing, [case for case in opening if "FAIL" not in case], [case for case in opening if "FAIL" in case]


def gcm_options(case):
    return {role.lower(): case[role] for role in ("KEY", "IV", "AAD")}


def gcm_row_options(cases):
    return {role.lower(): column(cases, role) for role in ("KEY", "IV", "AAD")}


@on_paths(GCM, rows=True)
def test_nist_gcm_as_rows(device, name):
    sealing, genuine, forged = gcm_cases(name)
    made = hazmat.encrypt_rows(column(sealing, "PT"), name, device=device, **gcm_row_options(sealing))
    assert all(row.startswith(case["CT"] + case["TAG"]) for row, case in zip(made, sealing, strict=True))
    given = [case["CT"] + case["TAG"] for case in genuine]
    assert hazmat.decrypt_rows(given, name, device=device, **gcm_row_options(genuine)) == column(genuine, "PT")
    for case in sample(forged, device):
        with pytest.raises(lc.AuthenticationError):
            hazmat.decrypt_rows([case["CT"] + case["TAG"]], name, device=device, **gcm_row_options([case]))


@on_paths(GCM)
def test_nist_gcm_one_by_one(device, name):
    sealing, genuine, forged = (sample(cases, device) for cases in gcm_cases(name))
    for case in sealing:
        assert hazmat.encrypt(case["PT"], name, device=device, **gcm_options(case)).startswith(case["CT"] + case["TAG"])
    for case in genuine:
        assert hazmat.decrypt(case["CT"] + case["TAG"], name, device=device, **gcm_options(case)) == case["PT"]
    for case in forged:
        with pytest.raises(lc.AuthenticationError):
            hazmat.decrypt(case["CT"] + case["TAG"], name, device=device, **gcm_options(case))


def as_one_row(call):
    def one(data, name, key, **options):
        return call([data], name, key, **options)[0]

    return one


def cases_for(name, vectors, file):
    cases = [case for case in wycheproof(vectors, file) if len(case["key"]) == key_size(name)]
    assert cases
    return cases


def check_wycheproof_cbc(encrypt, decrypt, name, device, vectors):
    for case in cases_for(name, vectors, "aes_cbc_pkcs5"):
        options = {"key": case["key"], "iv": case["iv"], "padding": "pkcs7", "device": device}
        if case["result"] == "valid":
            assert encrypt(case["msg"], name, **options) == case["ct"], case["tcId"]
            assert decrypt(case["ct"], name, **options) == case["msg"], case["tcId"]
        else:
            with pytest.raises(ValueError, match="padd"):
                decrypt(case["ct"], name, **options)


def check_wycheproof_aead(encrypt, decrypt, name, device, vectors):
    for case in cases_for(name, vectors, "aes_gcm" if name in GCM else "chacha20_poly1305"):
        options, sealed = {role: case[role] for role in ("key", "iv", "aad")}, case["ct"] + case["tag"]
        if len(case["iv"]) < 8 or "InvalidNonceSize" in case["flags"]:
            with pytest.raises(ValueError, match=r"at least 8 bytes|is 12 bytes"):
                decrypt(sealed, name, device=device, **options)
        elif case["result"] == "valid":
            assert encrypt(case["msg"], name, device=device, **options) == sealed, case["tcId"]
            assert decrypt(sealed, name, device=device, **options) == case["msg"], case["tcId"]
        else:
            with pytest.raises(lc.AuthenticationError):
                decrypt(sealed, name, device=device, **options)


@on_paths([*aes("cbc", "gcm"), CHACHA])
def test_wycheproof_ciphers_one_by_one(device, name, vectors):
    check = check_wycheproof_cbc if name in PADDED else check_wycheproof_aead
    check(hazmat.encrypt, hazmat.decrypt, name, device, vectors)


@on_paths([*aes("cbc", "gcm"), CHACHA], rows=True)
def test_wycheproof_ciphers_as_rows(device, name, vectors):
    check = check_wycheproof_cbc if name in PADDED else check_wycheproof_aead
    check(as_one_row(hazmat.encrypt_rows), as_one_row(hazmat.decrypt_rows), name, device, vectors)


@on_paths(["aes-128-gcm", "aes-256-gcm"])
def test_wycheproof_cobblestone(device, name, vectors):
    for case in wycheproof(vectors, f"c2sp_chunked_encryption_{name.replace('-', '_')}"):
        sealed, options = zlib.decompress(case["ct"]), {"key": case["key"], "context": case["ctx"], "device": device}
        if case["result"] == "valid":
            assert hashlib.sha512(lc.decrypt(sealed, **options)).hexdigest() == case["msgSha512"], case["tcId"]
        else:
            with pytest.raises(ValueError if "InvalidKeySize" in case["flags"] else lc.AuthenticationError):
                lc.decrypt(sealed, **options)


@on_paths(SIV, rows=True)
def test_wycheproof_siv(device, name, vectors):
    cases = [case for case in wycheproof(vectors, "aes_siv_cmac") if len(case["key"]) == key_size(name)]
    valid = [case for case in cases if case["result"] == "valid"]
    assert 30 < len(valid) < len(cases)
    options = {"deterministic": True, "device": device}
    keys, aads = column(valid, "key"), column(valid, "aad")
    assert lc.encrypt_rows(column(valid, "msg"), keys, aad=aads, **options) == column(valid, "ct")
    opened = lc.decrypt_rows(
        column(cases, "ct"), column(cases, "key"), aad=column(cases, "aad"), errors="null", **options
    )
    assert opened == [case["msg"] if case in valid else None for case in cases]
    for case in sample(cases, device):
        text = case["msg"] if case in valid else None
        assert lc.decrypt_rows([case["ct"]], case["key"], aad=case["aad"], errors="null", **options) == [text]
        if case in valid:
            assert hazmat.encrypt(text, name, case["key"], aad=case["aad"], device=device) == case["ct"]
